"""What the desktop shows: a page of text that scrolls, and two clips made from Debian's photographs.

Each is made once for each size and kept in the kit's cache. A picture is an array of rows of BGRX pixels, which
is what the X server takes.
"""

import hashlib
import itertools
import math
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont, ImageOps

from vdi_testkit.cache import cache_dir

Picture: TypeAlias = NDArray[np.uint8]
Size: TypeAlias = tuple[int, int]

FRAME_RATE = 30
_CLIP_FRAMES = 60
_SCROLL_PIXELS = 12
_PAGE_HEIGHT = 8000
_PHOTOGRAPHS = Path("/usr/share/backgrounds/mate/nature")
_FONT = Path("/usr/share/fonts/truetype/liberation/LiberationSans-Regular.ttf")
_TEXT = Path("/usr/share/common-licenses/GPL-3")
PACKAGES = {str(_PHOTOGRAPHS): "mate-backgrounds", str(_FONT): "fonts-liberation", str(_TEXT): "base-files"}


def prose() -> str:
    return " ".join(_TEXT.read_text().split())


def frames(name: str, size: Size) -> Callable[[int], Picture]:
    """A function from a frame's number to its picture. A clip plays forwards, then backwards, and so on."""
    version = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:8]
    path = cache_dir() / "streaming" / f"{name}-{size[0]}x{size[1]}-{version}.npy"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        made = {"scroll": _page, "pan": _pan, "hard": _hard}[name](size)
        partial = path.with_suffix(".partial.npy")
        np.save(
            partial, np.stack([np.asarray(image.convert("RGBX"))[..., [2, 1, 0, 3]] for image in made]).copy()
        )
        partial.rename(path)
    stored = np.load(path)
    if name == "scroll":
        return lambda number: stored[0, _back_and_forth(number * _SCROLL_PIXELS, _PAGE_HEIGHT - size[1]) :][
            : size[1]
        ]
    return lambda number: stored[_back_and_forth(number, _CLIP_FRAMES - 1)]


def _back_and_forth(distance: int, end: int) -> int:
    return end - abs(distance % (2 * end) - end)


def _page(size: Size) -> Iterator[Image.Image]:
    """Black text on white, with headings and blue lines, as on a web page."""
    page = Image.new("RGB", (size[0], _PAGE_HEIGHT), "white")
    pen, body, heading = ImageDraw.Draw(page), ImageFont.truetype(_FONT, 16), ImageFont.truetype(_FONT, 22)
    lines = itertools.cycle(textwrap.wrap(prose(), size[0] // 9))
    for row, top in enumerate(range(0, _PAGE_HEIGHT, 24)):
        place = (size[0] // 12, top)
        if row % 14 == 1:
            pen.text(place, next(lines)[:40], "black", heading)
        elif row % 14 > 2:
            pen.text(place, next(lines), "#0645ad" if row % 14 == 8 else "black", body)
    yield page


def _photograph(name: str, width: float, height: float) -> Image.Image:
    with Image.open(_PHOTOGRAPHS / f"{name}.jpg") as image:
        return ImageOps.fit(image.convert("RGB"), (int(width), int(height)), Image.Resampling.LANCZOS)


def _film(
    scene: Image.Image, size: Size, centre: tuple[float, float], zoom: float, angle: float
) -> Image.Image:
    """What a camera sees that points at `centre`, which is given in fractions of the scene."""
    cos, sin = math.cos(angle) / zoom, math.sin(angle) / zoom
    left = centre[0] * scene.width - (cos * size[0] - sin * size[1]) / 2
    top = centre[1] * scene.height - (sin * size[0] + cos * size[1]) / 2
    matrix = (cos, -sin, left, sin, cos, top)
    return scene.transform(size, Image.Transform.AFFINE, matrix, Image.Resampling.BICUBIC)


def _pan(size: Size) -> Iterator[Image.Image]:
    """One photograph under a camera that pans, by a step that is no whole number of pixels."""
    scene = _photograph("Dune", size[0] * 1.4, size[1] * 1.4)
    for time in np.linspace(0, 1, _CLIP_FRAMES):
        yield _film(scene, size, (0.37 + 0.26 * time, 0.55 + 0.07 * time), 1, 0)


def _hard(size: Size) -> Iterator[Image.Image]:
    """A camera that zooms and turns, five discs that spin on paths of their own, and a sensor's noise."""
    width, height = size
    scene = _photograph("Dune", width * 1.6, height * 1.9)
    names = ("Garden", "LadyBird", "RainDrops", "TwoWings", "Wood")
    discs = [_photograph(name, height / 3, height / 3) for name in names]
    mask = Image.new("L", discs[0].size)
    ImageDraw.Draw(mask).ellipse((2, 2, mask.width - 3, mask.height - 3), 255)
    random = np.random.default_rng(13)
    paths = random.uniform((1, 1, 0, -200), (4, 4, math.tau, 200), (len(discs), 4))
    for time in np.linspace(0, 1, _CLIP_FRAMES):
        image = _film(scene, size, (0.47 + 0.06 * time, 0.56), 1 + 0.5 * time, 0.4 * time - 0.15)
        for disc, (across, down, phase, spin) in zip(discs, paths, strict=True):
            left = (width - disc.width) * (1 + math.sin(phase + across * time)) / 2
            top = (height - disc.height) * (1 + math.cos(2 * phase + down * time)) / 2
            image.paste(disc.rotate(spin * time, Image.Resampling.BICUBIC), (int(left), int(top)), mask)
        noisy = np.asarray(image) + random.normal(0, 2, (height, width, 1))
        yield Image.fromarray(noisy.round().clip(0, 255).astype(np.uint8))
