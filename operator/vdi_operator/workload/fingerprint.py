"""A short digest of a JSON value, which a cache can hold and compare in place of the value."""

import json

from vdi_operator.api.names import digest

_ENCODER = json.JSONEncoder(sort_keys=True, check_circular=False)


def fingerprint(value: object) -> str:
    return digest(_ENCODER.encode(value))
