"""A desktop hibernates with everything that its agent can have open, and the agent works after the restore."""

import json

from vdi_testkit.vdi.guest_agent import AgentClient
from vdi_testkit.vdi.hibernation import GUEST_TIMEOUT, STORE
from vdi_testkit.waiting import eventually

# This program goes on until its own file is removed.
MOTION = b"""
import os, time
while os.path.exists(__file__):
    print("\\033[H" + os.urandom(800).hex(), end="", flush=True)
    time.sleep(0.5)
"""
# This one plays while ~/play exists.
TONE = b"""
import os, sys, time
while True:
    if os.path.exists(os.path.expanduser("~/play")):
        sys.stdout.buffer.write((b"\\0\\x10" * 100 + b"\\0\\xf0" * 100) * 100)
    else:
        time.sleep(1)
"""
PLAY = "python3 ~/tone.py | pacat --raw --rate=48000 --latency-msec=1000"
SCALE = b"125 1280 800"
# The brackets keep the pattern from matching the shell that runs pgrep.
SERVING = "pgrep -af 'vdi_agent[.]display[.]encoder|[s]shd' || true"


def arrive(messages, what):
    before = len(messages)
    eventually(lambda: len(messages) > before, what=what, timeout=GUEST_TIMEOUT)


def test_a_desktop_is_restored_from_the_midst_of_video_and_ssh(start, guests):
    here = {"nodeSelector": {"kubernetes.io/hostname": guests[0].name}}
    person = start(image="full", pod=here, agent={"enabled": True})
    person.reaches("Running", "DesktopReady")
    person.open_terminal()
    person.remember("ff8000")

    def dpi():
        return person.inside("xrdb -query | grep Xft.dpi || true").split()[1:]

    with AgentClient(person) as agent:
        features = json.loads(agent.request("GET", "/features"))
        agent.request("POST", "/files/motion.py", MOTION)
        scales = agent.messages("/scale", first=SCALE)
        eventually(lambda: scales, what="the scale", timeout=GUEST_TIMEOUT)
        assert dpi() == ["120"]
        ssh = agent.ssh("nohup sleep infinity >/dev/null 2>&1 & echo $!; exec sleep infinity")
        job = int(ssh.stdout.readline())
        person.type("python3 ~/motion.py\n")
        arrive(agent.video(), "video")

        person.hibernate()
        assert guests[0].run(f"find {STORE} -name memfd.img | xargs grep -l vdi-agent-screen")
        assert person.resume()["reason"] == "Restored"

        # The old connections are still open at this end, so the agent has to notice by itself.
        eventually(lambda: not person.inside(SERVING), what="sshd and the encoder to end", timeout=120)
        eventually(dpi, lambda now: now != ["120"], what="the scale to end", timeout=GUEST_TIMEOUT)

    with AgentClient(person) as agent:
        assert json.loads(agent.request("GET", "/features")) == features
        agent.request("POST", "/files/thesis", b"chapter two")
        assert agent.request("GET", "/files/thesis") == b"chapter two"
        arrive(agent.video(), "video after the restore")
        assert agent.ssh(f"kill -0 {job} && rm ~/motion.py && echo alive").stdout.readline() == "alive\n"
    person.inside("while pgrep -f '[m]otion.py$'; do sleep 1; done")
    person.recalls("ff8000")


def test_a_player_is_heard_again_after_a_restore(start):
    person = start(image="full", agent={"enabled": True})
    person.reaches("Running", "DesktopReady")
    person.inside("until desktop-is-ready; do sleep 1; done")

    def play():
        with AgentClient(person) as agent:
            agent.request("POST", "/files/play", b"")
            arrive(agent.messages("/audio"), "sound")

    with AgentClient(person) as agent:
        agent.request("POST", "/files/tone.py", TONE)
        assert agent.ssh(f"nohup sh -c '{PLAY}' >/dev/null 2>&1 &").wait(GUEST_TIMEOUT) == 0
    play()
    person.inside("rm ~/play")

    for state in ("paused", "playing"):
        person.hibernate()
        assert person.resume()["reason"] == "Restored", state
        if state == "paused":
            play()
    with AgentClient(person) as agent:
        arrive(agent.messages("/audio"), "sound after the restore")


def test_a_desktop_is_restored_after_its_template_turns_the_agent_on(at_work, kube):
    person = at_work()
    person.hibernate()

    template = person.session.read()["spec"]["template"]
    kube.patch("VDITemplate", template, {"spec": {"agent": {"enabled": True}}})

    assert person.resume()["reason"] == "Restored"
    person.recalls("ff8000")
