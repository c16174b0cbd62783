"""Evaluates a label selector, in the syntax of `kubectl get -l`, for objects that are read from a cache."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

_NAME = r"[A-Za-z0-9](?:[-\w.]{0,61}[A-Za-z0-9])?"
_KEY = rf"(?:[a-z0-9](?:[-a-z0-9.]{{0,251}}[a-z0-9])?/)?{_NAME}"
_VALUE = rf"\s*+(?:{_NAME})?\s*+"
_REQUIREMENT = re.compile(
    rf"""
    !\s*(?P<absent>{_KEY})
    | (?P<key>{_KEY})
      (?: \s*(?P<comparison>==?|!=)(?P<value>{_VALUE})
        | \s*(?P<order>[<>])\s*(?P<bound>[0-9]{{1,63}})
        | \s+(?P<membership>in|notin)\s*\((?P<values>{_VALUE}(?:,{_VALUE})*+)\)
      )?
    """,
    re.VERBOSE | re.ASCII,
)
_COMMA_OUTSIDE_PARENTHESES = re.compile(r",(?![^()]*\))")
_MAX_INT64 = 2**63 - 1


class InvalidSelector(ValueError):
    def __init__(self, requirement: str) -> None:
        super().__init__(requirement)
        self.requirement = requirement


@dataclass(frozen=True, slots=True)
class _Requirement:
    key: str
    values: frozenset[str] | None
    """None stands for any value."""
    negated: bool

    def matches(self, labels: Mapping[str, str]) -> bool:
        found = self.key in labels and (self.values is None or labels[self.key] in self.values)
        return found != self.negated


@dataclass(frozen=True, slots=True)
class _IntegerRequirement:
    """`key>bound` or `key<bound`. A label that is missing, or is not an integer, matches neither."""

    key: str
    bound: int
    is_lower_bound: bool

    def matches(self, labels: Mapping[str, str]) -> bool:
        value = _parse_integer(labels.get(self.key, ""))
        if value is None:
            return False
        return value > self.bound if self.is_lower_bound else value < self.bound


@dataclass(frozen=True, slots=True)
class LabelSelector:
    requirements: tuple[_Requirement | _IntegerRequirement, ...]

    @classmethod
    def parse(cls, text: str) -> Self:
        """An empty selector matches everything."""
        parts = _COMMA_OUTSIDE_PARENTHESES.split(text) if text.strip() else []
        return cls(tuple(_parse_requirement(part.strip()) for part in parts))

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all(requirement.matches(labels) for requirement in self.requirements)


def _parse_integer(text: str) -> int | None:
    """Kubernetes compares 64-bit integers. A label value cannot start with a sign, so none is negative."""
    return int(text) if text.isascii() and text.isdigit() and int(text) <= _MAX_INT64 else None


def _parse_requirement(text: str) -> _Requirement | _IntegerRequirement:
    found = _REQUIREMENT.fullmatch(text)
    if found is None:
        raise InvalidSelector(text)
    if found["order"]:
        if (bound := _parse_integer(found["bound"])) is None:
            raise InvalidSelector(text)
        return _IntegerRequirement(found["key"], bound, is_lower_bound=found["order"] == ">")
    operator = found["comparison"] or found["membership"]
    listed = (found["value"] or found["values"] or "").split(",")
    return _Requirement(
        key=found["absent"] or found["key"],
        values=frozenset(value.strip() for value in listed) if operator else None,
        negated=bool(found["absent"]) or operator in ("!=", "notin"),
    )
