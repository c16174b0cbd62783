"""The gateway's settings, as its command line gives them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any, Self


class NamespaceDiscovery(StrEnum):
    """In which namespaces the gateway asks about a person's permissions."""

    ROLE_BINDINGS = "RoleBindings"
    REVIEWS = "Reviews"


@dataclass(frozen=True, slots=True, kw_only=True)
class OidcSettings:
    """The claims and prefixes mean the same as in the API server's `--oidc-*` flags."""

    issuer: str
    client_id: str
    client_secret: str | None = field(repr=False)
    scopes: str
    username_claim: str
    username_prefix: str | None
    groups_claim: str | None
    groups_prefix: str
    ca_file: Path | None
    post_logout_redirect: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Branding:
    name: str
    logo: Path | None
    support_url: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    system_namespace: str
    """The operator's own namespace, which holds the key Secret and the gateway's Lease."""
    watched: tuple[str, ...]
    """The namespaces whose sessions the gateway serves. Empty means all of them."""
    session_namespaces: tuple[str, ...]
    """The namespaces in which the portal offers to create sessions."""
    namespace_discovery: NamespaceDiscovery
    url: str | None
    desktop_domain: str | None
    oidc: OidcSettings | None
    branding: Branding
    novnc: Path
    watch_seconds: int
    sign_in_seconds: int
    ping_seconds: int
    max_sessions_per_user: int
    max_connections_per_user: int

    @classmethod
    def of(
        cls,
        flags: Mapping[str, Any],
        system_namespace: str,
        watched: tuple[str, ...],
        client_secret: str | None,
    ) -> Self:
        oidc = flags["oidc_issuer_url"] and OidcSettings(
            issuer=flags["oidc_issuer_url"],
            client_id=flags["oidc_client_id"],
            # A Secret that was made from a file keeps the file's last newline and byte order mark.
            client_secret=(client_secret or "").removeprefix("\ufeff").strip() or None,
            scopes=flags["oidc_scopes"],
            username_claim=flags["oidc_username_claim"],
            username_prefix=flags["oidc_username_prefix"],
            groups_claim=flags["oidc_groups_claim"],
            groups_prefix=flags["oidc_groups_prefix"],
            ca_file=flags["oidc_ca_file"],
            post_logout_redirect=flags["oidc_post_logout_redirect"],
        )
        return cls(
            system_namespace=system_namespace,
            watched=watched,
            session_namespaces=flags["session_namespace"] or watched or ("default",),
            namespace_discovery=NamespaceDiscovery(flags["namespace_discovery"]),
            url=flags["url"],
            desktop_domain=flags["desktop_domain"],
            oidc=oidc,
            branding=Branding(name=flags["name"], logo=flags["logo"], support_url=flags["support_url"]),
            novnc=flags["novnc"],
            watch_seconds=flags["watch_timeout"],
            sign_in_seconds=flags["sign_in_seconds"],
            ping_seconds=flags["ping_seconds"],
            max_sessions_per_user=flags["max_sessions_per_user"],
            max_connections_per_user=flags["max_connections_per_user"],
        )
