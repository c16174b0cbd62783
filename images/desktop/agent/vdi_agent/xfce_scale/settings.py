"""Scales XFCE's settings, in a way that can always be undone.

xfconf stores every change in the home. So beside each scaled property goes a record of the person's own value,
under /vdi-scale in the same channel. A channel is saved as one file, so a crash cannot keep one without the other.
"""

import json
import re
from collections.abc import Callable
from pathlib import Path

from vdi_agent.xfce_scale import run
from vdi_agent.xfce_scale.frames import enlarged_theme

_RECORDS = "/vdi-scale"


class _Channel:
    def __init__(self, name: str) -> None:
        self._query = ("xfconf-query", "--channel", name)
        listing = run(*self._query, "--list", "--verbose", check=False)
        self.values = dict(re.findall(r"(?m)^(/\S+) +(.*)$", listing))

    def scale_number(self, name: str, kind: str, default: int, factor: float) -> None:
        """`default` is what XFCE takes a missing or non-positive value for."""

        def times(value: str | None, by: float) -> str:
            return str(max(1, round((int(value) if value and value.isdecimal() else 0) * by or default * by)))

        self.scale(name, kind, factor, times, lambda value, by: times(value, 1 / by))

    def scale(
        self,
        name: str,
        kind: str,
        factor: float,
        scaled: Callable[[str | None, float], str | None],
        unscaled: Callable[[str, float], str],
    ) -> None:
        own = current = self.values.get(name)
        if record := self.values.get(_RECORDS + name):
            before, applied, old_factor = json.loads(record)
            # A value that the person chose while the desktop was scaled keeps its apparent size too.
            own = before if current == applied else current and unscaled(current, old_factor)
        wanted = own if factor == 1 else scaled(own, factor)
        if wanted != own:
            self._write(_RECORDS + name, "string", json.dumps([own, wanted, factor]))
        self._write(name, kind, wanted)
        if wanted == own:
            self._write(_RECORDS + name, "string", None)

    def _write(self, name: str, kind: str, value: str | None) -> None:
        if value != self.values.get(name):
            change = ["--reset"] if value is None else ["--create", "--type", kind, f"--set={value}"]
            # An administrator may have locked the property.
            run(*self._query, "--property", name, *change, check=False)


def split(percent: int) -> tuple[int, float]:
    """GTK's whole scaling factor, and the factor that is left."""
    whole = (percent + 25) // 100
    return whole, percent / 100 / whole


def scale_sizes(percent: int) -> None:
    whole, rest = split(percent)
    # The panel comes first. While it adapts to a new scaling factor, it may write its old size back.
    panels = _Channel("xfce4-panel")
    for name, value in panels.values.items():
        # An icon size of 0 follows the panel's size.
        if re.fullmatch(r"/panels/panel-\d+/(icon-)?size", name) and value != "0":
            panels.scale_number(name, "uint", 0, rest)
    _Channel("xfce4-desktop").scale_number("/desktop-icons/icon-size", "uint", 48, rest)
    xsettings = _Channel("xsettings")
    xsettings.scale_number("/Gtk/CursorThemeSize", "int", 24, percent / 100)
    xsettings.scale_number("/Xft/DPI", "int", 96, rest)
    xsettings.scale_number("/Gdk/WindowScalingFactor", "int", 1, whole)


def scale_themes(percent: int, runtime: Path) -> None:
    """Comes after the sizes have reached the programs, because a new theme makes them draw everything again."""
    _Channel("xfwm4").scale(
        "/general/theme",
        "string",
        percent / 100,
        lambda theme, by: theme and enlarged_theme(theme, by, runtime),
        lambda theme, _: theme,
    )
    # Thunar keeps icons of the old scale until the theme's name changes. With slashes, it is still the same folder.
    _Channel("xsettings").scale(
        "/Net/IconThemeName",
        "string",
        split(percent)[0],
        lambda theme, by: theme and theme + "/" * int(by),
        lambda theme, _: theme,
    )
