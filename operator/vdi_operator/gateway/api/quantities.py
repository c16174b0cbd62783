"""Reads CPU counts and sizes as people type them, and writes them as people read them.

A value that Kubernetes takes as it is keeps its meaning, so 4G is 4,000,000,000 bytes. Any other spelling of a
unit, such as 4GB or 4 gb, means the binary one, because that is what people mean by it for memory.
"""

import re
from decimal import Decimal

from vdi_operator.api.fields import amount
from vdi_operator.gateway.errors import HttpError

_NUMBER_AND_UNIT = re.compile(r"([0-9]{1,18}|[0-9]{0,18}[.,][0-9]{1,6})\s*([A-Za-z]{0,5})")
_MAY_BE_THOUSANDS = re.compile(r"[1-9][0-9]{0,2},[0-9]{3}")
_CPU_UNIT = re.compile(r"(v?cpus?|cores?)?", re.IGNORECASE)
_SIZE_UNIT = re.compile(r"([kmgtp])i?b?", re.IGNORECASE)
_DECIMAL_UNITS = ("k", "M", "G", "T", "P")
_FEWEST_CORES, _MOST_CORES = Decimal("0.001"), 9999


def read_cpu(typed: str | float, field: str) -> str | float:
    """Returns the value for a session's spec, or raises 422."""
    advice = "Give the CPUs as a number, such as 2 or 1.5."
    if isinstance(typed, str):
        number, unit = _split(typed, field, advice)
        if unit != "m" and not _CPU_UNIT.fullmatch(unit):
            raise HttpError(422, advice, field)
        cores = number / 1000 if unit == "m" else number
    else:
        cores = Decimal(str(typed))
    if not cores.is_finite() or not _FEWEST_CORES <= cores <= _MOST_CORES:
        raise HttpError(422, f"The number of CPUs must be from {_FEWEST_CORES} to {_MOST_CORES}.", field)
    if not isinstance(typed, str):
        return typed
    if cores % _FEWEST_CORES:
        raise HttpError(422, "The number of CPUs may have at most three decimals.", field)
    return f"{_plain(number)}m" if unit == "m" else _plain(cores)


def read_size(typed: str, field: str, subject: str, least: str = "1Mi") -> str:
    """Returns the quantity for a session's spec, or raises 422. `subject` is such as "the memory"."""
    advice = f"Give {subject} as a number and a unit, such as 4 GiB or 512 MiB."
    number, unit = _split(typed, field, advice)
    if unit and unit not in _DECIMAL_UNITS:
        if not (known := _SIZE_UNIT.fullmatch(unit)):
            raise HttpError(422, advice, field)
        unit = f"{known[1].upper()}i"
    quantity = _plain(number) + unit
    if amount(quantity) >= amount(least):
        return quantity
    if number and not unit:
        raise HttpError(
            422, f"Give {subject} a unit, such as {quantity} {'GiB' if number < 256 else 'MiB'}.", field
        )
    raise HttpError(422, f"{subject.capitalize()} must be at least {format_size(least)}.", field)


def format_cpu(quantity: str) -> str:
    cores = _plain(amount(quantity))
    return f"{cores} CPU" if cores == "1" else f"{cores} CPUs"


def format_size(quantity: str) -> str:
    """Formats a size so that typing the result gives the same size."""
    return re.sub(r"([KMGTP]i)$", r" \1B", quantity)


def _split(typed: str, field: str, advice: str) -> tuple[Decimal, str]:
    if not (parts := _NUMBER_AND_UNIT.fullmatch(typed.strip())):
        raise HttpError(422, advice, field)
    digits, unit = parts.groups()
    number = Decimal(digits.replace(",", "."))
    if _MAY_BE_THOUSANDS.fullmatch(digits):
        whole = digits.replace(",", "")
        raise HttpError(422, f"{digits} could mean {_plain(number)} or {whole}. Type one of those.", field)
    return number, unit


def _plain(number: Decimal) -> str:
    return f"{number.normalize():f}"
