"""A hold that the operator's watch has not brought yet."""

import pytest

from vdi_testkit.vdi.locks import locked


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
