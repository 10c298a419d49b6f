"""Writes a bitstream to a board with openFPGALoader, and explains why that failed."""

import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

from serial.tools.list_ports import comports

from polyplus.boards import BOARDS, Board, Family
from polyplus.errors import PolyplusError
from polyplus.progress import step

NAME = "openFPGALoader"
INSTALL = "brew install" if sys.platform == "darwin" else "sudo apt install"
INSTALL += " openfpgaloader"
PROGRAM_SECONDS = 600  # The flash of an ULX3S is written a bit at a time, which takes minutes.
PORT_SECONDS = 5

# The loader exits with 0 if an iCE40's flash reads back wrong, or if the chip does not start.
_FAILED = re.compile(r"Verification failed|Fail\b|FAIL\b")


def udev_commands() -> str:
    """Shell commands that let a Linux user open every supported board."""
    rules = [
        f'ATTRS{{idVendor}}=="{vendor:04x}", ATTRS{{idProduct}}=="{product:04x}", '
        'MODE="0660", GROUP="plugdev", TAG+="uaccess"'
        for vendor, product in sorted({board.usb_id for board in BOARDS.values()})
    ]
    start = "sudo tee /etc/udev/rules.d/70-polyplus.rules <<'END'"
    return "\n".join([start, *rules, "END", "sudo udevadm control --reload-rules"])


def require() -> str:
    path = shutil.which(NAME)
    if path is None:
        raise PolyplusError(f"{NAME} is not installed; run `{INSTALL}`")
    return path


def version() -> str:
    banner = subprocess.run([require(), "-V"], capture_output=True, text=True, check=False)
    return banner.stdout.removeprefix(f"{NAME} v").strip()


def writes_flash(board: Board, persistent: bool) -> bool:
    """An iCEBreaker's FPGA can be loaded directly only after soldering."""
    return persistent or board.chip.family is Family.ICE40


def program(board: Board, bitstream: Path, *, persistent: bool = False) -> None:
    """Load the FPGA. `persistent` writes the flash, which the FPGA starts from at power-up."""
    memory = ["-f", "--verify"] if writes_flash(board, persistent) else ["-m"]
    command = [require(), "-b", board.programmer, *memory, str(bitstream.absolute())]
    ports = serial_ports(board)
    with step(f"Programming {board.name}"):
        try:
            result = subprocess.run(
                command,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                errors="replace",
                timeout=PROGRAM_SECONDS,
                check=False,
            )
        except subprocess.TimeoutExpired as error:
            raise PolyplusError(
                f"{NAME} did not finish in {PROGRAM_SECONDS} s; plug the board in again"
            ) from error
        if result.returncode or _FAILED.search(result.stdout):
            raise PolyplusError(_explain(board, result.stdout))
        # A bridge with one interface loses its serial port meanwhile. Let the next command find it.
        deadline = time.monotonic() + PORT_SECONDS
        while serial_ports(board) < ports and time.monotonic() < deadline:
            time.sleep(0.1)


def serial_ports(board: Board) -> int:
    return sum((port.vid, port.pid) == board.usb_id for port in comports())


def _explain(board: Board, output: str) -> str:
    """The texts are libftdi's."""
    if "device not found" in output:
        return (
            "no {} is plugged in (USB {:04x}:{:04x}); check --board, and that the cable "
            "carries data".format(board.name, *board.usb_id)
        )
    if "usb_open() failed" in output or "inappropriate permissions" in output:
        return (
            "no permission to open the board. Run these commands, then plug it in again:\n"
            + udev_commands()
        )
    if "unable to claim usb device" in output or "unable to set usb configuration" in output:
        return "the board is busy; close the terminal or programmer that has it open"
    return f"{NAME} failed:\n" + "\n".join(output.splitlines()[-10:])
