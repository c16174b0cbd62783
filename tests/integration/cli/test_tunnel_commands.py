"""`vdi port-forward` and `vdi ssh` against the real agent. test_ssh_on_a_desktop.py has the real sshd."""

import random
import re
import signal
import socket
import subprocess
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import yaml

from vdi_testkit.fakes.tcp_server import echo, read_to_end, tcp_server
from vdi_testkit.system_packages import ensure_programs
from vdi_testkit.vdi.sessions import Template
from vdi_testkit.waiting import eventually

pytestmark = [pytest.mark.api_only, pytest.mark.usefixtures("gateway")]

NSS_WRAPPER = f"/usr/lib/{sysconfig.get_config_var('MULTIARCH')}/libnss_wrapper.so"


def local_port(forwarding, remote):
    for line in forwarding.stdout:
        if found := re.fullmatch(rf"Forwarding from 127\.0\.0\.1:(\d+) -> {remote}\n", line):
            return int(found[1])
    raise AssertionError(forwarding.stderr.read())


def exchange(port, data):
    with socket.create_connection(("127.0.0.1", port), 30) as connection:
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        return read_to_end(connection)


@pytest.fixture
def with_echo_for_sshd(with_agent, alice, tmp_path):
    ensure_programs({"ssh": "openssh-client", NSS_WRAPPER: "libnss-wrapper"})
    sshd = tmp_path / "sshd"
    sshd.write_text('#!/bin/sh\nread -r line; echo "$line"\ncase $line in SSH-*) ;; *) exec cat ;; esac\n')
    sshd.chmod(0o755)
    return with_agent("work", user=alice.user, environment={"PATH": f"{tmp_path}:/usr/bin:/bin"})[0]


def test_a_port_forward_carries_whole_streams_and_ends_with_the_desktop(alice, with_agent):
    session, _ = with_agent("work", user=alice.user)
    data = random.Random(1).randbytes(3_000_000)
    with (
        tcp_server(lambda connection: connection.sendall(read_to_end(connection)[::-1])) as port,
        socket.socket() as deaf,
    ):
        deaf.bind(("127.0.0.1", 0))
        closed = deaf.getsockname()[1]
        with alice.background("port-forward", "work", f":{port}", f":{closed}") as forwarding:
            local, to_closed = local_port(forwarding, port), local_port(forwarding, closed)

            with (
                pytest.raises(ConnectionResetError),
                socket.create_connection(("127.0.0.1", to_closed), 30) as refused,
            ):
                refused.recv(1)
            assert f"Nothing listens on port {closed}" in forwarding.stderr.readline()
            assert exchange(local, data) == data[::-1]

            session.suspend()
            assert forwarding.wait(30) == 1
            assert 'Session "work" is no longer running' in forwarding.stderr.read()
            assert f"Handling connection for {local}\n" in forwarding.stdout.read()


def test_a_stopped_desktop_is_started_only_for_a_command_that_wants_it_and_is_well_formed(alice, desktops):
    session = desktops.running("work", user=alice.user, template=desktops.template(agent={"enabled": True}))
    session.suspend()
    for malformed in ("0", "65536", "80:", "70000:80", "http", "1:2:3"):
        assert "is not a port such as" in alice.vdi("port-forward", "work", malformed, code=2).stderr
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"Cannot listen on 127.0.0.1:{port}" in alice.refused("port-forward", "work", f"{port}:80")
    assert "is not running" in alice.refused("ssh", "work", "--stdio", "--no-start")
    assert "is not running" in alice.vdi("ssh", "work", "--no-start", "--", "true", code=255).stderr
    assert 'Put "--" before a command' in alice.vdi("ssh", "work", "ls", "-la", code=2).stderr
    assert "--no-start" in alice.vdi("ssh", "work", "--config", "--no-start").stdout
    assert session.status()["phase"] == "Suspended"

    done = alice.vdi("port-forward", "work", ":5901", code=1)

    assert (done.stdout, session.status()["phase"]) == ("", "Running")
    assert "Port 5901 belongs to the desktop's display" in done.stderr


@pytest.mark.slow
def test_a_port_forward_outlasts_its_sign_in(alice, with_agent, start_gateway, operator, kube):
    replica = start_gateway("--sign-in-seconds=3")
    session, _ = with_agent("work", user=alice.user)
    url = f"{replica.url}/desktops/{kube.namespace}/work"
    with operator.stopped(), tcp_server(echo) as port:
        kube.patch("VDISession", session.name, {"status": {"url": url}}, "status")
        with alice.background("port-forward", "work", f":{port}") as forwarding:
            local = local_port(forwarding, port)
            with (
                pytest.raises(ConnectionResetError),
                socket.create_connection(("127.0.0.1", local), 30) as old,
            ):
                old.recv(1)
            assert "as long as a sign-in may" in forwarding.stderr.readline()

            assert exchange(local, b"again") == b"again"
            forwarding.send_signal(signal.SIGINT)
            assert (forwarding.wait(30), forwarding.stderr.read()) == (0, "")


@pytest.mark.slow
def test_connections_that_open_at_once_all_sign_in_and_are_told_why_they_end(alice, with_echo_for_sshd, kube):
    def connect(number):
        return alice.run("vdi", "ssh", "work", "--stdio", stdin=f"{number}\n").stdout

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(connect, range(4))) == ["0\n", "1\n", "2\n", "3\n"]

    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(["vdi", "ssh", "work", "--stdio"], env=alice.environment(), **pipes) as proxy:
        proxy.stdin.write(b"open\n")
        proxy.stdin.flush()
        assert proxy.stdout.readline() == b"open\n"
        Template(kube, with_echo_for_sshd.read()["spec"]["template"]).edit(tunnels=False)
        assert proxy.wait(30) == 1
        assert b"Your access to this desktop has changed" in proxy.stderr.read()


def test_the_config_block_needs_nothing_from_the_shell_and_keeps_names_as_text(
    alice, with_echo_for_sshd, gateway, namespace, tmp_path
):
    awkward = "a b'\"%h$(touch x)#\\"
    credentials = yaml.safe_load(alice.kubeconfig.read_text())
    context = credentials["contexts"][0] | {"name": awkward}
    second = tmp_path / awkward
    second.write_text(yaml.safe_dump({"contexts": [context], "current-context": awkward}))
    block = alice.run("vdi", "ssh", "work", "--config", KUBECONFIG=f"{second}:{alice.kubeconfig}").stdout
    (tmp_path / "ssh-config").write_text("Host other\n    User bar" + block)
    ssh = ("ssh", "-F", tmp_path / "ssh-config", f"work.{namespace}.vdi")
    editor = replace(alice, kubeconfig=tmp_path / "missing")

    assert {"forwardagent no", "forwardx11 no"} <= set(editor.run(*ssh, "-G").stdout.splitlines())
    # ssh gets its own greeting back, and then the stand-in hangs up.
    assert "Remote protocol version 2.0" in editor.run(*ssh, "-v", code=255).stderr
    eventually(lambda: any(line.get("channel") == "ssh" for line in gateway.audit()))
