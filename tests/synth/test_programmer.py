"""Programming, against a stand-in that prints what openFPGALoader and libftdi print."""

import json
import shlex
from types import SimpleNamespace

import pytest

from polyplus import boards
from polyplus.cli import main
from polyplus.synth import programmer

UNOPENED = "unable to open ftdi device: {}\nJTAG init failed with: unable to open ftdi device"


@pytest.fixture
def flash(tmp_path, monkeypatch, capsys):
    """Runs `polyplus flash` with no program to be found but the stand-in."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("POLYPLUS_CACHE", str(tmp_path))
    monkeypatch.setattr(programmer, "comports", list)
    monkeypatch.chdir(tmp_path)

    def run(*options, script="echo Done", file="a.bin"):
        (tmp_path / file).write_bytes(b"bits")
        if script is not None:
            (tmp_path / programmer.NAME).write_text(f'#!/bin/sh\necho "$@" > arguments\n{script}\n')
            (tmp_path / programmer.NAME).chmod(0o755)
        return main(["flash", "--bitstream", file, *options]), *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    ("options", "file", "arguments"),
    [
        ([], "a.bin", "-b ice40_generic -f --verify"),
        (["--board", "ulx3s-25f"], "a.bit", "-b ulx3s -m"),
        (["--board", "ulx3s-85f", "--persistent"], "a.bit", "-b ulx3s -f --verify"),
    ],
)
def test_the_programmer_s_arguments(flash, options, file, arguments, tmp_path):
    status, out, _ = flash(*options, "--json", file=file)
    assert status == 0
    assert json.loads(out)["persistent"] == ("-f" in arguments)
    assert (tmp_path / "arguments").read_text() == f"{arguments} {tmp_path / file}\n"


@pytest.mark.parametrize(
    ("output", "status", "cure"),
    [
        (
            UNOPENED.format("-3 (device not found)"),
            1,
            "no icebreaker is plugged in (USB 0403:6010)",
        ),
        (UNOPENED.format("-4 (usb_open() failed)"), 1, 'ATTRS{idProduct}=="6010"'),
        (UNOPENED.format("-4 (libusb_open() failed)"), 1, "no permission"),
        (UNOPENED.format("-8 (inappropriate permissions on device!)"), 1, "no permission"),
        (UNOPENED.format("-5 (unable to claim usb device. Make sure ...)"), 1, "the board is busy"),
        ("something new", 1, "openFPGALoader failed:\nsomething new"),
        ("Verification failed at 4096", 0, "Verification failed"),
        ("Reset and Wait for CDONE:\n\033[31mFail\033[0m", 0, "CDONE"),
    ],
)
def test_each_failure_gets_its_own_cure(flash, output, status, cure):
    result, out, err = flash(script=f"echo {shlex.quote(output)} >&2; exit {status}")
    assert (result, out) == (1, "")
    assert cure in err


def test_no_programmer(flash):
    status, _, err = flash(script=None)
    assert status == 1
    assert "install openfpgaloader" in err


def test_another_family_s_bitstream_is_not_written(flash, tmp_path):
    assert flash(file="a.bit")[0] == 1
    assert not (tmp_path / "arguments").exists()


def test_a_hung_programmer_is_stopped(flash, monkeypatch):
    monkeypatch.setattr(programmer, "PROGRAM_SECONDS", 0.2)
    assert "did not finish" in flash(script="exec /bin/sleep 60")[2]


def test_flash_waits_for_the_serial_port_to_return(flash, monkeypatch):
    vid, pid = boards.get("ulx3s-25f").usb_id
    present = [SimpleNamespace(vid=vid, pid=pid)]
    listings = [present, [], [], present]
    monkeypatch.setattr(programmer, "comports", lambda: listings.pop(0))
    assert flash("--board", "ulx3s-25f", file="a.bit")[0] == 0
    assert not listings
