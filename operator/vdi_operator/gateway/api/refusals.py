"""Puts the refusals of pydantic and of the API server into words for someone who has only a browser."""

import re

from pydantic import ValidationError

from vdi_operator.api.fields import Model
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
    "int_parsing_size": "has too many digits",
    "greater_than_equal": "must be at least {ge}",
    "greater_than": "must be more than {gt}",
    "less_than_equal": "must be at most {le}",
    "less_than": "must be less than {lt}",
    "bool_parsing": "must be true or false",
    "bool_type": "must be true or false",
    "enum": "must be {expected}",
    "literal_error": "must be {expected}",
    "datetime_from_date_parsing": _TIME,
    "datetime_parsing": _TIME,
    "timezone_aware": _TIME,
}
_SUBJECTS = {
    "resources.gpu": "number of GPUs",
    "persistence.size": "home's size",
    "expiresAt": "end",
    "keepAwakeUntil": "end",
} | {
    # These names are not nouns, so a sentence cannot have them as its subject.
    name: f'value of "{name}"'
    for name in ("after", "all", "at", "contains", "continue", "dryRun", "executable", "replace")
}


def invalid_input(error: ValidationError, model: type[Model], root: str) -> HttpError:
    """Describes the first fault of a request. `root` is "body" or "query"."""
    first = error.errors()[0]
    path = [str(part) for part in first["loc"]]
    if first["type"] == "extra_forbidden":
        return HttpError(422, f"The {root} has no field {quoted('.'.join(path))}.")
    path = [part for part in path if part not in _UNION_MEMBERS]
    field = ".".join(path)
    subject = _SUBJECTS.get(field) or re.sub("([A-Z])", r" \1", path[-1] if path else root).lower()
    if first["type"] in ("greater_than_equal", "less_than_equal") and (allowed := _range_of(model, field)):
        message = f"The {subject} must be {allowed}."
    elif first["type"] == "string_pattern_mismatch" and field == "after":
        message = f"The {subject} must be one that an earlier page gave."
    elif fault := _FAULTS.get(first["type"]):
        words = fault.format_map(first.get("ctx", {})).replace("'", '"')
        message = f"The {subject} {words}."
    else:
        message = f"The {subject} is not valid: {first['msg'].removeprefix('Value error, ')}."
    return HttpError(422, message, field or None)


def _range_of(model: type[Model], field: str) -> str | None:
    """pydantic's error has only the bound that was crossed, so both are read from the model."""
    constraints = [
        one for info in model.model_fields.values() if info.alias == field for one in info.metadata
    ]
    bounds = {name: getattr(one, name) for one in constraints for name in ("ge", "le") if hasattr(one, name)}
    return "from {ge} to {le}".format_map(bounds) if len(bounds) == 2 else None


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
