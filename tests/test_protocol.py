import random
import zlib
from dataclasses import fields

import numpy as np
import pytest
from link_rig import damaged

from polyplus import boards, protocol
from polyplus.engine import Engine
from polyplus.errors import PolyplusError
from polyplus.program import Span
from polyplus.protocol import Command, Identity, Request, Write

LARGEST = Engine(8, 32, 64, 8, 32, 8, 8, 8, 32, 32, 4096, 65536, 1 << 20, signed=True)


def reply_to(request, body):
    return body + zlib.crc32(request.frame[1:-4] + body).to_bytes(4, "little")


@pytest.mark.parametrize(
    "engine",
    [
        *(board.engine for board in boards.BOARDS.values()),
        LARGEST,
        Engine(exponents=()),
        Engine(exponents=(-8, 1 / 3, 0.07, 8)),
    ],
)
def test_an_identity_survives_the_trip(engine):
    identity = Identity(engine, 40_500_000)
    assert Identity.decode(identity.encode()) == identity


def test_the_identity_holds_every_engine_parameter():
    assert {field.name for field in fields(Engine)} - protocol.IDENTITY.keys() == {"exponents"}


def test_another_version_of_the_link_is_refused():
    newer = bytes([protocol.VERSION + 1]) + Identity(Engine(), 0).encode()[1:]
    with pytest.raises(PolyplusError, match="polyplus flash"):
        Identity.decode(newer)


def test_the_example_in_the_docs():
    words = np.array([[1, 0, 0, 0], [0, 1, 0, 0], [1, 1, 0, 0]], np.uint8)
    request = Request(7, [Write(0x10, words)], Command.START, Span(0x200, 1), 16)
    assert request.frame[:-4] == bytes.fromhex("a5 07 000100023010 2103 00200000f040")
    reply = request.parse(reply_to(request, bytes.fromhex("e8030001 0580")))
    assert reply[:3] == (1000, True, False)
    assert reply.words.tolist() == [[1, 0, 1, *[0] * 12, 1]]


def test_a_reply_fits_no_other_request():
    request = Request(1, read=Span(0, 2))
    reply = reply_to(request, bytes(6))
    assert request.parse(reply)
    assert not Request(2, read=Span(0, 2)).parse(reply)
    assert not Request(1, read=Span(1, 2)).parse(reply)


def test_no_damaged_reply_is_accepted():
    rng = random.Random(0)
    for _ in range(10_000):
        request = Request(rng.randrange(256), read=Span(0, rng.randrange(30)))
        reply = reply_to(request, rng.randbytes(request.reply_bytes - 4))
        assert request.parse(damaged(reply, rng)[: len(reply)]) is None
        assert request.parse(rng.randbytes(rng.randrange(40))) is None
