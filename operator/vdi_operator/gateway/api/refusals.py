"""Puts the refusals of pydantic and of the API server into words for someone who has only a browser."""

import re

from pydantic import ValidationError

from vdi_operator.gateway.errors import HttpError, no_such_session, quoted
from vdi_operator.kube.errors import ApiError

# pydantic ends the location of an error in a union with the name of the member that it tried.
_UNION_MEMBERS = ("str", "float")
_TIME = "must be a time with its zone, such as 2027-07-01T09:00:00Z"
_FAULTS = {
    "missing": "is required",
    "string_pattern_mismatch": "may have only lower-case letters, digits, dots and hyphens,"
    " and must start and end with a letter or a digit",
    "string_too_long": "may have at most {max_length} characters",
    "string_too_short": "must not be empty",
    "string_type": "must be text",
    "int_parsing": "must be a whole number",
    "int_from_float": "must be a whole number",
    "int_type": "must be a whole number",
    "datetime_from_date_parsing": _TIME,
    "datetime_parsing": _TIME,
    "timezone_aware": _TIME,
}
_SUBJECTS = {
    "resources.gpu": "number of GPUs",
    "persistence.size": "home's size",
    "expiresAt": "end",
    "keepAwakeUntil": "end",
}


def invalid_input(error: ValidationError, root: str) -> HttpError:
    """Describes the first fault of a request. `root` is "body" or "query"."""
    first = error.errors()[0]
    path = [str(part) for part in first["loc"]]
    if first["type"] == "extra_forbidden":
        return HttpError(422, f"The {root} has no field {quoted('.'.join(path))}.")
    path = [part for part in path if part not in _UNION_MEMBERS]
    field = ".".join(path)
    subject = _SUBJECTS.get(field) or re.sub("([A-Z])", r" \1", path[-1] if path else root).lower()
    if fault := _FAULTS.get(first["type"]):
        message = f"The {subject} {fault.format_map(first.get('ctx', {}))}."
    else:
        message = f"The {subject} is not valid: {first['msg'].removeprefix('Value error, ')}."
    return HttpError(422, message, field if root == "body" and field else None)


def refused_by_cluster(error: ApiError) -> HttpError | None:
    """Returns None for an error that is an outage, and not a refusal."""
    if error.code == 404 and "namespaces" not in str(error):
        return no_such_session()
    if error.code == 409:
        return HttpError(409, "Someone else made a change at the same moment. Try again.")
    if error.code == 403 and "exceeded quota" in str(error):
        advice = "There is no room for another desktop here. Delete one, or ask your administrator."
    elif error.code in (400, 403, 404, 422):
        advice = "The cluster does not allow this. Ask your administrator."
    else:
        return None
    return HttpError(422 if error.code == 400 else error.code, advice, detail=str(error))
