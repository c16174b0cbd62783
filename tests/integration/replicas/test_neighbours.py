"""A namespace in trouble does not slow the others, and costs the API server little."""

import pytest

from vdi_testkit.fakes.webhook import mute_webhook
from vdi_testkit.vdi.sessions import Desktops
from vdi_testkit.waiting import consistently, eventually

pytestmark = pytest.mark.slow


def test_a_desktop_starts_while_every_write_in_another_namespace_hangs(
    start_replica, desktops, kube, namespaces, minimal_desktop_image
):
    replica = start_replica()
    elsewhere = Desktops(kube.within(namespaces.create()), minimal_desktop_image)

    with mute_webhook(kube, seconds=30):
        # By the time this one is reported, the API server has long heard of the webhook.
        desktops.create("first", state="Suspended").reaches("Suspended")
        hanging = [desktops.create(f"s{number}", user=f"user{number}") for number in range(20)]
        eventually(lambda: len(kube.list("NetworkPolicy")) >= 17, what="the writes to hang")

        elsewhere.running()

        assert [session.read()["status"].get("reason") for session in hanging] == [None] * 20
        replica.kill()


def test_sessions_over_quota_take_turns_to_ask_and_all_start_once_there_is_room(
    start_replica, desktops, kube
):
    kube.create("ResourceQuota", "budget", spec={"hard": {"pods": "0"}})
    eventually(lambda: kube.get("ResourceQuota", "budget")["status"]["used"], what="the quota to be counted")
    replica = start_replica()
    blocked = [desktops.create(f"s{number}") for number in range(30)]
    for session in blocked:
        session.reaches("Pending", "QuotaExceeded")
        # A home that gets bound makes its session try again.
        eventually(session.claim, lambda claim: claim["status"]["phase"] == "Bound")

    def refused():
        return replica.metric("vdi_reconciles_total", result="blocked")

    def stays_low():
        """In 9 s, a backoff of its own would end at least once for each session."""
        before = refused()
        consistently(refused, lambda count: count - before < len(blocked) / 2, duration=9)
        return refused() > before

    eventually(stays_low, what="only a few sessions to try in each backoff")

    kube.patch("ResourceQuota", "budget", {"spec": {"hard": {"pods": "30"}}})
    for session in blocked:
        session.reaches("Running")


def test_a_backlog_of_new_sessions_gets_its_pods_before_its_statuses(start_replica, desktops, proxy):
    sessions = [desktops.create(f"s{number}", user=f"user{number}") for number in range(50)]

    start_replica(kubeconfig=proxy.kubeconfig)

    for session in sessions:
        session.reaches("Running")
    written = [call.resource for call in proxy.writes]
    assert written.count("pods") == 50
    # The last 16 are still in progress when the first gets its second turn.
    assert written[: written.index("vdisessions/status")].count("pods") >= 50 - 16
