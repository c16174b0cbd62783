"""Calls libopus, which PulseAudio's own libraries depend on. Samples are 16-bit, at 48 kHz."""

import ctypes

_RATE = 48000
_APPLICATION_AUDIO = 2049
_SET_BITRATE = 4002
_SET_COMPLEXITY = 4010
_LONGEST_PACKET_BYTES = 1275
_LONGEST_PACKET_SAMPLES = 5760

_library = ctypes.CDLL("libopus.so.0")


class StereoEncoder:
    def __init__(self, bits_per_second: int) -> None:
        # Python owns the state's memory, so there is nothing to destroy.
        self._state = ctypes.create_string_buffer(_library.opus_encoder_get_size(2))
        self._packet = ctypes.create_string_buffer(_LONGEST_PACKET_BYTES)
        _library.opus_encoder_init(self._state, _RATE, 2, _APPLICATION_AUDIO)
        _library.opus_encoder_ctl(self._state, _SET_BITRATE, bits_per_second)
        _library.opus_encoder_ctl(self._state, _SET_COMPLEXITY, 5)

    def encode(self, frame: bytes) -> bytes:
        size = _library.opus_encode(self._state, frame, len(frame) // 4, self._packet, len(self._packet))
        if size < 0:
            raise ValueError(f"libopus refused a frame of {len(frame)} bytes with error {size}")
        return self._packet.raw[:size]


class MonoDecoder:
    def __init__(self) -> None:
        self._state = ctypes.create_string_buffer(_library.opus_decoder_get_size(1))
        self._samples = ctypes.create_string_buffer(2 * _LONGEST_PACKET_SAMPLES)
        _library.opus_decoder_init(self._state, _RATE, 1)

    def decode(self, packet: bytes) -> bytes:
        """Returns no samples for a packet that is not Opus."""
        if not packet:  # libopus would take it for a lost packet, and invent sound in its place.
            return b""
        count = _library.opus_decode(
            self._state, packet, len(packet), self._samples, _LONGEST_PACKET_SAMPLES, 0
        )
        return self._samples.raw[: 2 * max(count, 0)]
