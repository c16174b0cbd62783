"""`vdi homes` says when each home was last used."""

import pytest

from vdi_testkit.waiting import eventually


@pytest.mark.api_only
def test_a_homes_last_use_is_unknown_then_now_then_the_time_of_its_stop(admin, desktops, namespace):
    def last_column():
        return [line.split()[-1] for line in admin.vdi("homes", "-n", namespace).stdout.splitlines()]

    session = desktops.create(state="Suspended")
    session.reaches("Suspended", "Requested")
    assert last_column() == ["LAST-USED", "<unknown>"]

    session.resume()
    assert last_column() == ["LAST-USED", "now"]

    session.suspend()
    stopped = eventually(lambda: session.claim()["metadata"]["annotations"].get("vdi-operator.dev/last-used"))
    assert last_column() == ["LAST-USED", stopped]
    assert [home["lastUsed"] for home in admin.json("homes", "-n", namespace)["items"]] == [stopped]
