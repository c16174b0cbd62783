"""Builds the chart's values.schema.json.

Helm silently ignores a value that the chart does not know, so every object in the schema forbids unknown
properties. A misspelt value then fails the install.
"""

import re
from functools import reduce
from uuid import UUID

from kubernetes import client

from vdi_operator.api.meta import Json
from vdi_operator.api.schema import structural_schema
from vdi_operator.api.template import TemplateSpec

STRING: Json = {"type": "string"}
BOOLEAN: Json = {"type": "boolean"}
STRING_MAP: Json = {"type": "object", "additionalProperties": STRING}
WORD: Json = {"type": "string", "pattern": r"^\S*$"}
LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
SUBDOMAIN = rf"{LABEL}(\.{LABEL})*"
LATER_VALUES = ("gateway.branding", "gateway.namespaceDiscovery", "gateway.oidc.postLogoutRedirect")


def values_schema() -> Json:
    values = section(
        fullnameOverride=text("([a-z]([-a-z0-9]*[a-z0-9])?)?", 53),
        commonLabels=STRING_MAP,
        image=image(pullPolicy=one_of("Always", "IfNotPresent", "Never")),
        imagePullSecrets=list_of(kubernetes_type("V1LocalObjectReference")),
        watchNamespaces=namespaces(),
        operator=server(maxRunningPerUser=count() | {"minimum": 0}),
        gateway=gateway(),
        backups=closed(
            {
                "repositorySecrets": list_of(text(SUBDOMAIN, 253)),
                "maxJobs": count(1000),
                "resources": server()["properties"]["resources"],
            }
        ),
        hibernation=hibernation(),
        crds=section(enabled=BOOLEAN),
        defaultTemplate=section(enabled=BOOLEAN, name=text(SUBDOMAIN, 63), image=image(), spec=template()),
        rbac=section(
            aggregate=BOOLEAN,
            userTemplates=list_of(text(rf"\*|{SUBDOMAIN}", 63)),
            templateReaders=list_of(kubernetes_type("RbacV1Subject")),
        ),
        admissionPolicy=section(enabled=BOOLEAN),
        monitoring=section(
            serviceMonitor=section(enabled=BOOLEAN, interval=text("([0-9]+[hms])*", 20), labels=STRING_MAP),
            prometheusRule=section(enabled=BOOLEAN, labels=STRING_MAP),
            dashboard=section(enabled=BOOLEAN, labels=STRING_MAP),
        ),
    )
    # These allow use as a subchart. Helm passes `global` to it, and a parent's condition reads `enabled`.
    values["properties"] |= {"global": {"type": "object"}, "enabled": BOOLEAN}
    # "helm upgrade --reuse-values" brings no defaults, so a value that an earlier release lacked is optional.
    for path in LATER_VALUES:
        *parents, name = path.split(".")
        reduce(lambda schema, key: schema["properties"][key], parents, values)["required"].remove(name)
    return {"$schema": "http://json-schema.org/draft-07/schema#"} | values


def gateway() -> Json:
    origin = rf"(https://{SUBDOMAIN}|http://(localhost|127\.0\.0\.1))(:[1-9][0-9]{{0,4}})?"
    optional_name = text(f"({SUBDOMAIN})?", 253)
    entry = section(name=optional_name, key=text("[-._a-zA-Z0-9]+", 253))
    parent = dict.fromkeys(("group", "kind", "namespace", "name", "sectionName"), STRING)
    return server(
        enabled=BOOLEAN,
        url=text(f"({origin}/?)?", 255),
        desktopDomain=text(f"({SUBDOMAIN})?", 253 - len(f"{UUID(int=0)}.")),
        sessionNamespaces=namespaces(),
        branding=section(
            name=text(r".*\S.*", 60),
            logoConfigMap=section(
                name=optional_name, key=text(r"[-._a-zA-Z0-9]+\.(svg|png|jpe?g|SVG|PNG|JPE?G)", 253)
            ),
            supportUrl=text(r"((https?://|mailto:)\S+)?", 2000),
        ),
        namespaceDiscovery=one_of("RoleBindings", "Reviews"),
        signInSeconds=count(30 * 86400),
        pingSeconds=count(600),
        maxSessionsPerUser=count(),
        maxConnectionsPerUser=count(),
        oidc=section(
            issuerUrl=text(rf"({origin}(/[^\s?#]*)?)?", 255),
            clientId=WORD,
            clientSecret=entry,
            scopes=STRING,
            usernameClaim=WORD | {"minLength": 1},
            usernamePrefix=STRING,
            groupsClaim=WORD,
            groupsPrefix=STRING,
            caConfigMap=entry,
            postLogoutRedirect=BOOLEAN,
        ),
        service=section(type=one_of("ClusterIP", "NodePort", "LoadBalancer"), annotations=STRING_MAP),
        ingress=section(
            enabled=BOOLEAN, className=optional_name, annotations=STRING_MAP, tlsSecretName=optional_name
        ),
        httpRoute=section(
            enabled=BOOLEAN,
            parentRefs=list_of(closed(parent | {"port": count(65535)}) | {"required": ["name"]}),
            annotations=STRING_MAP,
            requestTimeout=text("([0-9]{1,5}(h|m|s|ms)){0,4}", 28),
        ),
        tunnelSubjects=list_of(kubernetes_type("RbacV1Subject")),
    )


def hibernation() -> Json:
    common = server()["properties"]
    names = ("logLevel", "logFormat", "resources", "priorityClassName", "nodeSelector", "tolerations")
    return section(
        enabled=BOOLEAN,
        namespace=text(LABEL, 63),
        store=text("(/[A-Za-z0-9_][A-Za-z0-9_.-]*)+", 1024),
        **{name: common[name] for name in names},
    )


def server(**more: Json) -> Json:
    """The values that the operator and the gateway have in common, and those in `more`."""
    quantities = {
        "type": "object",
        "propertyNames": {"pattern": "^(cpu|memory|ephemeral-storage|hugepages-.+|.+/.+)$"},
        "additionalProperties": text(r"[0-9]*\.?[0-9]+([KMGTPE]i|[mkMGTPE])?", 32)
        | {"type": ["string", "number"]},
    }
    count_or_share = {"type": ["integer", "string"], "minimum": 0, "pattern": "^[0-9]{1,3}%$"}
    return section(
        replicas={"type": "integer", "minimum": 0},
        logLevel=one_of("debug", "info", "warning", "error"),
        logFormat=one_of("json", "text"),
        resources=closed({"requests": quantities, "limits": quantities}),
        extraEnv=list_of(kubernetes_type("V1EnvVar")),
        podLabels=STRING_MAP,
        podAnnotations=STRING_MAP,
        podSecurityContext=kubernetes_type("V1PodSecurityContext"),
        securityContext=kubernetes_type("V1SecurityContext"),
        priorityClassName=text(f"({SUBDOMAIN})?", 253),
        nodeSelector=STRING_MAP,
        tolerations=list_of(kubernetes_type("V1Toleration")),
        affinity=kubernetes_type("V1Affinity"),
        topologySpreadConstraints=list_of(kubernetes_type("V1TopologySpreadConstraint")),
        podDisruptionBudget=section(enabled=BOOLEAN, maxUnavailable=count_or_share),
        **more,
    )


def image(**more: Json) -> Json:
    return section(
        # A colon may come before a registry's port, but not before a tag.
        repository=text(r"([^\s/@]+/)*[^\s/@:]+", 255),
        tag=text("([A-Za-z0-9_][A-Za-z0-9_.-]*)?", 128),
        digest=text("(sha256:[0-9a-f]{64})?", 71),
        **more,
    )


def template() -> Json:
    schema = from_crd(structural_schema(TemplateSpec))
    del schema["properties"]["image"]
    schema["required"].remove("image")
    return schema


def from_crd(node: Json) -> Json:
    """Convert a CRD's schema to JSON Schema. Its CEL rules are left to the API server."""
    kept = ("type", "enum", "pattern", "minimum", "maximum", "maxLength", "maxItems", "required")
    schema = {keyword: node[keyword] for keyword in kept if keyword in node}
    schema.setdefault("type", ["string", "integer" if "x-kubernetes-int-or-string" in node else "number"])
    if node.get("exclusiveMinimum"):
        schema["exclusiveMinimum"] = schema.pop("minimum")
    if "properties" in node:
        schema |= closed({name: from_crd(field) for name, field in node["properties"].items()})
    for keyword in ("items", "additionalProperties"):
        if keyword in node:
            schema[keyword] = from_crd(node[keyword])
    return schema


def kubernetes_type(type_name: str) -> Json:
    """The schema of a Kubernetes type, given its name in the Python client."""
    if plain := {"str": STRING, "int": {"type": "integer"}, "bool": BOOLEAN}.get(type_name):
        return plain
    if type_name == "Dict[str, str]":
        return STRING_MAP
    if items := re.fullmatch(r"List\[(.+)]", type_name):
        return list_of(kubernetes_type(items[1]))
    model = getattr(client, type_name)
    return closed(
        {model.attribute_map[name]: kubernetes_type(kind) for name, kind in model.openapi_types.items()}
    )


def section(**values: Json) -> Json:
    """An object in which every value is required, except lists and maps that may be empty.

    Helm removes a value that is set to null. That is a way to empty a list or a map, and a mistake anywhere
    else.
    """
    needed = [
        name
        for name, value in values.items()
        if value.get("type") not in ("array", "object") or value.get("required")
    ]
    return closed(values) | {"required": needed}


def closed(properties: Json) -> Json:
    return {"type": "object", "additionalProperties": False, "properties": properties}


def list_of(items: Json) -> Json:
    return {"type": "array", "items": items}


def namespaces() -> Json:
    return list_of(text(LABEL, 63)) | {"uniqueItems": True}


def count(most: int = 1_000_000) -> Json:
    return {"type": "integer", "minimum": 1, "maximum": most}


def one_of(*choices: str) -> Json:
    return {"enum": list(choices)}


def text(pattern: str, longest: int) -> Json:
    return {"type": "string", "pattern": f"^({pattern})$", "maxLength": longest}
