"""Rewords two of the API server's refusals for people: one by the chart's admission policies, and a conflict."""

import re
from typing import Any

from vdi_operator.api.meta import Json
from vdi_operator.kube.client import Client
from vdi_operator.kube.errors import ApiError

# Any other policy keeps its name in the message, because an administrator needs that to find it.
_OWN_POLICY = re.compile(
    r"ValidatingAdmissionPolicy '[^']*vdi-operator[^']*' with binding '[^']*' denied request: (.+)"
)

_CONFLICT = re.compile(r'Operation cannot be fulfilled on \S+ ("[^"]*"): (.*)')
# A patch that names the UID of an object that has been replaced is refused as invalid, and not as a conflict.
_OTHER_UID = re.compile(r'\S+ ("[^"]*") is invalid: .*metadata\.uid: .*field is immutable')


def conflict_sentence(message: str) -> str:
    conflict, replaced = _CONFLICT.match(message), _OTHER_UID.match(message)
    if conflict and "UID" in conflict[2]:
        replaced = conflict
    if replaced:
        return f"{replaced[1]} was deleted and made anew meanwhile, so it is left as it is. Try again."
    return f"Someone else changed {conflict[1]} at the same moment. Try again." if conflict else message


def policy_sentence(message: str) -> str:
    match = _OWN_POLICY.search(message)
    return match[1] if match else message


class CliClient(Client):
    """Rewords errors as they are raised, because many verbs catch one and quote it in a row or a note."""

    async def call(self, *args: Any, **kwargs: Any) -> Json:
        try:
            return await super().call(*args, **kwargs)
        except ApiError as error:
            error.args = (conflict_sentence(policy_sentence(str(error))),)
            raise
