"""Installing, upgrading and removing the product, on a cluster that starts without it."""

import re
import shutil

import pytest
import yaml

from vdi_testkit.binaries import DEFAULT_KUBERNETES_VERSION
from vdi_testkit.clients.visitor import Visitor
from vdi_testkit.clusters.envtest import EnvtestCluster
from vdi_testkit.clusters.local import free_ports
from vdi_testkit.fakes.kubelet import StandInKubelet
from vdi_testkit.helm import Helm
from vdi_testkit.kube import Kube, uid
from vdi_testkit.kubectl import Kubectl
from vdi_testkit.namespaces import RESTRICTED, Namespaces
from vdi_testkit.operators import OperatorProcess, write_kubeconfig
from vdi_testkit.vdi.gateway import NAME as GATEWAY
from vdi_testkit.vdi.install import CHART, CHECKOUT, CRDS, NAMESPACE, RELEASE, SERVICE_ACCOUNT, VDI
from vdi_testkit.vdi.sessions import Desktops
from vdi_testkit.waiting import eventually

pytestmark = [pytest.mark.own_cluster, pytest.mark.api_only, pytest.mark.slow]

ALICE = {"user": "alice@example.com", "template": "xfce"}
CRD = "CustomResourceDefinition"
# The default template must wait for its CRD, and no Pod would ever be ready here.
WAIT = ("--wait", "--set=operator.replicas=0,gateway.replicas=0")


@pytest.fixture(scope="module")
def own_cluster(pytestconfig):
    with EnvtestCluster(pytestconfig.getoption("kubernetes_version") or DEFAULT_KUBERNETES_VERSION) as booted:
        Kube(booted.kubeconfig).create("Namespace", NAMESPACE, metadata={"labels": RESTRICTED})
        yield booted


@pytest.fixture
def api(own_cluster):
    """The administrator's client. Afterwards the cluster has neither the release nor the CRDs."""
    kube = Kube(own_cluster.kubeconfig).within(NAMESPACE)
    yield kube
    Helm(own_cluster, NAMESPACE)("uninstall", RELEASE, "--ignore-not-found")
    for name in CRDS:
        if kube.find(CRD, name):
            kube.delete(CRD, name)
    eventually(lambda: not any(kube.find(CRD, name) for name in CRDS), what="the CRDs to go")


@pytest.fixture
def next_chart(tmp_path):
    """The chart of a later release, in which sessions have one more short name."""
    chart = shutil.copytree(CHART, tmp_path / "chart")
    path = chart / "files/crds/vdisessions.yaml"
    definition = yaml.safe_load(path.read_text())
    definition["spec"]["names"]["shortNames"].append("desk")
    path.write_text(yaml.safe_dump(definition))
    return chart


def short_names(api):
    return api.get(CRD, CRDS[0])["spec"]["names"]["shortNames"]


def default_image(api):
    return api.get("VDITemplate", "xfce")["spec"]["image"]


@pytest.mark.parametrize("major", [3, 4])
def test_helm_upgrades_the_crds_and_the_template_and_a_reinstall_finds_all_that_was_there(
    own_cluster, api, next_chart, major
):
    helm = Helm(own_cluster, NAMESPACE, major)
    helm("install", RELEASE, CHART, *WAIT)
    assert default_image(api) == "localhost/vdi-desktop:0.1.0"
    template, session = api.get("VDITemplate", "xfce"), api.create("VDISession", "alice", spec=ALICE)
    pool = api.create("VDIPool", "warm", spec={"template": "xfce"})

    helm("upgrade", RELEASE, next_chart)
    assert short_names(api) == ["vdi", "desk"]

    helm("upgrade", RELEASE, next_chart, "--set=defaultTemplate.image.tag=second")
    assert default_image(api) == "localhost/vdi-desktop:second"

    helm("uninstall", RELEASE)
    assert not api.find("Deployment", RELEASE)
    assert uid(api.get("VDITemplate", "xfce")) == uid(template)

    helm("install", RELEASE, CHART, "--set=defaultTemplate.image.tag=third")
    assert default_image(api) == "localhost/vdi-desktop:third"
    assert short_names(api) == ["vdi"]
    assert uid(api.get("VDISession", "alice")) == uid(session)
    assert uid(api.get("VDIPool", "warm")) == uid(pool)


def test_helm_4_patches_the_default_template_in_the_very_first_upgrade(own_cluster, api):
    helm = Helm(own_cluster, NAMESPACE, major=4)
    helm("install", RELEASE, CHART, *WAIT, "--set=defaultTemplate.spec.lifecycle.startTimeout=5m")
    before = api.get("VDITemplate", "xfce")

    helm("upgrade", RELEASE, CHART, "--set=defaultTemplate.image.tag=second")

    after = api.get("VDITemplate", "xfce")
    assert after["spec"]["image"] == "localhost/vdi-desktop:second"
    assert "startTimeout" not in after["spec"]["lifecycle"]
    assert uid(after) == uid(before)

    helm("rollback", RELEASE, "1")
    assert api.get("VDITemplate", "xfce")["spec"] == before["spec"]


def test_a_desktop_runs_on_while_helm_3_replaces_its_template_in_the_first_upgrade_and_the_rollback(
    own_cluster, api, tmp_path
):
    helm = Helm(own_cluster, NAMESPACE, major=3)
    helm("install", RELEASE, CHART, *WAIT, "--set=defaultTemplate.spec.persistence.defaultSize=1Gi")
    kubeconfig = write_kubeconfig(own_cluster, NAMESPACE, SERVICE_ACCOUNT, tmp_path / "kubeconfig")
    operator = OperatorProcess([VDI, "operator"], kubeconfig, tmp_path / "log", "Reconciling")
    desktops = Desktops(api.within(Namespaces(api, "desktops").create()), "unused")

    with StandInKubelet(api.within(None)), operator:
        session = desktops.running(template="xfce")
        pod = session.pod()

        helm("upgrade", RELEASE, CHART, "--reuse-values", "--set=defaultTemplate.image.tag=second")
        assert default_image(api) == "localhost/vdi-desktop:second"
        session.gains("RestartRequired")

        helm("rollback", RELEASE, "1")
        assert default_image(api) == "localhost/vdi-desktop:0.1.0"
        session.loses("RestartRequired")
        session.reaches("Running", "DesktopReady")
        session.keeps(pod, duration=0.3)


def as_in_its_pod(cluster, api, name, directory, ready_text, *flags):
    """A local process with the Deployment's arguments and service account, less its listening addresses."""
    pod = api.get("Deployment", name)["spec"]["template"]["spec"]
    arguments = [argument for argument in pod["containers"][0]["args"] if "listen=" not in argument]
    kubeconfig = write_kubeconfig(cluster, NAMESPACE, pod["serviceAccountName"], directory / name)
    return OperatorProcess([VDI, *arguments, *flags], kubeconfig, directory / f"{name}.log", ready_text)


def test_an_install_for_listed_namespaces_needs_only_their_roles_and_ignores_the_rest(
    own_cluster, api, tmp_path
):
    namespaces = Namespaces(api, "team")
    other, *watched = (api.within(namespaces.create()) for _ in range(3))
    listed = ",".join(kube.namespace for kube in watched)
    settings = [f"--set=watchNamespaces={{{listed}}}", "--set=gateway.url=https://vdi.example.com/"]
    Helm(own_cluster, NAMESPACE)("install", RELEASE, CHART, *WAIT, *settings)
    for kube in (other, *watched):
        kube.create("VDISession", "alice", spec=ALICE)
    [port] = free_ports(1)

    with (
        as_in_its_pod(own_cluster, api, RELEASE, tmp_path, "Reconciling"),
        as_in_its_pod(
            own_cluster, api, GATEWAY, tmp_path, "Serving on", f"--listen=127.0.0.1:{port}"
        ) as gateway,
    ):
        assert "Apply this release's roles" not in gateway.logs()
        eventually(lambda: all(kube.list("Pod") for kube in watched), what="a Pod in each listed namespace")
        url = eventually(lambda: watched[0].get("VDISession", "alice")["status"].get("url"))
        public = {"Host": "vdi.example.com"}
        info = Visitor(f"http://localhost:{port}").request("GET", "/api/v1/info", headers=public)

    assert url == f"https://vdi.example.com/desktops/{watched[0].namespace}/alice"
    assert info.status == 200
    assert other.get("VDISession", "alice")["status"]["observedGeneration"] == -1
    for account in (SERVICE_ACCOUNT, GATEWAY):
        rights = Kubectl(own_cluster, other.namespace)(
            "auth", "can-i", "--list", f"--as=system:serviceaccount:{NAMESPACE}:{account}"
        )
        assert [kind for kind in ("vdisessions", "pods", "daemonsets", "secrets") if kind in rights] == []


def test_the_manual_s_values_install_with_an_ingress_and_a_tunnel_and_the_notes_say_what_is_next(
    own_cluster, api
):
    manual = (CHECKOUT / "docs/installing.md").read_text()
    values = re.search(r"```yaml\n(# my-values.yaml\n.*?)```", manual, re.DOTALL)[1]
    api.create("Namespace", "desktops")
    more = [
        "--set=gateway.oidc.caConfigMap.name=authority",
        '--set-json=gateway.tunnelSubjects=[{"kind": "Group", "name": "staff"}]',
    ]

    notes = Helm(own_cluster, NAMESPACE)("install", RELEASE, CHART, *WAIT, "--values=-", *more, stdin=values)

    assert "https://vdi.example.com/auth/callback" in notes
    assert "kubectl -n desktops create rolebinding" in notes
    hosts = [rule["host"] for rule in api.get("Ingress", GATEWAY)["spec"]["rules"]]
    assert hosts == ["vdi.example.com", "*.example-desktops.net"]
    pod = api.get("Deployment", GATEWAY)["spec"]["template"]
    assert api.create("Pod", "admitted", dry_run=True, spec=pod["spec"])
    rights = Kubectl(own_cluster, NAMESPACE)("auth", "can-i", "--list", "--as=alice", "--as-group=staff")
    assert [kind for kind in ("pods/portforward", "pods/exec", "secrets") if kind in rights] == [
        "pods/portforward"
    ]


def test_kustomize_installs_pods_that_pass_restricted_and_the_samples_apply(own_cluster, api):
    kubectl = Kubectl(own_cluster)
    try:
        kubectl("apply", "--server-side", "-k", CHECKOUT / "config/default")
        kubectl("wait", "--for=condition=Established", "crd", *CRDS)
        kubectl("apply", "--namespace=default", "-f", CHECKOUT / "config/samples")

        session = api.within("default").get("VDISession", "alice")
        pool = api.within("default").get("VDIPool", "xfce")
        assert api.find("VDITemplate", session["spec"]["template"])
        assert pool["spec"]["template"] == session["spec"]["template"]
        for name in (RELEASE, GATEWAY):
            pod = api.get("Deployment", name)["spec"]["template"]
            assert api.create("Pod", "admitted", dry_run=True, spec=pod["spec"])
    finally:
        kubectl(
            "delete", "--ignore-not-found", "--wait=false", "-f", CHECKOUT / "config/default/operator.yaml"
        )
