"""Runs the flow's programs, each with a log file, and stops them when the caller stops."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from polyplus import tools
from polyplus.boards import Family
from polyplus.errors import PolyplusError


def yowasp(family: Family, line: str) -> list[str]:
    """The command for a line such as `icepack a b`. The packages' scripts need not be on PATH."""
    program, *arguments = line.split()
    call = f"run_{program.replace('-', '_')}(sys.argv[1:])"
    script = f"import sys, yowasp_nextpnr_{family} as package; sys.exit(package.{call})"
    return [sys.executable, "-c", script, *arguments]


@contextmanager
def started(command: list[str], log: Path) -> Iterator[Callable[[], None]]:
    """Start a program in its log's folder, and yield a function that waits for it to succeed.

    File names must be relative, because a YoWASP program cannot see the temporary folder.
    """
    with log.open("w") as output:
        process = subprocess.Popen(
            command,
            cwd=log.parent,
            env=tools.environment(),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
        )

    def wait() -> None:
        if status := process.wait():
            lines = log.read_text(errors="replace").splitlines()
            cause = next((line for line in lines if "ERROR" in line), f"exit status {status}")
            raise PolyplusError(f"the build failed: {cause}\nSee {log}")

    try:
        yield wait
    finally:
        process.kill()
        process.wait()


def run(command: list[str], log: Path) -> None:
    with started(command, log) as wait:
        wait()
