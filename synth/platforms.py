"""Each board's pins and vendor primitives, and how its family's tools are called."""

from dataclasses import dataclass, replace
from typing import Any

from amaranth import Module
from amaranth.build import Attrs, Pins, Resource
from amaranth_boards.icebreaker import ICEBreakerPlatform
from amaranth_boards.ulx3s import ULX3S_25F_Platform, ULX3S_85F_Platform

from polyplus.hdl.ram import SinglePortRam
from polyplus.synth import spram
from polyplus.synth.pll import Ecp5Pll, Ice40Pll


@dataclass(frozen=True)
class Target:
    platform: type[Any]  # An Amaranth platform. Its instances are good for one elaboration.
    pll: type[Ice40Pll | Ecp5Pll]
    synthesis: tuple[str, ...]  # The yosys commands, which must not infer DSP blocks.
    router: str
    device: str  # The router's options for the part.
    constraints: str  # The router's option for the pin file, and that file's suffix.
    layout: str  # The router's option for the file that the packer takes.
    packer: str
    suffix: str  # Of the bitstream.
    cells: dict[str, str]  # The router's name for each field of `Usage`.
    resources: tuple[Resource, ...] = ()  # Pins that the platform lacks.


class IceBreaker(ICEBreakerPlatform):
    def single_port_ram(self, ram: SinglePortRam) -> Module | None:
        return spram.implement(ram)


# The stock ESP32 firmware reloads the FPGA if its gpio0 stays low. That is L2 up to board
# version 3.1.4 and F1 after it, and a pull-up suits both pins on every version.
_ESP32 = Resource("pulled_up", 0, Pins("L2 F1", dir="i"), Attrs(IO_TYPE="LVCMOS33", PULLMODE="UP"))

_ULX3S = Target(
    ULX3S_25F_Platform,
    Ecp5Pll,
    synthesis=("synth_ecp5 -nodsp -top top",),
    router="nextpnr-ecp5",
    device="--25k --package CABGA381 --speed 6",
    constraints="lpf",
    layout="textcfg",
    packer="ecppack --compress",
    suffix="bit",
    cells={"luts": "TRELLIS_COMB", "block_rams": "DP16KD", "dsps": "MULT18X18D"},
    resources=(_ESP32,),
)

TARGETS = {
    "icebreaker": Target(
        IceBreaker,
        Ice40Pll,
        synthesis=(
            "scratchpad -copy abc9.script.flow3mfs abc9.script",  # Slower, and 2% smaller.
            "synth_ice40 -device u -top top",
            "select -set carries t:SB_DFF* %ci1:+[D] w:* %i %a %ci1:+[CO] t:SB_CARRY %i",
            "techmap -max_iter 1 -map carry_out.v @carries",
        ),
        router="nextpnr-ice40",
        device="--up5k --package sg48",
        constraints="pcf",
        layout="asc",
        packer="icepack",
        suffix="bin",
        cells={
            "luts": "ICESTORM_LC",
            "block_rams": "ICESTORM_RAM",
            "dsps": "ICESTORM_DSP",
            "sprams": "ICESTORM_SPRAM",
        },
    ),
    "ulx3s-25f": _ULX3S,
    "ulx3s-85f": replace(
        _ULX3S,
        platform=ULX3S_85F_Platform,
        # On the large die, registers drift away from their block RAMs unless timing weighs more.
        device="--85k --package CABGA381 --speed 6 --placer-heap-timingweight 30",
    ),
}
