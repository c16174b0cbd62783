"""What the chart renders and refuses, with no cluster."""

import json
import os
import shlex
import subprocess
import sys

import pytest
import yaml

from vdi_testkit.helm import HelmError, run_helm
from vdi_testkit.install import CHART, CHECKOUT

MONITORING = [
    f"--set=monitoring.{part}.enabled=true" for part in ("serviceMonitor", "prometheusRule", "dashboard")
]


@pytest.fixture
def template(tmp_path):
    def run(*flags, values=None, major=4, release="vdi-operator"):
        flags = ["--namespace=vdi-system", "--kube-version=1.30.0", "--values=-", *flags]
        stdin = yaml.safe_dump(values or {})
        return run_helm("template", release, CHART, *flags, home=tmp_path, major=major, stdin=stdin)

    return run


def objects(text, kind=None):
    documents = yaml.load_all(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    return [found for found in documents if found and kind in (None, found["kind"])]


def operator_pod(text):
    (deployment,) = objects(text, "Deployment")
    return deployment["spec"]["template"]


def test_the_generated_files_are_fresh():
    done = subprocess.run([sys.executable, CHECKOUT / "scripts/generate.py", "--check"], capture_output=True)
    assert done.returncode == 0, done.stderr


def test_the_chart_renders_the_same_every_time_and_with_helm_3_and_4(template):
    first = template(*MONITORING)
    assert template(*MONITORING) == first
    assert objects(template(*MONITORING, major=3)) == objects(first)


@pytest.mark.parametrize("major", [3, 4])
def test_helm_s_linter_is_content(tmp_path, major):
    flags = ["--strict", "--kube-version=1.30.0", *MONITORING]
    assert "0 chart(s) failed" in run_helm("lint", CHART, *flags, home=tmp_path, major=major)


@pytest.mark.parametrize(
    ("setting", "named"),
    [
        ("watchNamespace={a}", "watchNamespace"),
        ("watchNamespaces=a", "watchNamespaces"),
        ("watchNamespaces={a,a}", "watchNamespaces"),
        ("watchNamespaces={Team A}", "watchNamespaces"),
        ("image.repository=registry.example.com/vdi-operator:1", "image/repository"),
        ("image.repository=null", "repository"),
        ("operator.replicas=two", "operator/replicas"),
        ("operator.replicas=-1", "operator/replicas"),
        ("operator.resources.limits.memory=1GB", "limits/memory"),
        ("operator.resources.limits.memroy=1Gi", "memroy"),
        ("operator.tolerations[0].efect=NoSchedule", "efect"),
        ("admissionPolicy.enabled=no", "admissionPolicy/enabled"),
        ("admissionPolicy.enabled=null", "enabled"),
        ("defaultTemplate.spec.persistence.maxsize=1Gi", "maxsize"),
        ("defaultTemplate.spec.display.protocol=RDP", "display/protocol"),
        ("defaultTemplate.spec.image=other", "image"),
    ],
)
def test_a_misspelt_or_ill_typed_value_is_refused_by_name(template, setting, named):
    with pytest.raises(HelmError) as refusal:
        template(f"--set={setting}")
    assert "schema" in refusal.value.stderr
    assert named in refusal.value.stderr


def test_a_parent_chart_may_hand_down_its_globals_and_its_condition(template):
    assert template(values={"global": {"team": "it"}, "enabled": True}) == template()


def test_an_old_kubernetes_is_refused(template):
    with pytest.raises(HelmError, match=r">=1\.30"):
        template("--kube-version=1.29.9")


def test_the_pod_takes_the_usual_settings(template):
    placement = {
        "priorityClassName": "platform",
        "nodeSelector": {"kubernetes.io/os": "linux", "pool": "system"},
        "tolerations": [{"key": "system", "operator": "Exists"}],
        "affinity": {
            "podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "a"}]}
        },
        "topologySpreadConstraints": [
            {"topologyKey": "z", "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
        ],
    }
    digest, env = "sha256:" + "0" * 64, [{"name": "TZ", "value": "UTC"}]
    values = {
        "image": {"repository": "registry.example.com:5000/operator", "digest": digest},
        "imagePullSecrets": [{"name": "registry"}],
        "operator": placement | {"resources": {"limits": {"cpu": 1}}, "extraEnv": env},
    }

    pod = operator_pod(template(values=values))["spec"]

    assert {field: pod[field] for field in placement} == placement
    assert pod["imagePullSecrets"] == [{"name": "registry"}]
    (container,) = pod["containers"]
    assert container["image"] == f"registry.example.com:5000/operator@{digest}"
    assert container["resources"]["limits"]["cpu"] == 1
    assert container["env"] == env
    assert container["securityContext"]["readOnlyRootFilesystem"]


def test_extra_labels_reach_every_object_and_break_no_selector(template):
    clash = {"app.kubernetes.io/name": "other", "app.kubernetes.io/component": "other"}
    values = {"commonLabels": clash | {"team": "it"}, "operator": {"podLabels": clash}}

    text = template(*MONITORING, values=values)

    assert {found["metadata"]["labels"]["team"] for found in objects(text)} == {"it"}
    (service,) = objects(text, "Service")
    assert service["spec"]["selector"].items() <= operator_pod(text)["metadata"]["labels"].items()


def test_names_and_text_that_look_like_other_yaml_stay_text(template):
    words = 'Büro: "{{ .Release.Name }}" # 1\nsecond line'
    values = {
        "watchNamespaces": ["123", "no"],
        "defaultTemplate": {"name": "1", "spec": {"description": words}},
    }

    text = template("--namespace=2024", values=values)

    assert {role["metadata"]["namespace"] for role in objects(text, "Role")} == {"123", "no", "2024"}
    (desktop,) = objects(text, "VDITemplate")
    assert (desktop["metadata"]["name"], desktop["spec"]["description"]) == ("1", words)


def test_two_releases_share_no_object_once_the_second_leaves_out_the_crds_and_the_template(template):
    def identities(text):
        return {(found["kind"], found["metadata"]["name"]) for found in objects(text)}

    second = template("--set=crds.enabled=false,defaultTemplate.enabled=false", release="lab")

    assert identities(second)
    assert not identities(second) & identities(template())


def test_the_default_template_is_a_hook_only_while_its_api_is_absent(template):
    (first,) = objects(template(), "VDITemplate")
    (later,) = objects(template("--api-versions=vdi-operator.dev/v1alpha1/VDITemplate"), "VDITemplate")

    assert "helm.sh/hook" in first["metadata"]["annotations"]
    assert "helm.sh/hook" not in later["metadata"]["annotations"]
    assert first["spec"] == later["spec"]


@pytest.mark.parametrize(("listed", "granted"), [(["*"], [None]), (["a", "b"], [["a", "b"]]), ([], [])])
def test_the_self_service_role_may_use_the_listed_templates(template, listed, granted):
    roles = objects(template(values={"rbac": {"userTemplates": listed}}), "ClusterRole")

    (role,) = (role for role in roles if role["metadata"]["name"] == "vdi-operator-user")
    assert [rule.get("resourceNames") for rule in role["rules"] if "use" in rule["verbs"]] == granted


def test_what_is_turned_off_is_left_out(template):
    off = "admissionPolicy.enabled=false,operator.podDisruptionBudget.enabled=false,rbac.aggregate=false"

    text = template(f"--set={off}", values={"rbac": {"templateReaders": []}})

    for words in (
        "AdmissionPolicy",
        "DisruptionBudget",
        "aggregate-to",
        "system:authenticated",
        "coreos.com",
    ):
        assert words not in text


def test_the_alerts_and_the_dashboard_are_embedded_and_the_leader_is_this_release_s(template):
    text = template(*MONITORING)

    (rule,), (dashboard,) = objects(text, "PrometheusRule"), objects(text, "ConfigMap")
    alerts = (CHART / "files/alerts.yaml").read_text()
    assert "absent(vdi_leader " in alerts
    assert rule["spec"] == yaml.safe_load(alerts.replace("vdi_leader", 'vdi_leader{namespace="vdi-system"}'))
    assert json.loads(dashboard["data"]["vdi-operator.json"]) == json.loads(
        (CHART / "files/dashboard.json").read_text()
    )
    (monitor,), (service,) = objects(text, "ServiceMonitor"), objects(text, "Service")
    assert monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert monitor["spec"]["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]


def push_images(*arguments, tool="echo"):
    """`echo` stands in for the container tool, so its commands appear on stderr."""
    command = [CHECKOUT / "scripts/push-images.sh", *arguments]
    return subprocess.run(command, env=os.environ | {"CONTAINER_TOOL": tool}, capture_output=True, text=True)


def test_the_command_that_push_images_prints_installs_the_images_that_it_pushed(template):
    done = push_images("registry.example.com:5000/team/", "2024")

    pushed = [line.split()[1] for line in done.stderr.splitlines() if line.startswith("push ")]
    words = shlex.split(done.stdout.replace("\\\n", ""))
    text = template(*words[words.index("--set-string") :])
    images = [
        operator_pod(text)["spec"]["containers"][0]["image"],
        objects(text, "VDITemplate")[0]["spec"]["image"],
    ]
    assert (
        images
        == pushed
        == [f"registry.example.com:5000/team/vdi-{name}:2024" for name in ("operator", "desktop")]
    )


@pytest.mark.parametrize(
    ("arguments", "tool", "cause"),
    [
        ([], "echo", "Usage"),
        (["https://registry.example.com"], "echo", "no scheme"),
        (["registry.example.com", "1 2"], "echo", "not a tag"),
        (["registry.example.com"], "absent-tool", "Cannot find absent-tool"),
        (["registry.example.com"], "false", ""),
    ],
)
def test_push_images_prints_no_command_when_it_fails(arguments, tool, cause):
    done = push_images(*arguments, tool=tool)

    assert done.returncode
    assert not done.stdout
    assert cause in done.stderr
