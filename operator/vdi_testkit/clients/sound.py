"""Makes tones, and finds the pitch of a recording or of what a page plays."""

import math
import statistics
import wave
from array import array
from pathlib import Path

from playwright.sync_api import Page

RATE = 48000

# Whatever a page connects to its speakers also goes to an analyser.
_TAP = """{
  const { connect } = AudioNode.prototype;
  AudioNode.prototype.connect = function (target, ...rest) {
    if (target instanceof AudioDestinationNode) {
      connect.call(this, (window.speakers = new AnalyserNode(this.context, { fftSize: 8192 })));
    }
    return connect.call(this, target, ...rest);
  };
}"""
_PLAYED = """() => {
  if (window.speakers?.context.state !== "running") return [];
  const samples = new Float32Array(speakers.fftSize);
  speakers.getFloatTimeDomainData(samples);
  return Array.from(samples, (sample) => (Math.max(-1, Math.min(sample, 1)) * 32767) | 0);
}"""


def tone(hertz: int, seconds: float, channels: int = 1) -> bytes:
    """16-bit samples at half of the full level."""
    samples = (round(16384 * math.sin(math.tau * hertz * n / RATE)) for n in range(round(seconds * RATE)))
    return array("h", (sample for sample in samples for _ in range(channels))).tobytes()


def write_tone(path: Path, hertz: int) -> Path:
    """Writes a WAV file of one second, which loops without a click."""
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes(tone(hertz, 1))
    return path


def pitch(recording: bytes) -> int | None:
    """The frequency of a mono tone, to the nearest 20 Hz. None if there is next to no sound."""
    samples = array("h", recording[: len(recording) // 2 * 2])
    threshold = max(map(abs, samples), default=0) / 2
    rises, is_low = [], False
    for index, sample in enumerate(samples):
        if sample < -threshold:
            is_low = True
        elif is_low and sample > threshold:
            is_low = False
            rises.append(index)
    if threshold < 500 or len(rises) < 20:
        return None
    # The median leaves out the gaps that a busy machine causes.
    five_periods = statistics.median(end - start for start, end in zip(rises, rises[5:], strict=False))
    return 20 * round(5 * RATE / five_periods / 20)


class Speakers:
    """Listens to a page's audio output, from its next navigation on."""

    def __init__(self, page: Page) -> None:
        self._page = page
        page.add_init_script(_TAP)

    def pitch(self) -> int | None:
        return pitch(array("h", self._page.evaluate(_PLAYED)).tobytes())
