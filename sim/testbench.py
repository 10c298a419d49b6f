"""The cocotb test, which runs inside the simulator: resets `bench.v`, and plays it a job."""

import json
from pathlib import Path
from typing import Any

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, FallingEdge, First, Timer

PERIOD_NS = 2


async def _send(dut: Any, data: bytes) -> None:
    size = len(dut.chunk) // 8
    for number, start in enumerate(range(0, len(data), size), 1):
        chunk = data[start : start + size]
        dut.chunk.value = int.from_bytes(chunk, "little")
        dut.chunk_bytes.value = len(chunk)
        dut.offered.value = number & 1
        await dut.taken.value_change
        await FallingEdge(dut.clk)


async def _receive(dut: Any, count: int, replies: list[str]) -> None:
    while len(replies) < count:
        await dut.replied.value_change
        await FallingEdge(dut.clk)
        replies.append(str(dut.reply.value))


async def _watch(dut: Any, runs: list[tuple[int, int]]) -> None:
    while True:
        await dut.runs.value_change
        await FallingEdge(dut.clk)
        runs.append((int(dut.cycles.value), int(dut.writes.value)))


@cocotb.test()
async def play(dut: Any) -> None:
    """Records all that happens within the job's cycles, so that a hang can be explained."""
    job = json.loads(Path("job.json").read_text())
    dut.rst.value, dut.offered.value, dut.seed.value = 1, 0, job["seed"]
    Clock(dut.clk, PERIOD_NS, unit="ns", impl="gpi").start(start_high=False)
    await ClockCycles(dut.clk, job["reset_cycles"])
    await FallingEdge(dut.clk)
    dut.rst.value = 0

    replies: list[str] = []
    runs: list[tuple[int, int]] = []
    cocotb.start_soon(_send(dut, Path("requests.bin").read_bytes()))
    cocotb.start_soon(_watch(dut, runs))
    receiver = cocotb.start_soon(_receive(dut, job["reply_bytes"], replies))
    await First(receiver.complete, Timer(job["most_cycles"] * PERIOD_NS, unit="ns"))
    Path("record.json").write_text(json.dumps({"replies": replies, "runs": runs}))
