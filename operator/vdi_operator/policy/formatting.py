"""Times and durations as messages show them, which is also how a spec takes them."""

from datetime import datetime, timedelta


def format_time(time: datetime) -> str:
    """Formats a UTC time as RFC 3339, such as 2027-07-01T09:00:00Z."""
    return f"{time:%Y-%m-%dT%H:%M:%SZ}"


def format_duration(length: timedelta) -> str:
    """Formats a duration in whole seconds, such as 1h30m."""
    left, text = int(length.total_seconds()), ""
    for unit, seconds in (("d", 86400), ("h", 3600), ("m", 60), ("s", 1)):
        count, left = divmod(left, seconds)
        text += f"{count}{unit}" if count else ""
    return text or "0s"


def format_size(size: float) -> str:
    """Formats a number of bytes in the units that a home's size has, such as 1.5 GiB."""
    for unit, scale in (("TiB", 2**40), ("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return "1 byte" if round(size) == 1 else f"{round(size):,} bytes"
