"""Derives a home's repository and password from the Secret that its template names.

docs/backups.md repeats this derivation for stock restic, and stored backups depend on it, so it never changes. It
uses only what a session's manifest says. A home is therefore found again after its PVC, its session, the password key
or the whole cluster has been lost.
"""

import hmac
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from vdi_operator.api.names import child_name
from vdi_operator.restic.errors import BackupError, Fault

_LOCATION, _PASSWORD = "RESTIC_REPOSITORY", "RESTIC_PASSWORD"
_SHORTEST_PASSWORD = 16
# A folder is not among these, because in a Job it would be scratch space that goes with the Pod.
_LOCATIONS = re.compile(
    r"(s3:(https?://)?[^/\s]+/[^/\s]|rest:https?://[^/\s]|(azure|b2|gs|swift):[^:\s]+:)\S*"
)
_VARIABLE = re.compile("[A-Z][A-Z0-9_]*")
_CREDENTIAL = re.compile("KEY|SECRET|PASSWORD|TOKEN|SAS")


class HomeIdentity(NamedTuple):
    namespace: str
    session: str
    user: str


@dataclass(frozen=True, slots=True)
class Repository:
    """All that restic needs for one home. It holds nothing that would open another home's backups."""

    variables: Mapping[str, str] = field(repr=False)
    files: Mapping[str, str] = field(repr=False)
    """The Secret's other entries. A variable whose value is the name of one gets that file's path."""

    def redact(self, text: str) -> str:
        for name, value in self.variables.items():
            if value and _CREDENTIAL.search(name):
                text = text.replace(value, "***")
        return re.sub(r"://[^/@\s]+@", "://", text)


def repository_of(home: HomeIdentity, secret: str, entries: Mapping[str, bytes]) -> Repository:
    """`entries` are those of the Secret named `secret`."""

    def invalid(problem: str) -> BackupError:
        return BackupError(Fault.INVALID_REPOSITORY_SECRET, f'Secret "{secret}" {problem}.')

    variables, files = {}, {}
    for name, value in entries.items():
        try:
            text = value.decode("utf-8-sig")
        except UnicodeDecodeError:
            raise invalid(f"has an entry {name} that is not UTF-8 text") from None
        if not _VARIABLE.fullmatch(name):
            files[name] = text
        elif "\0" in text:
            raise invalid(f"has an entry {name} that is not UTF-8 text")
        else:
            # `kubectl create secret --from-file` keeps the line break that an editor adds.
            variables[name] = text.strip()

    location, password = variables.get(_LOCATION, ""), variables.get(_PASSWORD, "")
    if not _LOCATIONS.fullmatch(location):
        raise invalid(
            f"needs an entry {_LOCATION} such as s3:https://HOST/BUCKET, rest:https://HOST, or azure:, b2:, gs: or"
            " swift: followed by BUCKET:/"
        )
    if len(password) < _SHORTEST_PASSWORD:
        raise invalid(f"needs an entry {_PASSWORD} of at least {_SHORTEST_PASSWORD} characters")
    # Only the user's name can contain "/", and it comes last, so no two homes get the same text.
    own = {
        _LOCATION: f"{location.rstrip('/')}/{home.namespace}/{child_name(home.session, home.user)}",
        _PASSWORD: hmac.digest(password.encode(), "/".join(home).encode(), "sha256").hex(),
    }
    return Repository(variables | own, files)
