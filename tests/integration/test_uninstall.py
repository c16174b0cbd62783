"""`vdi operator` where it cannot work, and homes after the product is removed."""

import socket
import subprocess

import pytest
import yaml

from vdi_testkit.kube import uid
from vdi_testkit.operators import environment_for, write_kubeconfig
from vdi_testkit.vdi import install
from vdi_testkit.vdi.sessions import COLLECTION_TIMEOUT

pytestmark = pytest.mark.api_only


def fatal_error(kubeconfig):
    """Run the operator, and return the single line of error with which it exits."""
    environment = environment_for(kubeconfig) | {"HOME": str(kubeconfig.parent)}
    done = subprocess.run(
        [install.VDI, "operator"], env=environment, capture_output=True, text=True, timeout=30
    )
    assert done.returncode > 0
    assert len(done.stderr.splitlines()) == 1, done.stderr
    return done.stderr


def test_without_a_kubeconfig_the_operator_says_so_in_one_line(tmp_path):
    assert "kubeconfig" in fatal_error(tmp_path / "absent").lower()


def test_without_a_cluster_the_operator_names_the_address_in_one_line(tmp_path):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{not_listening.getsockname()[1]}"
        config = {
            "current-context": "gone",
            "contexts": [{"name": "gone", "context": {"cluster": "gone", "user": "gone"}}],
            "clusters": [{"name": "gone", "cluster": {"server": f"https://{address}"}}],
            "users": [{"name": "gone", "user": {"token": "unused"}}],
        }
        (tmp_path / "config").write_text(yaml.safe_dump(config))

        assert address in fatal_error(tmp_path / "config")


def test_without_permissions_the_operator_names_one_that_it_lacks_in_one_line(
    installed, cluster, namespace, tmp_path
):
    powerless = write_kubeconfig(cluster, namespace, "default", tmp_path / "config")

    assert "vdisessions" in fatal_error(powerless)


@pytest.mark.slow
def test_without_the_crds_the_operator_says_so_and_a_retained_home_lives_on(
    desktops, operator, cluster, kubectl, tmp_path
):
    home = desktops.running().claim()
    kubeconfig = write_kubeconfig(cluster, install.NAMESPACE, install.SERVICE_ACCOUNT, tmp_path / "config")

    with operator.stopped():
        try:
            kubectl("delete", "crd", *install.CRDS)
            assert "vdi crds" in fatal_error(kubeconfig)
        finally:
            install.apply_manifests(cluster)

    successor = desktops.create(template=desktops.template())
    successor.reaches("Running", timeout=COLLECTION_TIMEOUT)
    assert uid(successor.claim()) == uid(home)
