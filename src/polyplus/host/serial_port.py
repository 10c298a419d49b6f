"""Finds and opens the serial port of a real board."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

import serial
from serial.tools import list_ports

from polyplus.boards import BOARDS
from polyplus.errors import PolyplusError
from polyplus.host.channel import READ_SECONDS, WRITE_BYTES, Channel
from polyplus.host.pacing import LINE_BITS

_BUSY = "close the program that is using it"
_CURES = {
    errno.ENOENT: "plug the board in, or leave the port out to search for it",
    errno.EACCES: "add yourself to the port's group (`dialout` on Debian) and log in again",
    errno.EBUSY: _BUSY,
    errno.EAGAIN: _BUSY,
}


class _Serial(serial.Serial):
    """Reports a board that goes away as a refusal."""

    def read(self, size: int = 1) -> bytes:
        with self._connected():
            return super().read(size)

    def write(self, data: bytes, /) -> int | None:  # type: ignore[override]
        with self._connected():
            return super().write(data)

    @contextmanager
    def _connected(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise PolyplusError(
                f"lost the board on {self.name}: {error}; check the cable"
            ) from error


def open_port(name: str, baud: int) -> serial.Serial:
    """The port, locked so that no other polyplus can load another model under this one."""
    write_seconds = 1 + 2 * WRITE_BYTES * LINE_BITS / baud
    try:
        return _Serial(
            name, baud, timeout=READ_SECONDS, write_timeout=write_seconds, exclusive=True
        )
    except (OSError, ValueError) as error:
        cure = _CURES.get(getattr(error, "errno", 0), f"name a serial port that can do {baud} baud")
        reason = getattr(error, "strerror", None) or error
        raise PolyplusError(f"cannot use {name} ({reason}): {cure}") from error


def find_port(baud: int) -> str:
    """The first port, on a USB bridge that a known board uses, where a polyplus design answers."""
    bridges = {board.usb_id for board in BOARDS.values()}
    # Of a bridge's two ports, the second is the UART.
    ports = sorted(list_ports.comports(), reverse=True)
    refusals = []
    for name in (port.device for port in ports if (port.vid, port.pid) in bridges):
        try:
            with open_port(name, baud) as port:
                Channel(port).identify()
            return name
        except PolyplusError as refusal:
            refusals.append(refusal)
    if refusals:
        raise refusals[0]
    raise PolyplusError(
        "no board found: plug one in, name its port with --port, or use the virtual board with "
        "--port sim"
    )
