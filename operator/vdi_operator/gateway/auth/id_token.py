"""Validates an ID token's issuer, audience and times, and says which value was wrong.

Authlib makes the same checks, but reports no values. These run first, once the signature has been verified.
"""

import time
from datetime import UTC, datetime

from authlib.oidc.core import CodeIDToken

from vdi_operator.api.meta import Json
from vdi_operator.gateway.errors import HttpError, quoted

CLOCK_SKEW_SECONDS = 300
"""How far in the future `iat` and `nbf` may be. The API server allows the same."""
_EXPIRY_GRACE_SECONDS = 30


class IdToken(CodeIDToken):  # type: ignore[misc]
    """Authlib's `claims_cls`. It takes the expected issuer from the `claims_options`."""

    def validate(self, now: int | None = None, leeway: int = 0) -> None:
        if self.get("iss") != (issuer := self.options["iss"]["value"]):
            raise wrong_issuer(self.get("iss"), issuer)
        self._check_client()
        self._check_times(now or time.time())
        super().validate(now, leeway)

    def _check_client(self) -> None:
        client_id, audience = self.params["client_id"], self.get("aud")
        if client_id not in (audience if isinstance(audience, list) else [audience]):
            wrong = f"audience (aud) is {quoted(audience)}"
        elif self.get("azp") and self["azp"] != client_id:
            wrong = f"authorized party (azp) is {quoted(self['azp'])}"
        else:
            return
        raise HttpError(
            401,
            f"The ID token's {wrong}, but gateway.oidc.clientId is {quoted(client_id)}."
            " Use a token that was issued to that client.",
        )

    def _check_times(self, now: float) -> None:
        """Leaves a time that is missing or not a number to Authlib, which refuses it."""
        clock = f"the gateway's clock says {_format_time(now)}"
        if isinstance(expires := self.get("exp"), int | float) and expires <= now - _EXPIRY_GRACE_SECONDS:
            raise HttpError(
                401,
                f"The ID token expired at {_format_time(expires)} (exp), and {clock}."
                " Get a new token. If this one is new, correct the provider's clock or the node's.",
            )
        for claim in ("iat", "nbf"):
            if isinstance(begins := self.get(claim), int | float) and begins > now + CLOCK_SKEW_SECONDS:
                raise HttpError(
                    401,
                    f"The ID token is valid from {_format_time(begins)} ({claim}), but {clock}. The clock skew"
                    f" may be at most {CLOCK_SKEW_SECONDS} s. Correct the provider's clock or the node's.",
                )


def check_credentials_were_asked(claims: Json, signed_out_at: float | None) -> None:
    """Raises 401 if the token says that the provider last asked for credentials before the sign-out."""
    asked_at = claims.get("auth_time")
    if signed_out_at and isinstance(asked_at, int | float) and asked_at < signed_out_at - CLOCK_SKEW_SECONDS:
        raise HttpError(
            401,
            "Someone signed out in this browser, and the identity provider did not ask who you are."
            " Sign out there, and then sign in again.",
        )


def wrong_issuer(stated: object, expected: str) -> HttpError:
    return HttpError(
        401,
        f"The identity provider's issuer (iss) is {quoted(stated)}, but gateway.oidc.issuerUrl is"
        f" {quoted(expected)}. Make them the same, including any final slash.",
    )


def _format_time(seconds: float) -> str:
    try:
        return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    except (OverflowError, OSError, ValueError):
        return quoted(seconds)
