"""`vdi restart` with -l, --outdated and --when-idle."""

import contextlib
import socket

import pytest

from vdi_testkit.clients import rfb
from vdi_testkit.clients.visitor import api_path
from vdi_testkit.fakes.tcp_server import echo, tcp_server
from vdi_testkit.fakes.vnc_server import VncServer
from vdi_testkit.kube import uid
from vdi_testkit.vdi.sessions import Template, desktop_container

pytestmark = [pytest.mark.api_only, pytest.mark.slow]

NEW_IMAGE = "registry.example.com/desktop:2"
SCRATCH_HOME = {
    "env": [{"name": "HOME", "value": "/scratch"}],
    "podTemplate": {
        "spec": {
            "volumes": [{"name": "scratch", "emptyDir": {}}],
            "containers": [
                {"name": "desktop", "volumeMounts": [{"name": "scratch", "mountPath": "/scratch"}]}
            ],
        }
    },
}


def read_until(stream, *texts):
    said = ""
    while not all(text in said for text in texts):
        line = stream.readline()
        assert line, said
        said += line
    return said


def test_a_rollout_restarts_each_desktop_once_nobody_uses_it(
    admin, alice, desktops, gateway, with_agent, kube, namespace
):
    tunnelled, _ = with_agent("tunnelled", user=alice.user)
    template = Template(kube, tunnelled.read()["spec"]["template"])
    scratch = desktops.running("scratch", template=desktops.template(**SCRATCH_HOME))
    idle, viewed = (desktops.running(name, template=template) for name in ("idle", "viewed"))
    awake = desktops.running("awake", template=template, keepAwakeUntil="2099-01-01T00:00:00Z")
    temporary = desktops.running("temporary", template=template, persistence={"enabled": False})
    current = desktops.running("current")
    pods = {one.name: one.pod() for one in (tunnelled, scratch, idle, viewed, awake, temporary, current)}
    command = ("restart", "-n", namespace, "--outdated", "--when-idle", "--idle-for=1s")

    assert "list leases in vdi-system" in alice.refused(*command)
    assert "Pass --system-namespace" in admin.refused(*command, "--system-namespace", namespace)
    assert "is outdated" in admin.vdi(*command).stderr

    template.edit(image=NEW_IMAGE)
    scratch.edit(template=template.name)  # Only its Pod now shows where its files are.
    for session in tunnelled, scratch, idle, viewed, awake, temporary:
        session.gains("RestartRequired")
    assert "6 sessions, whoever is using them. It empties" in admin.refused(*command[:4])

    with (
        VncServer.of(viewed),
        VncServer.of(idle),
        contextlib.ExitStack() as watching,
        contextlib.ExitStack() as viewer,
        tcp_server(echo) as port,
        alice.background("port-forward", "tunnelled", f":{port}") as forwarding,
        socket.socket() as tunnel,
    ):
        thumbnail = gateway.sign_in("idle@example.com").websocket(api_path(idle, "thumbnail"))
        watching.enter_context(rfb.RfbSocket(thumbnail))
        viewer.enter_context(rfb.connect(gateway.sign_in("viewed@example.com"), viewed))
        tunnel.connect(("127.0.0.1", int(forwarding.stdout.readline().split()[2].rpartition(":")[2])))
        tunnel.sendall(b"?")
        assert tunnel.recv(1) == b"?"
        with admin.background(*command) as rollout:
            said = read_until(rollout.stderr, "viewed: Waiting. A viewer", "tunnelled: Waiting. A viewer")
            assert rollout.stdout.readline() == 'Session "idle" has restarted.\n'
            assert uid(viewed.pod()) == uid(pods["viewed"])

            viewer.close()
            assert rollout.stdout.readline() == 'Session "viewed" has restarted.\n'
            assert [uid(one.pod()) for one in (tunnelled, awake)] == [
                uid(pods["tunnelled"]),
                uid(pods["awake"]),
            ]

            awake.suspend()
            tunnelled.suspend()
            said += rollout.stderr.read()
            assert rollout.stdout.read().count("is not running, and is left so") == 2
            assert rollout.wait(30) == 1

    assert "awake: Waiting. It is kept awake until 2099" in said
    assert "Its HOME is scratch space" in said
    assert said.endswith("2 of 6 sessions failed: scratch, temporary.\n")
    assert [desktop_container(one.pod())["image"] for one in (idle, viewed)] == [NEW_IMAGE] * 2
    assert [one for one in (scratch, temporary, current) if uid(one.pod()) != uid(pods[one.name])] == []
    assert awake.children("Pod") == []


def test_a_broken_image_ends_a_rollout_and_a_stopped_desktop_stays_stopped(
    admin, desktops, kubelet, namespace
):
    labelled = {"labels": {"course": "cs101"}}
    sessions = [desktops.create(f"student-{number}", metadata=labelled) for number in range(12)]
    stopped = desktops.create("stopped", metadata=labelled, state="Suspended")
    before = {session.reaches("Running") and uid(session.pod()) for session in sessions}
    kubelet.fail_pulls(NEW_IMAGE)
    desktops.default_template.edit(image=NEW_IMAGE)
    for session in sessions:
        session.gains("RestartRequired")

    done = admin.vdi("restart", "-n", namespace, "-l", "course=cs101", code=1)

    assert done.stderr.count("did not come back") == 2
    assert len(before & {uid(session.pod()) for session in sessions}) == 2
    assert done.stdout == 'Session "stopped" is not running, and is left so.\n'
    assert stopped.children("Pod") == []
