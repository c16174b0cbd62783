"""Shortens a refusal by one of the chart's admission policies to the sentence that was written for people."""

import re
from typing import Any

from vdi_operator.api.meta import Json
from vdi_operator.kube.client import Client
from vdi_operator.kube.errors import ApiError

# Any other policy keeps its name in the message, because an administrator needs that to find it.
_OWN_POLICY = re.compile(
    r"ValidatingAdmissionPolicy '[^']*vdi-operator[^']*' with binding '[^']*' denied request: (.+)"
)


def policy_sentence(message: str) -> str:
    match = _OWN_POLICY.search(message)
    return match[1] if match else message


class CliClient(Client):
    """Rewords errors as they are raised, because many verbs catch one and quote it in a row or a note."""

    async def call(self, *args: Any, **kwargs: Any) -> Json:
        try:
            return await super().call(*args, **kwargs)
        except ApiError as error:
            error.args = (policy_sentence(str(error)),)
            raise
