"""A home records when its desktop last stopped."""

from datetime import UTC, datetime

import pytest

from vdi_testkit.kube import name_of
from vdi_testkit.waiting import consistently, eventually

pytestmark = pytest.mark.api_only

CLAIM = "PersistentVolumeClaim"
LAST_USED = "vdi-operator.dev/last-used"
UNUSED_SINCE = "vdi-operator.dev/unused-since"


def recorded(kube, home):
    return kube.get(CLAIM, name_of(home))["metadata"]["annotations"].get(LAST_USED)


def is_recorded_since(kube, home, since):
    def is_since(text):
        return text and text[0].isdigit() and since <= datetime.fromisoformat(text) <= datetime.now(UTC)

    eventually(lambda: recorded(kube, home), is_since, what="the last use")


def now():
    return datetime.now(UTC).replace(microsecond=0)


def patches_of_homes(audit, namespace):
    return [write for write in audit.writes(namespace) if write.resource == "persistentvolumeclaims"]


def test_a_start_records_nothing_and_a_stop_costs_one_write(desktops, kube, audit, namespace):
    session = desktops.running()
    home, before = session.claim(), now()
    eventually(lambda: patches_of_homes(audit, namespace), what="the audit log to catch up")
    assert recorded(kube, home) is None
    audit.mark()

    session.suspend()

    is_recorded_since(kube, home, before)
    session.resume()
    consistently(lambda: patches_of_homes(audit, namespace), lambda writes: len(writes) == 1)


@pytest.mark.parametrize(
    ("policy", "cascade"),
    [("Retain", "Background"), ("Retain", "Foreground"), ("Delete", "Orphan")],
)
def test_a_kept_home_records_that_its_running_session_was_deleted(desktops, kube, policy, cascade):
    session = desktops.running(persistence={"reclaimPolicy": policy})
    home, before = session.claim(), now()

    kube.delete("VDISession", session.name, propagationPolicy=cascade)

    is_recorded_since(kube, home, before)
    eventually(
        lambda: kube.get(CLAIM, name_of(home))["metadata"]["annotations"].get(
            "vdi-operator.dev/last-template"
        ),
        lambda template: template == desktops.default_template.name,
    )


@pytest.mark.parametrize("earlier", ["2020-01-01T00:00:00Z", "last week"])
def test_a_log_out_replaces_what_was_recorded(desktops, kube, kubelet, earlier):
    session = desktops.running()
    home, before = session.claim(), now()
    kube.patch(CLAIM, name_of(home), {"metadata": {"annotations": {LAST_USED: earlier}}})

    kubelet.exit(session.pod(), 0)

    is_recorded_since(kube, home, before)


def test_deleting_a_stopped_session_is_no_use_of_its_home(desktops, kube):
    session = desktops.create(state="Suspended")
    session.reaches("Suspended", "Requested")
    home = session.claim()

    kube.delete("VDISession", session.name)

    consistently(lambda: recorded(kube, home), lambda text: text is None)


@pytest.mark.slow
def test_a_desktop_that_stopped_while_the_operator_was_down_is_recorded(desktops, kube, operator):
    session = desktops.running()
    home, before = session.claim(), now()

    with operator.stopped():
        session.edit(state="Suspended")
        kube.delete("Pod", name_of(session.pod()))
        eventually(lambda: not session.children("Pod"))

    is_recorded_since(kube, home, before)


@pytest.mark.slow
def test_a_home_whose_session_was_deleted_unseen_counts_as_unused_only_from_then(desktops, kube, operator):
    def annotations():
        return kube.get(CLAIM, name_of(home))["metadata"]["annotations"]

    session = desktops.running()
    home = session.claim()
    kube.patch(CLAIM, name_of(home), {"metadata": {"annotations": {LAST_USED: "2020-01-01T00:00:00Z"}}})

    with operator.stopped():
        session.delete()
        deleted = now()

    assert datetime.fromisoformat(eventually(lambda: annotations().get(UNUSED_SINCE))) >= deleted
    desktops.running()
    eventually(lambda: UNUSED_SINCE not in annotations())
