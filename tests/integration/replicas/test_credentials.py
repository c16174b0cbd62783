"""Credentials change under a running operator."""

import json

import pytest
import yaml

from vdi_testkit.kube import ApiError, Kube, uid
from vdi_testkit.vdi import install
from vdi_testkit.waiting import eventually

EXEC_API = "client.authentication.k8s.io/v1"


def is_refused(client):
    try:
        client.request("GET", "/api")
    except ApiError as error:
        return error.code == 401
    return False


@pytest.mark.slow
def test_a_rotated_token_is_picked_up_from_its_file_and_from_an_exec_plugin(
    start_replica, desktops, kubeconfig, system, namespace, tmp_path
):
    token_file, plugin_answer = tmp_path / "token", tmp_path / "answer.json"

    def issue(name):
        """A token that is revoked by deleting the Secret `name`."""
        anchor = {
            "apiVersion": "v1",
            "kind": "Secret",
            "name": name,
            "uid": uid(system.create("Secret", name)),
        }
        path = system.path("ServiceAccount", install.SERVICE_ACCOUNT, "token")
        token = system.request("POST", path, {"spec": {"boundObjectRef": anchor}})["status"]["token"]
        token_file.write_text(token)
        status = {"token": token, "expirationTimestamp": "2999-01-01T00:00:00Z"}
        plugin_answer.write_text(
            json.dumps({"apiVersion": EXEC_API, "kind": "ExecCredential", "status": status})
        )
        return token

    def signed_in_with(name, user):
        config = yaml.safe_load(kubeconfig.read_text())
        config["users"][0]["user"] = user
        (tmp_path / name).write_text(yaml.safe_dump(config))
        return tmp_path / name

    with_first_token = Kube(signed_in_with("first", {"token": issue(f"{namespace}-1")}))
    plugin = {"apiVersion": EXEC_API, "command": "cat", "args": [str(plugin_answer)]}
    from_file = start_replica(kubeconfig=signed_in_with("file", {"tokenFile": str(token_file)}))
    eventually(from_file.leads)
    from_plugin = start_replica(kubeconfig=signed_in_with("plugin", {"exec": plugin}))

    issue(f"{namespace}-2")
    system.delete("Secret", f"{namespace}-1")
    eventually(lambda: is_refused(with_first_token), what="the API server to forget the first token")

    desktops.running("alice")
    assert from_file.leads()
    from_file.stop()
    desktops.running("bob")
    assert from_plugin.leads()
