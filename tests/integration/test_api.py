"""What `kubectl apply` accepts and refuses, and what kubectl shows."""

import json

import pytest
import yaml

from vdi_testkit.kubectl import KubectlError
from vdi_testkit.vdi.install import CHECKOUT, CRDS

pytestmark = [pytest.mark.api_only, pytest.mark.usefixtures("installed")]

REQUIRED = {
    "VDISession": {"user": "alice@example.com", "template": "absent"},
    "VDITemplate": {"image": "any"},
}


def manifest(kind, spec, name="alice"):
    """`spec` is YAML, as a person would type it."""
    spec = REQUIRED[kind] | yaml.safe_load(f"{{{spec}}}")
    return json.dumps(
        {"apiVersion": "vdi-operator.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec}
    )


def validation_error(kubectl, text):
    with pytest.raises(KubectlError) as refused:
        kubectl("apply", "--server-side", "-f", "-", stdin=text)
    return refused.value.stderr


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        ("user: ''", "spec.user"),
        ("user: ' alice'", "spec.user"),
        ("user: 'alice '", "spec.user"),
        ('user: "alice\\u00a0"', "spec.user"),
        ('user: "ali\\nce"', "spec.user"),
        pytest.param(f"user: {'a' * 255}", "spec.user", id="user of 255 characters"),
        ("template: Not A Name", "spec.template"),
        ("state: running", "spec.state"),
        ("resources: {memory: 4GB}", "spec.resources.memory"),
        ("resources: {memory: 512m}", "spec.resources.memory"),
        ("resources: {cpu: -1}", "spec.resources.cpu"),
        ("resources: {cpu: '-1'}", "spec.resources.cpu"),
        ("resources: {cpu: 0}", "spec.resources.cpu"),
        ("resources: {cpu: true}", "spec.resources.cpu"),
        ("resources: {cpu: [2]}", "spec.resources.cpu"),
        ("resources: {gpu: -1}", "spec.resources.gpu"),
        ("persistence: {size: 10}", "spec.persistence.size"),
        ("persistence: {reclaimPolicy: Recycle}", "spec.persistence.reclaimPolicy"),
        ("timezone: Europe/Berlin", "spec.timezone"),
    ],
)
def test_a_bad_session_is_refused_with_the_field_named(kubectl, kube, spec, field):
    assert field in validation_error(kubectl, manifest("VDISession", spec))
    assert kube.list("VDISession") == []


def test_a_session_name_that_would_not_fit_a_label_is_refused(kubectl):
    assert "63" in validation_error(kubectl, manifest("VDISession", "", name="a" * 64))


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        ("image: ''", "spec.image"),
        ("display: {port: 70000}", "spec.display.port"),
        ("display: {protocol: HTTP, auth: {type: Basic}}", "spec.display.auth.username"),
        ("resources: {default: {memory: 4GB}}", "spec.resources.default.memory"),
        ("persistence: {mountPath: home}", "spec.persistence.mountPath"),
        ("lifecycle: {startTimeout: 8 hours}", "spec.lifecycle.startTimeout"),
        ("env: [{name: VNC_PW, value: shared}]", "spec.env"),
    ],
)
def test_a_bad_template_is_refused_with_the_field_named(kubectl, kube, namespace, spec, field):
    assert field in validation_error(kubectl, manifest("VDITemplate", spec, name=namespace))
    assert kube.find("VDITemplate", namespace) is None


@pytest.mark.parametrize(
    ("edit", "field"),
    [
        ({"user": "bob@example.com"}, "spec.user"),
        ({"persistence": {"size": "4Gi"}}, "spec.persistence.size"),
        ({"persistence": {"size": "5G"}}, "spec.persistence.size"),
        ({"persistence": {"size": None}}, "spec.persistence.size"),
        ({"persistence": None}, "spec.persistence.size"),
        ({"persistence": {"enabled": False}}, "spec.persistence.enabled"),
        ({"persistence": {"reclaimPolicy": "Delete"}}, "spec.persistence.reclaimPolicy"),
    ],
    ids=str,
)
def test_a_refused_edit_names_the_field_and_changes_nothing(desktops, kubectl, edit, field):
    session = desktops.running(persistence={"size": "5Gi"})
    before = session.read(), session.children()

    with pytest.raises(KubectlError, match=field):
        kubectl("patch", "vdi", session.name, "--type=merge", "-p", json.dumps({"spec": edit}))

    assert (session.read(), session.children()) == before


def test_a_new_session_gets_its_defaults_and_does_not_look_healthy(kube):
    session = kube.create("VDISession", "alice", dry_run=True, spec=REQUIRED["VDISession"])

    assert session["spec"]["state"] == "Running"
    assert session["spec"]["persistence"] == {"enabled": True, "reclaimPolicy": "Retain"}
    assert session["status"] == {"observedGeneration": -1}


def fields(schema, path):
    yield path, schema
    for name, child in schema.get("properties", {}).items():
        yield from fields(child, f"{path}.{name}")
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            yield from fields(schema[key], f"{path}[]")


@pytest.mark.parametrize("crd", CRDS)
def test_every_field_is_described_and_every_list_and_string_has_a_maximum(cluster_kube, crd):
    schema = cluster_kube.get("CustomResourceDefinition", crd)["spec"]["versions"][0]["schema"]
    spec = dict(fields(schema["openAPIV3Schema"]["properties"]["spec"], "spec"))
    bounds = {"string": {"maxLength", "enum"}, "array": {"maxItems"}}

    assert {"spec.template", "spec.image", "spec.user"} & spec.keys()
    assert [path for path, field in spec.items() if "description" not in field and path[-2:] != "[]"] == []
    assert [
        path
        for path, field in spec.items()
        if field.get("type") in bounds and not bounds[field["type"]] & set(field)
    ] == []


def test_the_samples_apply_and_run(operator, kubectl, kube):
    samples = CHECKOUT / "config/samples"
    kubectl("apply", "-f", samples)
    try:
        kubectl("wait", "--for=condition=Ready", "vdi", "--all", "--timeout=30s")
        assert [session["status"]["phase"] for session in kube.list("VDISession")] == ["Running"]
    finally:
        kubectl("delete", "-f", samples)


def test_kubectl_lists_a_session_by_short_name_and_category_with_its_state(desktops, kubectl, kube):
    desktops.running()
    (category,) = kube.get("CustomResourceDefinition", CRDS[0])["spec"]["names"]["categories"]

    header, row = kubectl("get", "vdi").splitlines()

    columns = dict(zip(header.split(), row.split(), strict=False))
    assert columns["USER"] == "alice@example.com"
    assert columns["TEMPLATE"] == desktops.default_template.name
    assert columns["PHASE"] == "Running"
    assert "vdisession.vdi-operator.dev/alice" in kubectl("get", category, "-o", "name")
