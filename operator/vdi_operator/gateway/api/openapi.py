"""Writes the OpenAPI document from the table of endpoints."""

import re
from collections.abc import Sequence
from http import HTTPStatus

from pydantic.json_schema import models_json_schema

from vdi_operator import __version__
from vdi_operator.api.fields import Model
from vdi_operator.api.meta import Json
from vdi_operator.gateway.api.endpoint import PREFIX, Endpoint
from vdi_operator.gateway.api.models import Failure
from vdi_operator.gateway.errors import CODES, LOCKED

_SCHEMAS = "#/components/schemas/{model}"
_CREDENTIALS = {
    "idToken": {"type": "http", "scheme": "bearer", "description": "An ID token for the gateway's client."},
    "cookie": {
        "type": "apiKey",
        "in": "cookie",
        "name": "__Host-vdi-gateway-user",
        "description": "From a sign-in or a ticket. Changes and websockets also need the portal's Origin.",
    },
}


def openapi_document(endpoints: Sequence[Endpoint]) -> Json:
    models = {Failure} | {model for one in endpoints for model in (one.body, one.response) if model}
    _, schemas = models_json_schema([(model, "validation") for model in models], ref_template=_SCHEMAS)
    paths: dict[str, Json] = {}
    for endpoint in endpoints:
        paths.setdefault(PREFIX + endpoint.path, {})[endpoint.method.lower()] = _operation(endpoint)
    return {
        "openapi": "3.1.0",
        "info": {"title": "vdi-operator gateway", "version": __version__},
        "paths": paths,
        "security": [{name: []} for name in _CREDENTIALS],
        "components": {"schemas": schemas["$defs"], "securitySchemes": _CREDENTIALS},
    }


def _operation(endpoint: Endpoint) -> Json:
    query = endpoint.query.model_json_schema(ref_template=_SCHEMAS)["properties"] if endpoint.query else {}
    codes = ", ".join(f"{status} {code}" for status, code in CODES.items())
    operation: Json = {
        "operationId": endpoint.handler.__name__,
        "summary": endpoint.handler.__doc__,
        "parameters": [
            *(
                {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
                for name in re.findall(r"\{(\w+)}", endpoint.path)
            ),
            *({"name": name, "in": "query", "schema": schema} for name, schema in query.items()),
        ],
        "responses": {
            str(endpoint.status): {"description": HTTPStatus(endpoint.status).phrase}
            | _content(endpoint.response),
            "default": {"description": f"An error: {codes}, or 403 {LOCKED}."} | _content(Failure),
        },
    }
    if endpoint.body:
        operation["requestBody"] = {"required": True} | _content(endpoint.body)
    if endpoint.takes_file:
        operation["requestBody"] = {"content": {"application/octet-stream": {}}}
    if endpoint.sends_file:
        content = operation["responses"][str(endpoint.status)].setdefault("content", {})
        content |= {"application/octet-stream": {}, "application/zip": {}}
    if endpoint.public:
        operation["security"] = []
    return operation


def _content(model: type[Model] | None) -> Json:
    if model is None:
        return {}
    return {"content": {"application/json": {"schema": {"$ref": _SCHEMAS.format(model=model.__name__)}}}}
