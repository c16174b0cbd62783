"""Turns the API server's refusal of a write into a reason and a message that a person can act on."""

import contextlib
import re
from decimal import Decimal

from vdi_operator.api.fields import amount
from vdi_operator.kube.errors import ApiError
from vdi_operator.kube.retries import Blocker
from vdi_operator.kube.writes import Create, Delete, Write
from vdi_operator.policy.problem import Problem, Reason, stalled, waiting

# How the API server's admission plugins say that a Pod names an object which does not exist.
_MISSING_OBJECTS = {
    "ServiceAccount": re.compile(r'serviceaccount "([^"]+)" not found'),
    "PriorityClass": re.compile(r"no PriorityClass with name (\S+) was found"),
    "RuntimeClass": re.compile(r'RuntimeClass "([^"]+)" not found'),
}
# Kubernetes has not yet caught up with a new quota, a new namespace or, after its own restart, our CRDs.
_NOT_CAUGHT_UP = ("status unknown for quota", 'serviceaccount "default"', "cannot find RESTMapping")
_EXCEEDED_QUOTA = re.compile(r"exceeded quota: (\S+), requested: (\S+), used: (\S+), limited: (\S+)")


def explain_write_error(error: ApiError, write: Write, template: str) -> Problem:
    answer = str(error).rstrip(".")
    verb = "created" if isinstance(write, Create) else "deleted" if isinstance(write, Delete) else "updated"
    refused = f"The desktop's {write.resource.kind} cannot be {verb}"
    if error.code == 403 and "exceeded quota" in answer:
        # A session that waits behind others is seldom tried again, so the quota's figures would go out of date.
        cause = answer.partition(", used: ")[0]
        return waiting(Reason.QUOTA_EXCEEDED, f"{refused}: {cause}. It starts once the quota has room.")
    if error.code == 403 and any(sign in answer for sign in _NOT_CAUGHT_UP):
        return waiting(Reason.API_ERROR, f"{refused} for now: {answer}.")
    if error.code == 403 or "denied" in answer:
        return stalled(Reason.ADMISSION_DENIED, f"{refused}: {answer}. {_advice_on_denial(answer, template)}")
    if error.code in (400, 413, 422):
        return stalled(Reason.INVALID_TEMPLATE, f'{refused}: {answer}. Correct template "{template}".')
    return waiting(Reason.API_ERROR, f"{refused} for now: {answer}. The operator keeps trying.")


def _advice_on_denial(answer: str, template: str) -> str:
    for kind, pattern in _MISSING_OBJECTS.items():
        if missing := pattern.search(answer):
            return f'Create {kind} "{missing[1]}", or change template "{template}" to do without it.'
    return "Change the template or that rule."


def blocker_in(error: ApiError, write: Write) -> Blocker:
    """Names what refused the write, in words that are the same for every session that it refuses."""
    kind = write.resource.kind
    if found := _EXCEEDED_QUOTA.search(str(error)):
        with contextlib.suppress(ValueError, KeyError):  # A webhook's message may only look like a quota's.
            requested, used, limited = map(_amounts, found.groups()[1:])
            room = {resource: limited[resource] - used[resource] for resource in requested}
            return Blocker(f"{kind} {found[1]} {sorted(requested)}", requested, room)
    return Blocker(f"{kind} {str(error).replace(write.key.name, '')}")


def _amounts(listed: str) -> dict[str, Decimal]:
    return {resource: amount(value) for resource, value in (entry.split("=") for entry in listed.split(","))}
