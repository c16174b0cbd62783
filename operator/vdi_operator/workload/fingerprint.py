"""A short digest of a piece of JSON, to compare in its place."""

import json

from vdi_operator.api.names import digest


def fingerprint(value: object) -> str:
    return digest(json.dumps(value, sort_keys=True))
