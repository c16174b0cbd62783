"""Since when a home counts as unused, which is what `purge --unused-for` deletes by."""

import pytest

from vdi_operator.actions.homes import HomeUse
from vdi_operator.api.session import read_session
from vdi_operator.workload.pvc import Pvc


def on(year):
    return f"{year}-01-01T00:00:00Z"


def metadata(created, annotations):
    annotations = {f"vdi-operator.dev/{name}": value for name, value in annotations.items()}
    stored = {"uid": "1", "resourceVersion": "1", "generation": 1, "creationTimestamp": on(created)}
    return {"name": "ada", "annotations": annotations} | stored


def home(annotations=None):
    spec = {"resources": {"requests": {"storage": "1Gi"}}}
    return Pvc.read({"metadata": metadata(2020, annotations or {}), "spec": spec})


def session(stopped=2020, created=2020, annotations=None, spec=None, **status):
    ready = {"type": "Ready", "status": "False", "reason": "Idle", "message": "", "observedGeneration": 1}
    conditions = [ready | {"lastTransitionTime": on(stopped)}]
    return read_session(
        {
            "metadata": metadata(created, annotations or {}),
            "spec": {"user": "ada", "template": "xfce"} | (spec or {}),
            "status": {"observedGeneration": 1, "phase": "Suspended", "conditions": conditions} | status,
        }
    )


CASES = {
    "never used": (home(), session(), 2020),
    "used before the record was kept": (home(), session(stopped=2024), 2024),
    "its last stop went unrecorded": (home({"last-used": on(2021)}), session(stopped=2024), 2024),
    "recorded": (home({"last-used": on(2025)}), session(stopped=2024), 2025),
    "taken back by a new session": (home({"last-used": on(2021)}), session(created=2025), 2025),
    "woken in vain": (home(), session(lastActivityTime=on(2023)), 2023),
    "running for years": (home({"last-used": on(2021)}), session(phase="Running", podName="pod"), None),
    "still stopping": (home(), session(podName="pod"), None),
    "waiting to start": (home(), session(phase="Pending"), None),
    "woken just now": (home(), session(annotations={"wake": "new"}), None),
    "its session is unreadable": (home(), session(spec={"state": "Frozen"}), None),
    "retained": (home({"last-used": on(2021), "unused-since": on(2022)}), None, 2022),
    "retained, and not yet seen by the operator": (home({"last-used": on(2021)}), None, None),
    "retained, with a record that is no time": (home({"unused-since": "long ago"}), None, None),
    "restored from a copy": (home({"unused-since": on(2010)}), None, 2020),
}


@pytest.mark.parametrize(("pvc", "its_session", "year"), CASES.values(), ids=CASES)
def test_a_home_is_unused_only_since_its_latest_sign_of_use(pvc, its_session, year):
    since = HomeUse(pvc, its_session, mounted=False).unused_since

    assert (since and since.year) == year
    assert HomeUse(pvc, its_session, mounted=True).unused_since is None
