import random

import pytest
from amaranth.sim import Simulator

from polyplus.errors import PolyplusError
from polyplus.hdl.uart import Receiver, Transmitter, phase_step

BAUD = 3_000_000
DATA = bytes([0x00, 0xFF, 0x55, 0xAA, 0x80, 0x01, 0x7F]) + random.Random(0).randbytes(12)


def levels(data):
    return [level for byte in data for level in (0, *(byte >> n & 1 for n in range(8)), 1)]


def waveform(data, bit_cycles):
    line = levels(data) + [1, 1]
    return [line[int(cycle / bit_cycles)] for cycle in range(int(len(line) * bit_cycles) - 1)]


def run(unit, testbench):
    simulator = Simulator(unit)
    simulator.add_clock(1e-6)
    simulator.add_testbench(testbench)
    simulator.run()


def received(clock_hz, samples):
    unit, data = Receiver(clock_hz=clock_hz, baud=BAUD), bytearray()

    async def testbench(ctx):
        for level in samples:
            ctx.set(unit.pin, level)
            *_, valid, byte = await ctx.tick().sample(unit.o.valid, unit.o.payload)
            data.extend([byte] * valid)

    run(unit, testbench)
    return data


@pytest.mark.parametrize("error", [-0.02, 0, 0.02])
@pytest.mark.parametrize("clock_hz", [24_000_000, 25_000_000, 36_000_000, 40_500_000, 100_000_000])
def test_bytes_back_to_back_survive_a_baud_error(clock_hz, error):
    assert received(clock_hz, waveform(DATA, clock_hz / BAUD / (1 + error))) == DATA


def test_a_glitch_is_not_a_byte():
    assert received(40_500_000, [0, 0, *[1] * 40, *waveform(DATA, 13.5)]) == DATA


@pytest.mark.parametrize("clock_hz", [12_000_000, 25_000_000, 40_500_000, 100_000_000])
def test_the_transmitter_keeps_the_baud_without_gaps(clock_hz):
    unit, line, todo = Transmitter(clock_hz=clock_hz, baud=BAUD), [], list(DATA[:7])
    bit_cycles, expected = clock_hz / BAUD, levels(todo)

    async def testbench(ctx):
        for _ in range(int((len(expected) + 3) * bit_cycles)):
            ctx.set(unit.i.valid, bool(todo))
            ctx.set(unit.i.payload, todo[0] if todo else 0)
            *_, ready, pin = await ctx.tick().sample(unit.i.ready, unit.pin)
            del todo[:ready]
            line.append(pin)

    run(unit, testbench)
    start = line.index(0)
    assert [line[start + int((n + 0.5) * bit_cycles)] for n in range(len(expected))] == expected


def test_a_baud_too_fast_for_the_clock_is_refused():
    with pytest.raises(PolyplusError, match="2500000 baud"):
        phase_step(10_000_000, BAUD)
