"""The way to restore a home that docs/operating.md gives."""

import pytest

from vdi_testkit.kube import name_of, uid
from vdi_testkit.sessions import CLAIM
from vdi_testkit.waiting import eventually


@pytest.mark.api_only
def test_a_claim_restored_by_name_and_annotations_is_the_home_again_and_is_retained(desktops, kube):
    session = desktops.running(persistence={"reclaimPolicy": "Delete"})
    backup = session.claim()
    session.delete()
    eventually(lambda: not kube.find(CLAIM, name_of(backup)), what="the home to go")

    recorded = {key: value for key, value in backup["metadata"]["annotations"].items() if "vdi-" in key}
    spec = {field: backup["spec"][field] for field in ("accessModes", "resources")}
    restored = kube.create(CLAIM, name_of(backup), metadata={"annotations": recorded}, spec=spec)
    session = desktops.running(persistence={"reclaimPolicy": "Delete"})

    assert uid(session.claim()) == uid(restored)
    assert "ownerReferences" not in session.claim()["metadata"]
