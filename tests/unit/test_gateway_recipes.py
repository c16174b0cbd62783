"""The values in the pages on identity providers, load balancers and branding, rendered through the chart."""

import json
import re

import pytest
import yaml

from vdi_operator.cli.commands.gateway import gateway
from vdi_testkit.helm import run_helm
from vdi_testkit.vdi.install import CHART, CHECKOUT

ADDRESS = "--set=gateway.url=https://vdi.example.com,gateway.desktopDomain=example-desktops.net"


def examples(page, heading):
    section = (CHECKOUT / "docs" / page).read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return [yaml.safe_load(block) for block in re.findall(r"```yaml\n(.*?)```", section, re.DOTALL)]


@pytest.fixture
def render(tmp_path):
    """Returns the gateway's objects by their kind."""

    def objects(values):
        flags = ["--namespace=vdi-system", "--kube-version=1.30.0", "--values=-", ADDRESS]
        flags += [f"--show-only=templates/gateway-{name}.yaml" for name in ("deployment", "service")]
        flags += ["--show-only=templates/gateway-routes.yaml"] if "ingress" in values["gateway"] else []
        text = run_helm("template", "vdi", CHART, *flags, home=tmp_path, stdin=json.dumps(values))
        return {found["kind"]: found for found in yaml.safe_load_all(text)}

    return objects


def container_of(objects):
    return objects["Deployment"]["spec"]["template"]["spec"]["containers"][0]


@pytest.mark.parametrize("provider", ["Keycloak", "Dex", "Microsoft Entra ID", "Google", "Authentik"])
def test_a_providers_values_reach_the_gateway_unchanged(render, provider):
    [values] = examples("identity-providers.md", provider)

    flags = gateway.make_context("gateway", container_of(render(values))["args"][1:]).params

    for name, value in values["gateway"]["oidc"].items():
        if name != "clientSecret":
            assert flags["oidc_" + re.sub("([A-Z])", r"_\1", name).lower()] == value


@pytest.mark.parametrize("balancer", ["AWS Application Load Balancer", "ingress-nginx", "Traefik"])
def test_a_load_balancers_values_give_an_ingress_for_both_hosts(render, balancer):
    [values] = examples("load-balancers.md", balancer)
    wanted = values["gateway"]["ingress"]

    ingress = render(values)["Ingress"]

    assert ingress["metadata"]["annotations"] == wanted["annotations"]
    assert ingress["spec"]["ingressClassName"] == wanted["className"]
    assert [rule["host"] for rule in ingress["spec"]["rules"]] == [
        "vdi.example.com",
        "*.example-desktops.net",
    ]


def test_gke_finds_its_backend_config_and_a_health_check_on_the_serving_port(render):
    config, values = examples("load-balancers.md", "GKE")

    objects = render(values)

    service, container = objects["Service"], container_of(objects)
    named = json.loads(service["metadata"]["annotations"]["cloud.google.com/backend-config"])
    assert named == {"default": config["metadata"]["name"]}
    assert "ingressClassName" not in objects["Ingress"]["spec"]
    check, serving = config["spec"]["healthCheck"], service["spec"]["ports"][0]["targetPort"]
    assert container["readinessProbe"]["httpGet"] == {"path": check["requestPath"], "port": serving}
    assert {"name": serving, "containerPort": check["port"]} in container["ports"]


def test_the_branding_example_mounts_its_logo_beside_a_providers_ca(render):
    [values] = examples("branding.md", "A name, a logo and a support link")
    values["gateway"]["branding"]["name"] += " $(HOME)"
    oidc = {"issuerUrl": "https://id.example.com", "clientId": "vdi", "caConfigMap": {"name": "ca"}}
    objects = render({"gateway": values["gateway"] | {"oidc": oidc | {"postLogoutRedirect": True}}})

    container = container_of(objects)
    assert set(container["args"]) >= {
        "--name=Physics Desktops $$(HOME)",
        "--logo=/etc/vdi/logo/logo.svg",
        "--support-url=https://help.example.com/desktops",
        "--oidc-post-logout-redirect",
    }
    volumes = objects["Deployment"]["spec"]["template"]["spec"]["volumes"]
    config_maps = {volume["name"]: volume.get("configMap", {}).get("name") for volume in volumes}
    assert {mount["mountPath"]: config_maps[mount["name"]] for mount in container["volumeMounts"]} == {
        "/tmp": None,
        "/etc/vdi/logo": "vdi-logo",
        "/etc/vdi/oidc": "ca",
    }


def test_the_values_of_a_release_without_branding_still_render(render):
    oidc = {"issuerUrl": "https://id.example.com", "clientId": "vdi", "postLogoutRedirect": None}

    arguments = container_of(render({"gateway": {"branding": None, "oidc": oidc}}))["args"][1:]

    flags = gateway.make_context("gateway", arguments).params
    assert (flags["name"], flags["logo"], flags["oidc_post_logout_redirect"]) == ("Desktops", None, False)
