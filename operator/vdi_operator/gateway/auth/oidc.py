"""The client of the OpenID Connect identity provider, built on Authlib."""

import contextlib
import logging
import math
import ssl
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client import BaseApp, FrameworkIntegration
from authlib.integrations.base_client.async_app import AsyncOAuth2Mixin
from authlib.integrations.base_client.async_openid import AsyncOpenIDMixin
from authlib.integrations.httpx_client import AsyncOAuth2Client, OAuth2ClientAuth
from yarl import URL

from vdi_operator.api.meta import Json
from vdi_operator.gateway.auth.claims import person_of
from vdi_operator.gateway.auth.id_token import (
    CLOCK_SKEW_SECONDS,
    IdToken,
    check_credentials_were_asked,
    wrong_issuer,
)
from vdi_operator.gateway.auth.provider_errors import as_http_error, refuses_client
from vdi_operator.gateway.errors import HttpError
from vdi_operator.gateway.settings import OidcSettings
from vdi_operator.policy.access import Person

log = logging.getLogger(__name__)

_BASIC, _POST = "client_secret_basic", "client_secret_post"
_KEYS_SECONDS = 60


class _Application(AsyncOAuth2Mixin, AsyncOpenIDMixin, BaseApp):  # type: ignore[misc]
    client_cls = AsyncOAuth2Client
    expected_issuer: str

    def _update_server_metadata(self, metadata: Json) -> None:
        """Rewords Authlib's refusal of another issuer's discovery document, which is meant for a programmer."""
        try:
            super()._update_server_metadata(metadata)
        except AuthlibBaseError as error:
            if metadata.get("issuer") == self.expected_issuer:
                raise
            raise wrong_issuer(metadata.get("issuer"), self.expected_issuer) from error


class Provider:
    """The provider is first contacted at a sign-in, so its outage cannot keep the gateway from starting."""

    def __init__(self, settings: OidcSettings) -> None:
        self._settings = settings
        self._accepted_auth_method: str | None = None
        self._keys_fetched_at = -math.inf
        self._application: Any = _Application(
            FrameworkIntegration("oidc"),
            client_id=settings.client_id,
            client_secret=settings.client_secret,
            server_metadata_url=f"{settings.issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={
                "scope": settings.scopes,
                "code_challenge_method": "S256",
                "timeout": 10,
                "verify": _tls_context(settings.ca_file),
            },
        )
        self._application.expected_issuer = settings.issuer

    async def begin(self, redirect_uri: str, *, signed_out_at: float | None = None) -> Json:
        """Returns the `url` to send the browser to, with its `state`, `nonce` and `code_verifier`.

        After a sign-out, the provider is to ask for credentials even if it remembers the browser. Some providers
        honour only `prompt`, and some only `max_age`, which also makes the token say when they last asked.
        """
        prompt = {}
        if signed_out_at:
            prompt = {"prompt": "login", "max_age": str(max(1, int(time.time() - signed_out_at)))}
        with _logging_failures(), self._as_http_errors():
            begun: Json = await self._application.create_authorization_url(redirect_uri, **prompt)
        return begun | {"signed_out_at": signed_out_at}

    async def finish(self, redirect_uri: str, code: str, begun: Json) -> tuple[Person, str]:
        """Exchanges the authorization code for an ID token. Returns the person that it names, and the token."""
        with _logging_failures():
            with self._as_http_errors(code):
                tokens = await self._fetch_tokens(redirect_uri, code, begun["code_verifier"])
            claims = await self._claims_by_current_keys(tokens, begun["nonce"])
            check_credentials_were_asked(claims, begun.get("signed_out_at"))
            return person_of(claims, self._settings), tokens["id_token"]

    async def logout_url(self, id_token: str | None, return_to: str) -> str | None:
        """Returns the address of the provider's RP-initiated logout, or None if it has none."""
        with self._as_http_errors():
            endpoint = (await self._application.load_server_metadata()).get("end_session_endpoint")
            query = {
                "client_id": self._settings.client_id,
                "id_token_hint": id_token,
                # A provider refuses the whole logout if this address has not been registered with it.
                "post_logout_redirect_uri": return_to if self._settings.post_logout_redirect else None,
            }
            given = {name: value for name, value in query.items() if value}
            return str(URL(endpoint).update_query(given)) if endpoint else None

    async def verify(self, id_token: str) -> tuple[Person, float, float]:
        """Verifies a script's bearer token, and returns its person, its time of issue and its expiry."""
        claims = await self._claims({"id_token": id_token, "access_token": ""}, None)
        return person_of(claims, self._settings), claims.get("iat", 0), claims["exp"]

    async def _fetch_tokens(self, redirect_uri: str, code: str, verifier: str) -> Json:
        """Tries both ways to send the secret, because a provider may list both and yet fix one per client."""

        async def fetch(method: str) -> Json:
            auth = OAuth2ClientAuth(self._settings.client_id, self._settings.client_secret, method)
            tokens: Json = await self._application.fetch_access_token(
                redirect_uri, code=code, code_verifier=verifier, auth=auth
            )
            self._accepted_auth_method = method
            return tokens

        if self._settings.client_secret is None:
            return await fetch("none")
        first = self._accepted_auth_method or await self._advertised_auth_method()
        try:
            return await fetch(first)
        except (AuthlibBaseError, httpx2.HTTPStatusError) as error:
            if not refuses_client(error):
                raise
        return await fetch(_POST if first == _BASIC else _BASIC)

    async def _advertised_auth_method(self) -> str:
        metadata = await self._application.load_server_metadata()
        listed = metadata.get("token_endpoint_auth_methods_supported") or ()
        return _POST if _POST in listed and _BASIC not in listed else _BASIC

    async def _claims_by_current_keys(self, tokens: Json, nonce: str) -> Json:
        """Fetches the provider's signing keys if they are a minute old, or if they do not verify its own token.

        Authlib never drops a key that the provider has withdrawn. It fetches new ones at most once a minute, and a
        forged bearer token can use up that fetch, which would fail sign-ins after a rotation.
        """
        if time.monotonic() - self._keys_fetched_at < _KEYS_SECONDS:
            with contextlib.suppress(HttpError):
                return await self._claims(tokens, nonce)
        self._keys_fetched_at = time.monotonic()
        with self._as_http_errors():
            await self._application.fetch_jwk_set(force=True)
        return await self._claims(tokens, nonce)

    async def _claims(self, tokens: Json, nonce: str | None) -> Json:
        expected = {
            "iss": {"essential": True, "value": self._settings.issuer},
            "aud": {"essential": True, "value": self._settings.client_id},
        }
        with self._as_http_errors():
            claims: Json | None = await self._application.parse_id_token(
                tokens, nonce, claims_options=expected, claims_cls=IdToken, leeway=CLOCK_SKEW_SECONDS
            )
        if claims is None:
            raise HttpError(401, 'The identity provider sent no ID token. The scopes must include "openid".')
        return claims

    @contextlib.contextmanager
    def _as_http_errors(self, code: str | None = None) -> Iterator[None]:
        try:
            yield
        except (httpx2.HTTPError, AuthlibBaseError) as error:
            raise as_http_error(error, hidden=(self._settings.client_secret, code)) from error
        except (ValueError, TypeError, KeyError) as error:
            raise HttpError(401, "The token, or the identity provider's answer, is malformed.") from error


@contextlib.contextmanager
def _logging_failures() -> Iterator[None]:
    """Most failed sign-ins need an administrator, who does not see the person's error page."""
    try:
        yield
    except HttpError as error:
        log.warning("A sign-in failed: %s", error)
        raise


def _tls_context(ca_file: Path | None) -> ssl.SSLContext:
    """Trusts what the API server trusts for the same file: an intermediate CA, or one without key usage."""
    context = ssl.create_default_context(cafile=ca_file)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return context
