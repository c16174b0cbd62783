"""The real `vdi`, in the hands of someone who holds only the shipped user role."""

import json
import socket

import pytest
import yaml

from vdi_testkit.kube import name_of, uid
from vdi_testkit.vdi import install
from vdi_testkit.vdi.sessions import Session
from vdi_testkit.waiting import eventually

pytestmark = pytest.mark.api_only


def test_start_creates_a_desktop_and_opens_a_link_that_works_once(
    alice, desktops, gateway, kube, follow, tmp_path
):
    template = desktops.default_template.name
    browser = tmp_path / "browser"
    browser.write_text('#!/bin/sh\necho "$1" > "$0.opened"\n')
    browser.chmod(0o700)

    started = alice.run("kubectl", "vdi", "start", template, "--memory=300Mi", BROWSER=str(browser))

    [session] = kube.list("VDISession")
    assert (session["spec"]["user"], session["spec"]["resources"]) == (alice.user, {"memory": "300Mi"})
    assert session["status"]["phase"] == "Running"
    assert started.stdout.startswith(session["status"]["url"] + "#ticket=")
    assert browser.with_suffix(".opened").read_text() == started.stdout
    visitor, answer = follow(started.stdout)
    assert answer.status == 204
    assert visitor.get("/api/v1/me").json()["user"] == alice.user
    assert follow(started.stdout)[1].status == 401


def test_connect_wakes_a_desktop_whose_user_logged_out(alice, desktops, gateway, kubelet, follow):
    session = desktops.running("work", user=alice.user)
    kubelet.exit(session.pod(), 0)
    session.reaches("Suspended", "LoggedOut")

    link = alice.json("connect", "work")["url"]

    assert session.status()["phase"] == "Running"
    assert follow(link)[1].status == 204


def test_a_home_outlasts_suspend_restart_and_delete(alice, admin, desktops, kube, namespace):
    template = desktops.default_template.name
    session = Session(kube, name_of(alice.json("start", template, "--home-size=2Gi")))
    home = session.claim()

    assert "Its home is kept" in alice.vdi("suspend", template).stdout
    assert session.children("Pod") == []
    row = alice.vdi("homes").stdout.splitlines()[1].split()
    assert row[:-1] == [name_of(home), session.name, alice.user, "2Gi", "Unused", "no"]

    resumed = alice.json("resume", session.name)["status"]
    restarted = alice.json("restart", template)["status"]
    assert (resumed["phase"], restarted["phase"]) == ("Running", "Running")
    assert resumed["podUid"] != restarted["podUid"] == uid(session.pod())

    assert f'"{name_of(home)}" is kept' in alice.vdi("delete", template).stdout
    [left] = admin.json("homes", "-n", namespace)["items"]
    assert (left["user"], left["size"], left["state"]) == (alice.user, "2Gi", "Retained")

    alice.vdi("start", template, "--no-connect")
    assert uid(session.claim()) == uid(home)


def test_delete_does_not_take_files_unasked(alice, desktops, kube):
    desktops.running("scratch", user=alice.user, persistence={"reclaimPolicy": "Delete"})

    assert "also deletes the files in its home. Pass --yes" in alice.refused("delete", "scratch")
    assert kube.find("VDISession", "scratch")
    assert alice.json("delete", "scratch", "--yes")["home"] == "Deleted"
    assert not kube.find("VDISession", "scratch")


def test_a_template_name_means_ones_own_session_whatever_others_call_theirs(alice, desktops):
    template = desktops.default_template.name
    theirs = desktops.create(template, user="bob@example.com")
    first = desktops.create("first", user=alice.user)

    alice.vdi("suspend", template, "--no-wait")
    assert (first.read()["spec"]["state"], theirs.read()["spec"]["state"]) == ("Suspended", "Running")

    desktops.create("bobs", user="bob@example.com")
    assert 'needs the verb "manage"' in alice.refused("connect", "bobs")


def test_a_wait_shows_progress_and_ends_with_the_reason_when_stuck(alice, desktops, kubelet, namespace, kube):
    image = f"stand-in.invalid/{namespace}"
    template = desktops.template(image=image)
    kubelet.stall(image)

    with alice.background("start", template.name) as starting:
        assert "Created session" in starting.stderr.readline()
        assert any("The desktop is starting" in line for line in starting.stderr)
        kubelet.fail_pulls(image)
        assert starting.wait(30) == 1
        assert "cannot start (ImagePullFailed)" in starting.stderr.read()

    [session] = kube.list("VDISession")
    assert session["status"]["message"] in alice.vdi("list").stdout


def test_a_wait_ends_at_the_timeout(alice, desktops, kubelet, namespace):
    image = f"stand-in.invalid/{namespace}"
    kubelet.stall(image)

    assert "Gave up waiting" in alice.refused("start", desktops.template(image=image).name, "--timeout=1s")


def test_bad_input_is_named_and_leaves_no_session(alice, desktops, kube):
    template = desktops.default_template.name

    assert f"Pick one of: {template}" in alice.refused("start", "xcfe")
    assert "not 4GB" in alice.refused("start", template, "--memory=4GB")
    assert 'There is no session "nothing"' in alice.refused("resume", "nothing")
    assert kube.list("VDISession") == []


def test_shares_are_given_listed_and_taken_away(alice, desktops):
    session = desktops.create("work", user=alice.user, sharedWith=[{"user": "bob", "access": "View"}])

    alice.vdi("share", "work", "bob", "--control")
    table = alice.vdi("share", "work", "helpers", "--group", "--for=2h").stdout.splitlines()
    bob, helpers = session.read()["spec"]["sharedWith"]
    assert bob == {"user": "bob", "access": "Control"}
    assert table[2].split() == ["Group", "helpers", "View", helpers["expiresAt"]]

    assert 'not shared with user "helpers"' in alice.refused("share", "work", "helpers", "--remove")
    assert alice.json("share", "work", "bob", "--remove")["items"] == [helpers]

    desktops.default_template.edit(sharing="View")
    assert "only with View access" in alice.refused("share", "work", "bob", "--control")
    assert session.read()["spec"]["sharedWith"] == [helpers]


def test_kubectls_flags_work_before_and_after_the_command(alice, admin, desktops, namespace):
    desktops.create("hers", user=alice.user)
    desktops.create("his", user="bob\u202e@example.com")

    hers = admin.vdi(f"--kubeconfig={alice.kubeconfig}", "-o=yaml", "list", "--mine", "-n", namespace)
    assert [name_of(item) for item in yaml.safe_load(hers.stdout)["items"]] == ["hers"]
    rows = [line.split()[:3] for line in admin.vdi("-A", "list").stdout.splitlines()]
    assert [namespace, "his", r"bob\u202e@example.com"] in rows


def test_a_process_of_its_own_signs_in_through_an_exec_plugin(alice, desktops):
    desktops.create("work", user=alice.user)
    config, api = yaml.safe_load(alice.kubeconfig.read_text()), "client.authentication.k8s.io/v1"
    [entry] = config["users"]
    answer = json.dumps({"apiVersion": api, "kind": "ExecCredential", "status": entry["user"]})
    entry["user"] = {"exec": {"apiVersion": api, "command": "echo", "args": [answer]}}
    alice.kubeconfig.write_text(yaml.safe_dump(config))

    done = alice.run("vdi", "list")

    assert ("work" in done.stdout.split(), done.stderr) == (True, "")


def test_names_are_completed_for_vdi_and_for_kubectl(alice, desktops):
    template = desktops.default_template.name
    desktops.create("work", user=alice.user)

    bash = alice.run("vdi", _VDI_COMPLETE="bash_complete", COMP_WORDS="vdi connect ", COMP_CWORD="2")
    assert bash.stdout.split() == [f"plain,{template}", "plain,work"]
    assert alice.run("kubectl", "__complete", "vdi", "start", template[:-1]).stdout.split() == [
        template,
        ":4",
    ]


def test_a_missing_right_is_named(alice, desktops, namespace):
    desktops.running("work", user=alice.user)

    assert f"get pods/log in {namespace}" in alice.refused("logs", "work")
    assert f"create pods/exec in {namespace}" in alice.refused("exec", "work", "--", "id")


def test_without_an_address_connect_turns_to_a_port_forward(alice, desktops, operator, kube):
    desktops.running("work", user=alice.user)

    with operator.stopped():
        kube.patch("VDISession", "work", {"status": {"url": None}}, "status")
        assert f"create pods/portforward in {install.NAMESPACE}" in alice.refused("connect", "work")
        assert "The operator has not answered" in alice.refused("suspend", "work", "--timeout=1s")


def test_a_port_forward_refuses_a_port_that_is_taken(alice, desktops):
    desktops.running("work", user=alice.user)

    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"Cannot listen on port {port}" in alice.refused(
            "connect", "work", "--port-forward", f"--port={port}"
        )


def test_doctor_tells_each_person_what_they_can_know(alice, admin, person, desktops, gateway, namespace):
    def results(terminal, code=0):
        findings = terminal.json("doctor", "-n", namespace, code=code)["items"]
        return {finding["check"]: finding["result"] for finding in findings}

    session = desktops.create(template="missing", user=alice.user.upper())
    eventually(lambda: session.status()["url"])
    assert desktops.default_template

    hers, admins = results(alice), results(admin)
    assert (hers["rights"], hers["templates"], hers["sessions"]) == ("ok", "ok", "warning")
    assert (hers["operator"], admins["operator"], admins["policy"]) == ("skipped", "ok", "ok")
    assert (hers["names"], admins["names"]) == ("warning", "ok")
    asked = admin.vdi("doctor", "-n", namespace, "--user", alice.user).stdout
    assert f'name "{alice.user.upper()}", which is not "{alice.user}"' in asked

    gateway.server.stop()
    assert results(alice, code=1)["gateway"] == "failed"
    assert results(person("stranger"), code=1)["rights"] == "failed"
