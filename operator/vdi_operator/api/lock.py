"""VDIUserLock: keeps one person from using any desktop, until the lock is deleted."""

import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from pydantic import ConfigDict, Field

from vdi_operator.api.fields import Model, Subject, checked, rule
from vdi_operator.api.meta import Meta

MAX_LOCK_MESSAGE = 1024


class LockSpec(Model):
    model_config = ConfigDict(
        json_schema_extra=checked(
            rule("self.user == oldSelf.user", "cannot be changed. Make another lock", ".user")
        )
    )

    user: Subject = Field(
        description="The person's user name, as Kubernetes knows it. It is matched without regard to letter"
        " case."
    )
    message: str | None = Field(
        None,
        max_length=MAX_LOCK_MESSAGE,
        json_schema_extra=checked(
            rule(
                r"!self.matches(r'[^\P{Cc}\n]')", "must not contain control characters other than line breaks"
            )
        ),
        description="Plain text that the portal and kubectl show to the person, such as whom to contact.",
    )
    hold: bool = Field(
        False, description="If true, the person's sessions, homes and backups cannot be deleted."
    )


@dataclass(frozen=True, slots=True)
class Lock:
    meta: Meta
    spec: LockSpec

    @classmethod
    def read(cls, body: Mapping[str, Any]) -> Self:
        """Reads each field by itself, so that a value which this release would refuse does not lift the lock."""
        spec = body.get("spec") or {}
        return cls(
            Meta.read(body),
            LockSpec.model_construct(
                user=str(spec.get("user", "")),
                message=str(spec.get("message") or "") or None,
                hold=bool(spec.get("hold")),
            ),
        )

    def matches(self, user: str) -> bool:
        return fold_case(self.spec.user) == fold_case(user)


def fold_case(user: str) -> str:
    """The form in which user names are compared.

    This is Unicode's simple case folding, which the admission policy gets from `(?i)`. `str.casefold` alone would
    also make one person of "Weiß" and "Weiss".
    """
    return user.lower() if user.isascii() else "".join(map(_fold_letter, user))


def _fold_letter(letter: str) -> str:
    return next(folded for folded in (letter.casefold(), letter.lower(), letter) if len(folded) == 1)


def has_control_characters(message: str) -> bool:
    """The CRD refuses such a message, because kubectl would print it to the locked person's terminal."""
    return any(unicodedata.category(letter) == "Cc" for letter in message.replace("\n", ""))


def strictest(locks: Iterable[Lock]) -> Lock | None:
    """The lock to go by when one person has several: one with a hold, and then one with a message."""
    return min(
        locks, key=lambda lock: (not lock.spec.hold, not lock.spec.message, lock.meta.name), default=None
    )
