"""The agent's two RFB parsers, on random streams that are split at every byte."""

from itertools import accumulate
from random import Random

import pytest
import rfb_streams as rfb

from vdi_agent.display.client_messages import HANDSHAKE, UNPARSED, ClientParser, set_encodings
from vdi_agent.display.relay import Relay
from vdi_agent.display.server_messages import ServerParser

SEEDS = range(12)


class UnusedEncoder:
    """Starting it would raise AttributeError."""


def splits(stream):
    """The stream in single bytes, and in two pieces at each position."""
    yield [stream[at : at + 1] for at in range(len(stream))]
    yield from ([stream[:at], stream[at:]] for at in range(len(stream)))


def server_messages(pieces):
    parser, offset, found = ServerParser(), 0, []
    for piece in pieces:
        found += [(offset + end, message) for end, message in parser.feed(piece)]
        offset += len(piece)
    return found


def test_the_servers_messages_are_found_wherever_the_stream_is_split():
    for seed in SEEDS:
        random = Random(seed)
        sent = [rfb.server_handshake(800, 600), *(rfb.random_server_message(random) for _ in range(5))]
        whole = server_messages([b"".join(sent)])
        assert [end for end, _ in whole] == list(accumulate(map(len, sent))), seed
        assert all(server_messages(pieces) == whole for pieces in splits(b"".join(sent))), seed


@pytest.mark.parametrize("length", [127, 128, 16383, 16384, 70000])
def test_a_tight_rectangle_of_any_length_is_measured(length):
    body = b"\x90" + rfb.with_length(bytes(length))
    stream = rfb.server_handshake(800, 600) + rfb.update(rfb.rectangle(1, 2, 300, 400, rfb.TIGHT, body))
    end, message = server_messages([stream])[-1]
    assert (end, message.painted) == (len(stream), (((1, 2, 301, 402), len(body)),))


def test_the_clients_messages_are_found_wherever_the_stream_is_split():
    for seed in SEEDS:
        random = Random(seed)
        sent = [rfb.random_client_message(random) for _ in range(8)]
        for pieces in splits(rfb.CLIENT_HANDSHAKE + b"".join(sent)):
            parser = ClientParser()
            found = [message for piece in pieces for message in parser.feed(piece) if message[0] != HANDSHAKE]
            assert found == [(message[0], message) for message in sent], seed


def test_a_pointer_event_is_longer_once_extended_buttons_are_offered():
    sent = [b"\5\x80\0\0\0\0", set_encodings([-316]), b"\5\x80\0\0\0\0\1", b"\5\1\0\0\0\0"]
    found = ClientParser().feed(rfb.CLIENT_HANDSHAKE + b"".join(sent))
    assert [message for _, message in found[1:]] == sent


def test_a_huge_message_is_passed_on_and_not_held_in_memory():
    start = b"\6\0\0\0\x7f\xff\xff\xffabc"
    assert ClientParser().feed(rfb.CLIENT_HANDSHAKE + start)[1:] == [(UNPARSED, start)]


def test_damaged_streams_pass_unchanged_in_both_directions():
    def damaged(stream):
        stream = bytearray(stream)
        for _ in range(random.randrange(4)):
            stream[random.randrange(len(stream))] = random.randrange(256)
        return bytes(stream)

    for seed in range(200):
        random, relay = Random(seed), Relay(UnusedEncoder())
        down = rfb.server_handshake(800, 600) + b"".join(rfb.random_server_message(random) for _ in range(5))
        up = rfb.CLIENT_HANDSHAKE + b"".join(rfb.random_client_message(random) for _ in range(9))
        down, up, step = damaged(down), damaged(up), random.choice([1, 7, 100])
        for at in range(0, max(len(down), len(up)), step):
            relay.from_server(down[at : at + step], 0)
            relay.from_client(up[at : at + step], 0)
            relay.advance(0)
        assert relay.to_client == down, seed
        # Damage can leave the client's last message unfinished.
        relay.from_client(padding := b"\xf0" * (1024 * 1024 if relay.to_server != up else 0), 0)
        assert relay.to_server == up + padding, seed
