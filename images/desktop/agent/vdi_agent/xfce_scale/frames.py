"""Makes an enlarged copy of an xfwm4 theme. Each part of a frame is an XPM image, with a PNG laid over it."""

import base64
import os
import re
import struct
from pathlib import Path

_LENGTHS = re.compile(
    r"(?m)^((?:button_(?:offset|spacing)|title_\w+_offset\w*|frame_border_top|maximized_offset)=)(\d+)"
)


def enlarged_theme(name: str, factor: float, runtime: Path) -> str:
    """Returns the copy's path, which xfwm4 takes for a theme's name. A theme that cannot be read stays as it is."""
    data = os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share"
    places = (
        Path.home() / ".themes",
        Path(data, "themes"),
        Path("/usr/local/share/themes"),
        Path("/usr/share/themes"),
    )
    source = next((found for place in places if (found := place / name / "xfwm4").is_dir()), None)
    if source is None:
        return name
    copy = runtime / "frames" / f"{Path(name).name}-{factor}"
    try:
        copy.mkdir(parents=True, exist_ok=True)
        for file in source.iterdir():
            _enlarge(file, copy, factor)
    except (OSError, ValueError, IndexError, struct.error):
        return name
    return str(copy)


def _enlarge(file: Path, copy: Path, factor: float) -> None:
    if file.suffix == ".xpm":
        (copy / file.name).write_text(_enlarged_xpm(file.read_text("latin-1"), factor), "latin-1")
    elif file.suffix == ".png":
        (copy / f"{file.stem}.svg").write_text(_png_as_svg(file.read_bytes(), factor))
    elif file.suffix == ".svg":
        raise ValueError("Only bitmaps are enlarged.")
    elif file.name == "themerc":
        text = _LENGTHS.sub(lambda m: f"{m[1]}{round(int(m[2]) * factor)}", file.read_text("latin-1"))
        (copy / file.name).write_text(text, "latin-1")


def _samples(length: int, factor: float) -> list[int]:
    """For each pixel of the enlarged row or column, the one that it repeats."""
    enlarged = round(length * factor)
    return [int((index + 0.5) * length / enlarged) for index in range(enlarged)]


def _enlarged_xpm(text: str, factor: float) -> str:
    header, *lines = re.findall(r'(?m)^\s*"(.*)"', text)
    width, height, colours, step = map(int, header.split()[:4])
    columns = _samples(width, factor)
    rows = [
        "".join(lines[colours + y][x * step : (x + 1) * step] for x in columns)
        for y in _samples(height, factor)
    ]
    strings = [f"{len(columns)} {len(rows)} {colours} {step}", *lines[:colours], *rows]
    return "/* XPM */\nstatic char *image[] = {\n" + ",\n".join(f'"{line}"' for line in strings) + "};\n"


def _png_as_svg(png: bytes, factor: float) -> str:
    """xfwm4 also reads SVG, whose renderer then does the enlarging."""
    width, height = (round(length * factor) for length in struct.unpack(">II", png[16:24]))
    size = f'width="{width}" height="{height}"'
    source = f"data:image/png;base64,{base64.b64encode(png).decode()}"
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size}>'
        f'<image {size} preserveAspectRatio="none" image-rendering="optimizeSpeed" href="{source}"/></svg>'
    )
