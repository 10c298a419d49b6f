"""pyserial itself, on pseudo-terminals."""

import os
import select
import threading

import numpy as np
import pytest
from link_rig import BAUD, NETWORK, virtual_port
from networks import random_inputs
from serial.tools import list_ports
from serial.tools.list_ports_common import ListPortInfo

from polyplus import boards
from polyplus.errors import PolyplusError
from polyplus.host.driver import Driver
from polyplus.host.serial_port import find_port, open_port


@pytest.fixture
def terminal():
    far, near = os.openpty()
    with open(far, "r+b", buffering=0) as far_end, open(near):
        yield far_end, os.ttyname(near)


@pytest.fixture
def board_port(terminal):
    """The name of a terminal with the virtual board at its far end."""
    (far_end, name), stop = terminal, threading.Event()

    def relay():
        while not stop.is_set():
            if select.select([far_end], [], [], 0.01)[0]:
                port.write(data := far_end.read(1 << 16))
                port.timeout = 10 * len(data) / BAUD + 0.1
                far_end.write(port.read(1 << 16))

    with virtual_port() as port:
        thread = threading.Thread(target=relay)
        thread.start()
        yield name
        stop.set()
        thread.join()


def plug_in(monkeypatch, devices):
    ports = [ListPortInfo(name) for name in devices]
    for port in ports:
        port.vid, port.pid = devices[port.device]
    monkeypatch.setattr(list_ports, "comports", lambda: ports)


def test_the_board_is_found_and_runs(board_port, monkeypatch, tmp_path):
    bridge = boards.get("icebreaker").usb_id
    plug_in(monkeypatch, {str(tmp_path / "gone"): bridge, board_port: bridge})
    assert find_port(BAUD) == board_port
    x = random_inputs(NETWORK, 3)
    with open_port(board_port, BAUD) as port:
        np.testing.assert_array_equal(Driver(port, NETWORK)(x), NETWORK(x))


def test_other_devices_are_left_alone(terminal, monkeypatch):
    far_end, name = terminal
    plug_in(monkeypatch, {name: (0x2341, 0x0043)})
    with pytest.raises(PolyplusError, match="no board found.*--port sim"):
        find_port(BAUD)
    assert not select.select([far_end], [], [], 0)[0]


def test_a_missing_port_is_explained(tmp_path):
    with pytest.raises(PolyplusError, match="plug the board in"):
        open_port(str(tmp_path / "ttyUSB0"), BAUD)


def test_a_file_is_not_a_port(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(PolyplusError, match="name a serial port"):
        open_port(str(tmp_path / "file"), BAUD)


def test_a_port_in_use_is_explained(terminal):
    with open_port(terminal[1], BAUD), pytest.raises(PolyplusError, match="close the program"):
        open_port(terminal[1], BAUD)


def test_an_unplugged_board_is_explained(terminal):
    far_end, name = terminal
    with open_port(name, BAUD) as port, pytest.raises(PolyplusError, match="lost the board"):
        far_end.close()
        Driver(port, NETWORK)
