"""OpenSSH, scp, sftp, rsync and a port-forward against the full desktop image."""

import random
import re

import pytest
import urllib3

from vdi_testkit.clusters import Feature
from vdi_testkit.clusters.local import free_ports
from vdi_testkit.system_packages import ensure_programs

pytestmark = [pytest.mark.needs(Feature.REAL_PODS), pytest.mark.usefixtures("gateway")]

ROOMY = {"default": {"cpu": 2, "memory": "2Gi"}, "cpuRequestRatio": 0.05}
NOTE = "it's two\nlines"
ASSIGNED_IDS = {"runAsUser": 1000680000, "runAsGroup": 0, "fsGroup": 1000680000}
DEVELOP = """set -e
git init -q project && ssh -V && python3 -m venv project/venv
project/venv/bin/pip install -q --no-index --force-reinstall /usr/share/python-wheels/pip-*.whl"""
# A server on ::1 alone, which outlives the ssh session that starts it.
SERVE = """setsid --fork python3 -m http.server --bind ::1 8000 >/dev/null 2>&1
until curl -gso /dev/null 'http://[::1]:8000'; do sleep 0.1; done"""


def test_a_person_works_in_their_desktop_with_the_usual_tools(
    alice, admin, desktops, full_desktop_image, kube, namespace, tmp_path
):
    ensure_programs({"ssh": "openssh-client", "rsync": "rsync", "curl": "curl"})
    template = desktops.template(
        image=full_desktop_image,
        resources=ROOMY,
        agent={"enabled": True},
        env=[{"name": "NOTE", "value": NOTE}],
    )
    session = desktops.running(
        "work", template=template, user=alice.user, timeZone="Asia/Tokyo", persistence={"enabled": False}
    )
    host, config, known_hosts = f"work.{namespace}.vdi", tmp_path / "config", tmp_path / "known_hosts"
    multiplexing = f"ControlMaster auto\nControlPath {tmp_path}/m\nControlPersist 60\n"
    config.write_text(alice.vdi("ssh", "work", "--config").stdout + multiplexing)

    def ssh(*arguments, **options):
        return alice.run("ssh", "-F", config, host, *arguments, **options).stdout

    assert ssh(f"-oUserKnownHostsFile={known_hosts}", "id -u; date +%Z") == "1000\nJST\n"
    assert ssh('xdpyinfo >/dev/null && printf %s "$NOTE$VDI_AGENT_TOKEN$VNC_PW"') == NOTE
    assert "/dev/pts/" in ssh("-tt", stdin="tty; exit\n")
    ssh(DEVELOP)

    data = random.Random(1).randbytes(5_000_000)
    (tmp_path / "sent").write_bytes(data)
    alice.run("scp", "-F", config, tmp_path / "sent", f"{host}:data")
    alice.run("sftp", "-F", config, "-b", "-", host, stdin="rename data moved")
    alice.run("rsync", "-e", f"ssh -F {config}", f"{host}:moved", tmp_path / "back")
    assert (tmp_path / "back").read_bytes() == data

    ssh(SERVE)
    [direct, socks] = free_ports(2)
    ssh("-O", "forward", f"-L{direct}:localhost:8000", f"-D{socks}")
    assert urllib3.request("GET", f"http://127.0.0.1:{direct}/moved").data == data
    assert "moved" in alice.run("curl", "-sS", f"-xsocks5h://127.0.0.1:{socks}", "localhost:8000").stdout
    ssh("-O", "exit")
    with alice.background("port-forward", "work", ":8000") as forwarding:
        [port] = re.findall(r"127\.0\.0\.1:(\d+)", forwarding.stdout.readline())
        assert urllib3.request("GET", f"http://127.0.0.1:{port}/moved").data == data

    session.suspend()
    template.edit(platformAssignsIds=True, podTemplate={"spec": {"securityContext": ASSIGNED_IDS}})
    strict = (f"-oUserKnownHostsFile={known_hosts}", "-oStrictHostKeyChecking=yes", "-oControlPath=none")
    assert ssh(*strict, "id -u; whoami; test ! -e moved") == "1000680000\nuser\n"

    # A manager, and through a port-forward to the gateway.
    done = admin.run(
        "vdi", "ssh", "-n", namespace, "--port-forward", "-t", "work", "--", "tty; exit 7", code=7
    )
    assert (done.stdout.startswith("/dev/pts/"), done.stderr) == (True, "")

    session.suspend()
    kube.patch(
        "Namespace", namespace, {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "baseline"}}}
    )
    template.edit(platformAssignsIds=None, podTemplate=None, runAsRoot=True)
    assert alice.run("vdi", "ssh", "-t", "work", "--", "tty -s && id -u").stdout == "0\n"
