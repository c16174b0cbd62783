"""What the chart renders and refuses, with no cluster."""

import json
import os
import shlex
import subprocess
import sys

import pytest
import yaml

from vdi_operator.api.names import GATEWAY_LABELS
from vdi_operator.cli.main import main
from vdi_testkit.helm import HelmError, run_helm
from vdi_testkit.vdi.install import CHART, CHECKOUT

MONITORING = [
    f"--set=monitoring.{part}.enabled=true" for part in ("serviceMonitor", "prometheusRule", "dashboard")
]
PUBLIC = "--set=gateway.url=https://vdi.example.com:8443/,gateway.desktopDomain=desktops.example.com"
INGRESS = "--set=gateway.ingress.enabled=true"
ROUTE = "--set=gateway.httpRoute.enabled=true,gateway.httpRoute.parentRefs[0].name=public"
OIDC = "--set=gateway.oidc.issuerUrl=https://id.example.com/realm,gateway.oidc.clientId=vdi"
EVERYTHING = [*MONITORING, PUBLIC, INGRESS, ROUTE, OIDC]
COMPONENTS = ["operator", "gateway"]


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


def part(text, kind, component):
    label = "app.kubernetes.io/component"
    (found,) = (found for found in objects(text, kind) if found["metadata"]["labels"][label] == component)
    return found


def pod_of(text, component):
    return part(text, "Deployment", component)["spec"]["template"]


def parsed_flags(text, component):
    """What the command makes of its container's arguments."""
    command, *arguments = pod_of(text, component)["spec"]["containers"][0]["args"]
    return main.get_command(None, command).make_context(command, arguments).params


def test_the_generated_files_are_fresh():
    done = subprocess.run([sys.executable, CHECKOUT / "scripts/generate.py", "--check"], capture_output=True)
    assert done.returncode == 0, done.stderr


def test_the_chart_renders_the_same_every_time_and_with_helm_3_and_4(template):
    first = template(*EVERYTHING)
    assert template(*EVERYTHING) == first
    assert objects(template(*EVERYTHING, major=3)) == objects(first)


@pytest.mark.parametrize("major", [3, 4])
def test_helm_s_linter_is_content(tmp_path, major):
    flags = ["--strict", "--kube-version=1.30.0", *EVERYTHING]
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
        ("operator.maxRunningPerUser=-1", "operator/maxRunningPerUser"),
        ("operator.maxRunningPerUser=two", "operator/maxRunningPerUser"),
        ("operator.resources.limits.memory=1GB", "limits/memory"),
        ("operator.resources.limits.memroy=1Gi", "memroy"),
        ("operator.tolerations[0].efect=NoSchedule", "efect"),
        ("gateway.url=vdi.example.com", "gateway/url"),
        ("gateway.url=http://vdi.example.com", "gateway/url"),
        ("gateway.url=https://example.com/vdi", "gateway/url"),
        ("gateway.desktopDomain=*.example.com", "gateway/desktopDomain"),
        ("gateway.signInSeconds=0", "gateway/signInSeconds"),
        ("gateway.branding.supportUrl=javascript:alert(1)", "branding/supportUrl"),
        ("gateway.branding.logoConfigMap.key=logo.pdf", "logoConfigMap/key"),
        ("gateway.oidc.clientSecret=hunter2", "oidc/clientSecret"),
        ("gateway.oidc.clientID=vdi", "clientID"),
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


def test_a_map_or_a_list_that_is_left_blank_counts_as_empty(template):
    blank = {
        "commonLabels": None,
        "watchNamespaces": None,
        "operator": {"podLabels": None},
        "gateway": dict.fromkeys(("podLabels", "sessionNamespaces", "tunnelSubjects", "extraEnv")),
        "monitoring": {"serviceMonitor": {"labels": None}},
    }

    assert template(*EVERYTHING, values=blank) == template(*EVERYTHING)


def test_an_old_kubernetes_is_refused(template):
    with pytest.raises(HelmError, match=r">=1\.30"):
        template("--kube-version=1.29.9")


@pytest.mark.parametrize("component", COMPONENTS)
def test_the_pod_takes_the_usual_settings(template, component):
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
        component: placement | {"resources": {"limits": {"cpu": 1}}, "extraEnv": env},
    }

    pod = pod_of(template(values=values), component)["spec"]

    assert {field: pod[field] for field in placement} == placement
    assert pod["imagePullSecrets"] == [{"name": "registry"}]
    (container,) = pod["containers"]
    assert container["image"] == f"registry.example.com:5000/operator@{digest}"
    assert container["resources"]["limits"]["cpu"] == 1
    assert container["env"] == env
    assert container["securityContext"]["readOnlyRootFilesystem"]


def test_extra_labels_reach_every_object_and_break_no_selector(template):
    clash = {"app.kubernetes.io/name": "other", "app.kubernetes.io/component": "other"}
    values = {
        "commonLabels": clash | {"team": "it"},
    }
    values |= {component: {"podLabels": clash} for component in COMPONENTS}

    text = template(*EVERYTHING, values=values)

    assert {found["metadata"]["labels"]["team"] for found in objects(text)} == {"it"}
    labels = {component: pod_of(text, component)["metadata"]["labels"].items() for component in COMPONENTS}

    def selected(selector):
        return [component for component in COMPONENTS if selector.items() <= labels[component]]

    for component in COMPONENTS:
        assert selected(part(text, "Service", component)["spec"]["selector"]) == [component]
        budget = part(text, "PodDisruptionBudget", component)
        assert selected(budget["spec"]["selector"]["matchLabels"]) == [component]
    assert selected(GATEWAY_LABELS) == ["gateway"], "A desktop's NetworkPolicy admits these labels."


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
        return {
            (found["kind"], *map(found["metadata"].get, ("namespace", "name"))) for found in objects(text)
        }

    second = template(
        "--namespace=lab", "--set=crds.enabled=false,defaultTemplate.enabled=false", release="lab"
    )

    assert identities(second)
    assert not identities(second) & identities(template())


def test_the_default_template_is_a_hook_only_while_its_api_is_absent(template):
    (first,) = objects(template(), "VDITemplate")
    (later,) = objects(template("--api-versions=vdi-operator.dev/v1alpha1/VDITemplate"), "VDITemplate")

    assert "helm.sh/hook" in first["metadata"]["annotations"]
    assert "helm.sh/hook" not in later["metadata"]["annotations"]
    assert first["spec"] == later["spec"]


@pytest.mark.parametrize(
    ("spec", "agent"),
    [
        ({}, {"enabled": True}),
        ({"clipboard": "Both"}, {"enabled": True}),
        ({"clipboard": "None"}, None),
        ({"clipboard": "ToDesktop"}, None),
        ({"display": {"port": 5902}}, None),
        ({"agent": {"enabled": False}}, {"enabled": False}),
        ({"clipboard": "None", "agent": {"enabled": True}}, {"enabled": True}),
    ],
)
def test_an_upgrade_opens_no_channel_on_a_default_template_that_restricts_the_clipboard(
    template, spec, agent
):
    (rendered,) = objects(template(values={"defaultTemplate": {"spec": spec}}), "VDITemplate")
    assert rendered["spec"].get("agent") == agent


@pytest.mark.parametrize(("spec", "tunnels"), [({}, False), ({"tunnels": True}, True)])
def test_an_upgrade_opens_no_tunnel_past_egress_rules(template, spec, tunnels):
    values = {"defaultTemplate": {"spec": {"network": {"egress": []}} | spec}}
    (rendered,) = objects(template(values=values), "VDITemplate")
    assert rendered["spec"]["tunnels"] is tunnels


@pytest.mark.parametrize(("listed", "granted"), [(["*"], [None]), (["a", "b"], [["a", "b"]]), ([], [])])
def test_the_self_service_role_may_use_the_listed_templates(template, listed, granted):
    roles = objects(template(values={"rbac": {"userTemplates": listed}}), "ClusterRole")

    (role,) = (role for role in roles if role["metadata"]["name"] == "vdi-operator-user")
    assert [rule.get("resourceNames") for rule in role["rules"] if "use" in rule["verbs"]] == granted


def test_what_is_turned_off_is_left_out(template):
    off = "admissionPolicy.enabled=false,operator.podDisruptionBudget.enabled=false,rbac.aggregate=false"

    text = template(f"--set={off},gateway.enabled=false", INGRESS, values={"rbac": {"templateReaders": []}})

    for words in (
        "vdi-operator-gateway",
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
    (monitor,), service = objects(text, "ServiceMonitor"), part(text, "Service", "operator")
    assert monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert monitor["spec"]["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]
    assert monitor["spec"]["endpoints"][0]["honorLabels"]


@pytest.mark.parametrize(("value", "cap"), [(0, None), (2, 2), (1_000_000, 1_000_000)])
def test_the_cap_on_running_desktops_reaches_the_operator(template, value, cap):
    text = template(values={"operator": {"maxRunningPerUser": value}})

    assert parsed_flags(text, "operator")["max_running_per_user"] == cap


def test_the_gateway_s_defaults_are_those_of_its_command(template):
    flags = parsed_flags(template(PUBLIC, OIDC), "gateway")

    defaults = main.get_command(None, "gateway").make_context("gateway", []).params
    assert {name for name in flags if flags[name] != defaults[name]} == {
        *("listen", "health_listen", "log_format"),
        *("url", "desktop_domain", "oidc_issuer_url", "oidc_client_id"),
    }


def test_the_gateway_s_values_reach_its_command_and_its_secret_stays_out_of_the_arguments(template):
    oidc = {"usernamePrefix": "-", "groupsClaim": "https://example.com/groups", "groupsPrefix": "id: #"}
    gateway = {"signInSeconds": 2592000, "sessionNamespaces": ["b", "1"], "extraEnv": [{"name": "TZ"}]}
    values = {"gateway": gateway | {"oidc": oidc | {"clientSecret": {"name": "123"}}}}

    text = template(PUBLIC, OIDC, values=values)

    flags = parsed_flags(text, "gateway")
    assert flags["url"] == parsed_flags(text, "operator")["gateway_url"] == "https://vdi.example.com:8443"
    assert (flags["sign_in_seconds"], flags["session_namespace"]) == (2592000, ("b", "1"))
    assert [flags[f"oidc_{name}"] for name in ("username_prefix", "groups_claim", "groups_prefix")] == list(
        oidc.values()
    )
    secret = {"secretKeyRef": {"name": "123", "key": "client-secret"}}
    assert pod_of(text, "gateway")["spec"]["containers"][0]["env"] == [
        {"name": "VDI_OIDC_CLIENT_SECRET", "valueFrom": secret},
        {"name": "TZ"},
    ]


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        ([INGRESS], "Set gateway.url"),
        ([ROUTE], "Set gateway.url"),
        ([OIDC], "Set gateway.url"),
        (["--set=gateway.desktopDomain=example.com"], "Set gateway.url"),
        ([INGRESS, "--set=gateway.url=http://localhost"], "needs an https address"),
        ([INGRESS, "--set=gateway.url=https://192.0.2.1"], "not an IP address"),
        ([PUBLIC, "--set=gateway.httpRoute.enabled=true"], "needs gateway.httpRoute.parentRefs"),
        ([PUBLIC, OIDC, "--set=gateway.oidc.clientId="], "needs gateway.oidc.clientId"),
        ([PUBLIC, OIDC, "--set=gateway.oidc.issuerUrl="], "Set gateway.oidc.issuerUrl"),
        ([PUBLIC, OIDC, "--set=gateway.oidc.scopes=email"], "must include openid"),
        (["--set=watchNamespaces={a},gateway.sessionNamespaces={b}"], "Add it to watchNamespaces"),
    ],
)
def test_gateway_values_that_cannot_work_together_are_refused_with_advice(template, flags, advice):
    with pytest.raises(HelmError) as refusal:
        template(*flags)
    assert advice in refusal.value.stderr


def test_both_kinds_of_route_lead_the_portal_s_host_and_every_desktop_s_to_the_gateway(template):
    text = template(PUBLIC, INGRESS, ROUTE, "--set=gateway.ingress.tlsSecretName=tls")

    ingress, route = (part(text, kind, "gateway")["spec"] for kind in ("Ingress", "HTTPRoute"))
    service = part(text, "Service", "gateway")
    name, (port,) = service["metadata"]["name"], service["spec"]["ports"]
    hosts = ["vdi.example.com", "*.desktops.example.com"]
    assert route["hostnames"] == [rule["host"] for rule in ingress["rules"]] == hosts
    assert ingress["tls"] == [{"hosts": hosts, "secretName": "tls"}]
    for rule in ingress["rules"]:
        assert rule["http"]["paths"][0]["backend"]["service"] == {
            "name": name,
            "port": {"name": port["name"]},
        }
    (backend,) = route["rules"][0]["backendRefs"]
    assert (backend["name"], backend["port"], port["appProtocol"]) == (name, port["port"], "kubernetes.io/ws")


def test_the_longest_release_name_gives_valid_service_names(template):
    names = {found["metadata"]["name"] for found in objects(template(release="a" * 53), "Service")}

    assert len(names) == 2
    assert max(map(len, names)) <= 63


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
        pod_of(text, "operator")["spec"]["containers"][0]["image"],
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
