"""Keeps the board's FIFO from overflowing, with filler bytes in place of flow control."""

from bisect import bisect_left
from math import ceil
from typing import NamedTuple

from polyplus import protocol
from polyplus.pipeline import HOST_SLOT_PERIOD
from polyplus.program import Program
from polyplus.protocol import Command, Request

LINE_BITS = 10  # A start bit, a byte and a stop bit.
_BAUD_ERROR = 0.025
_BACKLOG_BYTES = protocol.FIFO_BYTES - 32
_FILLER_CYCLES = 2
_HEADER_BYTES = protocol.HEADER_BITS // 8


class _Deadlines(NamedTuple):
    """The latest cycle for each event, counted from when the line is next free."""

    link_idle: float = 0
    input_free: float = 0
    run_over: float = 0


class Pacer:
    """Follows the board's worst case through a sequence of requests sent back to back.

    A pause by the host delays every later byte at least as much as it delays the board, so the
    bound holds on a real port too.
    """

    def __init__(self, program: Program, *, clock_hz: int, baud: int) -> None:
        self._run_cycles, self._input_cycles = program.cycles, program.input_cycles
        byte = LINE_BITS * clock_hz / baud
        self._fast_byte, self._slow_byte = byte * (1 - _BAUD_ERROR), byte * (1 + _BAUD_ERROR)
        self._deadlines = _Deadlines()

    def paced(self, request: Request) -> bytes:
        """The request's frame, after the fewest filler bytes that make it safe to send."""
        enough = ceil(max(0, *self._deadlines) / (self._fast_byte - _FILLER_CYCLES))
        filler = bisect_left(
            range(enough), True, key=lambda n: self._follow(request, n)[0] <= _BACKLOG_BYTES
        )
        self._deadlines = self._follow(request, filler)[1]
        return bytes([protocol.FILLER]) * filler + request.frame

    def _follow(self, request: Request, filler: int) -> tuple[float, _Deadlines]:
        """The most bytes that wait in the FIFO, and the deadlines after the request."""
        now, input_free, run_over = self._deadlines
        arrival = lag = 0.0

        def take(size: float, cycles: float, then_wait: float = 0) -> None:
            nonlocal now, arrival, lag
            arrival += size * self._fast_byte
            now = max(now + cycles, arrival, then_wait)
            lag = max(lag, now - arrival)

        take(filler, filler * _FILLER_CYCLES)
        for write in request.writes:
            count, bits = write.words.shape
            take(_HEADER_BYTES, _HEADER_BYTES * protocol.BYTE_CYCLES + HOST_SLOT_PERIOD, input_free)
            free = bits / 8 * protocol.BYTE_CYCLES + protocol.WORD_CYCLES
            slotted = ceil(free / HOST_SLOT_PERIOD) * HOST_SLOT_PERIOD
            during_run = min(count, max(0, ceil((run_over - now) / slotted)))
            take(during_run * bits / 8, during_run * slotted)
            take((count - during_run) * bits / 8, (count - during_run) * free)
        rest = len(request.frame) - (arrival / self._fast_byte - filler)
        take(rest, rest * protocol.BYTE_CYCLES, run_over)
        take(0, (request.reply_bytes + 1) * self._slow_byte)

        if request.command & Command.START:
            input_free, run_over = now + self._input_cycles, now + self._run_cycles
        deadlines = _Deadlines(now - arrival, input_free - arrival, run_over - arrival)
        return lag / self._fast_byte, deadlines
