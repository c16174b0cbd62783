"""Locks that the operator has not seen yet, or cannot list."""

import pytest

from vdi_testkit.vdi.locks import LISTED_LABEL, LOCK, await_admission, await_listing, locked
from vdi_testkit.waiting import eventually


@pytest.mark.slow
def test_an_expired_session_is_not_deleted_ahead_of_the_watch_of_locks(proxy, start_replica, desktops, kube):
    lagging = start_replica(kubeconfig=proxy.kubeconfig)
    session = desktops.running("lena", template=desktops.template(lifecycle={"deleteAfterExpiry": "1s"}))
    proxy.lag_watches(600, "vdiuserlocks")
    # The admission policy would refuse the delete too, so the proxy refuses first, to show whether one was sent.
    proxy.refuse(403, lambda call: (call.method, call.resource) == ("DELETE", "vdisessions"))

    with locked(kube, "lena@example.com", hold=True):
        session.edit(expiresAt="2020-01-01T00:00:00Z")

        session.reaches("Suspended", "Locked")
        assert proxy.refused == []
        # This replica would never see the lock go, and so would keep the hold on its list.
        lagging.stop()
        start_replica()


@pytest.mark.slow
def test_a_lock_goes_back_to_its_own_policy_if_the_list_is_deleted_and_cannot_be_made_again(
    proxy, start_replica, kube, system
):
    start_replica(kubeconfig=proxy.kubeconfig)
    with locked(kube, "lena@example.com"):
        await_listing(kube)

        proxy.refuse(403, lambda call: call.is_write and call.resource == "secrets")
        system.delete("Secret", "vdi-lock-list")
        # A new lock makes the operator look at the list at once.
        with locked(kube, "otto@example.com"):
            eventually(lambda: not kube.list(LOCK, LISTED_LABEL), what="the first lock to lose its label")
            await_admission(kube, "lena@example.com")

            proxy.mend()
            await_listing(kube)
