"""A namespace in trouble does not slow the others, and costs the API server little."""

import pytest

from vdi_testkit.fakes.webhook import mute_webhook
from vdi_testkit.vdi.sessions import Desktops
from vdi_testkit.waiting import eventually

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
    start_replica, desktops, kube, proxy
):
    kube.create("ResourceQuota", "budget", spec={"hard": {"pods": "0"}})
    eventually(lambda: kube.get("ResourceQuota", "budget")["status"]["used"], what="the quota to be counted")
    start_replica(kubeconfig=proxy.kubeconfig)
    blocked = [desktops.create(f"s{number}") for number in range(30)]
    for session in blocked:
        session.reaches("Pending", "QuotaExceeded")

    def refused():
        return sum(call.resource == "pods" for call in proxy.writes)

    def renewals():
        return sum(call.resource == "leases" for call in proxy.reads)

    # The Lease is the operator's own clock. In three renewals, each session's backoff would end at least once.
    before, since = refused(), renewals()
    eventually(renewals, lambda count: count >= since + 3)
    assert refused() - before < len(blocked) / 2

    kube.patch("ResourceQuota", "budget", {"spec": {"hard": {"pods": "30"}}})
    for session in blocked:
        session.reaches("Running")
