"""RFB messages as TigerVNC and noVNC write them, for the tests of the agent's display relay."""

import struct

H264, TIGHT, COPY_RECT, JPEG_QUALITY_6, FENCES = 50, 7, 1, -26, -312
NOVNC_ENCODINGS = (COPY_RECT, H264, TIGHT, 16, 0, JPEG_QUALITY_6, -254, -223, -224, -308, FENCES, -313)
CLIENT_HANDSHAKE = b"RFB 003.008\n\2" + bytes(range(16)) + b"\1"
END_OF_CONTINUOUS_UPDATES = b"\x96"


def server_handshake(width, height, *, result=0, security=2):
    pixel_format = struct.pack("!BB??3H3B3x", 32, 24, False, True, 255, 255, 255, 16, 8, 0)
    challenge = bytes(range(16)) if security == 2 else b""
    start = struct.pack("!IHH16sI", result, width, height, pixel_format, 4) + b"name"
    return b"RFB 003.008\n" + bytes([1, security]) + challenge + start


def rectangle(x, y, width, height, encoding, body=b""):
    return struct.pack("!4Hi", x, y, width, height, encoding) + body


def update(*rectangles):
    return struct.pack("!BxH", 0, 0xFFFF) + b"".join(rectangles) + rectangle(0, 0, 0, 0, -224)


def with_length(data):
    """Tight's length: seven bits in each of the first two bytes, and eight in the third."""
    size = len(data)
    if size < 1 << 7:
        return bytes([size]) + data
    if size < 1 << 14:
        return bytes([size & 127 | 128, size >> 7]) + data
    return bytes([size & 127 | 128, size >> 7 & 127 | 128, size >> 14]) + data


def fence(payload, flags=1 << 31):
    return struct.pack("!B3xIB", 248, flags, len(payload)) + payload


def random_server_message(random):
    def some(*lengths):
        return random.randbytes(random.choice(lengths))

    def random_rectangle():
        width, height, colours = random.randint(1, 9), random.randint(1, 4), random.choice([2, 3, 16])
        pixels = width * height

        def packed(length):
            return random.randbytes(length) if length < 12 else with_length(some(1, 127, 128))

        indexes = (width + 7) // 8 * height if colours == 2 else pixels
        encoding, body = random.choice(
            [
                (0, some(4 * pixels)),
                (COPY_RECT, some(4)),
                (TIGHT, b"\x80" + some(3)),
                (TIGHT, b"\x90" + with_length(some(20, 89, 200))),
                (TIGHT, b"\x01" + packed(3 * pixels)),
                (TIGHT, b"\x40\0" + packed(3 * pixels)),
                (TIGHT, b"\x50\1" + bytes([colours - 1]) + some(3 * colours) + packed(indexes)),
                (-239, some(4 * pixels + (width + 7) // 8 * height)),
                (0x574D5664, b"\1\0" + some(4 * pixels)),
                (0x574D5664, b"\0\0" + some(8 * pixels)),
                (-308, b"\2\0\0\0" + some(32)),
                (-307, b"\0\0\0\3abc"),
                (-261, some(1)),
                (random.choice([-223, -258, -316]), b""),
            ]
        )
        return rectangle(random.randrange(99), random.randrange(99), width, height, encoding, body)

    rectangles = [random_rectangle() for _ in range(random.randrange(4))]
    return random.choice(
        [
            update(*rectangles),
            struct.pack("!BxH", 0, len(rectangles)) + b"".join(rectangles),
            random.choice([b"\2", END_OF_CONTINUOUS_UPDATES, fence(some(0, 1, 64))]),
            random.choice([b"\3\0\0\0" + n.to_bytes(4, signed=True) + some(abs(n)) for n in (0, 9, -8)]),
        ]
    )


def random_client_message(random):
    some, count = random.randbytes, random.randrange(4)
    return random.choice(
        [
            b"\0\0\0\0" + struct.pack("!BB??3H3B3x", 32, 24, False, True, 255, 255, 255, 0, 8, 16),
            struct.pack("!BxH", 2, count) + some(4 * count),
            b"\3" + some(9),
            b"\4" + some(7),
            b"\5" + some(5),
            struct.pack("!B3xi", 6, random.choice([1, -1]) * 5 * count) + some(5 * count),
            b"\x96" + some(9),
            fence(some(count), flags=0),
            b"\xfa" + some(3),
            b"\xfb" + some(5) + bytes([count, 0]) + some(16 * count),
            b"\xff\0" + some(10),
        ]
    )
