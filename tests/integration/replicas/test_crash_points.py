"""A crash after any one write leads to the same end as no crash, by the same creates and deletes.

Each crash point has a namespace of its own. From its last write on, the proxy lets nothing more through for that
namespace, so one real kill serves them all.
"""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import pytest

from vdi_testkit.fakes.job_runner import TASK_LABEL
from vdi_testkit.kube import condition
from vdi_testkit.vdi.backups import POLICY, back_up, record_of, request_backup
from vdi_testkit.vdi.outcome import outcome
from vdi_testkit.vdi.pools import Pool
from vdi_testkit.vdi.sessions import CLAIM, Desktops, Session, clear_namespace
from vdi_testkit.waiting import consistently, eventually


class Place:
    """A namespace with a template of its own, in which one scenario is played."""

    def __init__(self, kube, image):
        self.kube, self.desktops = kube, Desktops(kube, image)
        self.template = self.desktops.template(kube.namespace)
        self.session = Session(kube, "alice")

    def create(self, **spec):
        self.desktops.create(template=self.template, **spec)

    def run(self):
        self.create()
        self.session.reaches("Running")
        eventually(lambda: self.session.claim()["status"]["phase"] == "Bound")

    def shows(self, reason):
        session = self.session.read()
        status = session["status"]
        is_current = status["observedGeneration"] == session["metadata"]["generation"]
        return is_current and status.get("reason") == reason and not condition(status, "Reconciling")


def replace_session(place):
    place.session.delete()
    place.create()


def change_template(place):
    place.template.edit(image="other.invalid/desktop:2")
    place.session.restart()


def runs_the_new_image(place):
    status = place.session.status()
    pod = place.kube.get("Pod", status["podName"])
    return (
        pod["spec"]["containers"][0]["image"].endswith(":2")
        and status["podUid"] == pod["metadata"]["uid"]
        and place.shows("DesktopReady")
    )


def pool_is_full(place):
    # The pool's status may still be from before the claim. A new Pod's Secret is the pool's last create.
    return (
        len(place.kube.list("Pod")) == 2
        and len(place.kube.list("Secret")) == 3
        and all(pod["status"]["phase"] == "Running" for pod in place.kube.list("Pod"))
        and place.kube.get("VDIPool", "warm")["status"]["reason"] == "PoolReady"
    )


def run_with_backups(place):
    place.template.edit(persistence=POLICY)
    place.run()
    eventually(lambda: record_of(place.session)["status"]["reason"] == "Scheduled")


def has_no_job(place):
    return not any(place.kube.list(kind, TASK_LABEL) for kind in ("Job", "Pod", "Secret"))


def is_restored(place):
    return condition(place.kube.get("VDIRestore", "thesis")["status"], "Complete") and has_no_job(place)


def is_backed_up(place):
    return "lastBackup" in place.session.status() and has_no_job(place)


def leave_only_backups(place):
    run_with_backups(place)
    back_up(place.session)
    place.claim = place.session.status()["claimName"]
    place.session.delete()
    place.kube.delete(CLAIM, place.claim)
    eventually(lambda: place.kube.get("VDIHomeBackup", place.claim)["status"]["reason"] == "HomeMissing")
    eventually(lambda: has_no_job(place) and not place.kube.list(CLAIM))


def run_as_own_user(place):
    """A lock is cluster-scoped, so each place needs a user of its own."""
    place.create(user=place.kube.namespace)
    place.session.reaches("Running")


class Scenario(NamedTuple):
    prepare: object
    act: object
    is_done: object
    has_jobs: bool = False
    """A crash may then cost one more suspended Job, so the Pods that ran are compared in place of the creates."""


SCENARIOS = {
    "create": Scenario(lambda place: None, Place.create, lambda place: place.shows("DesktopReady")),
    "suspend": Scenario(
        Place.run, lambda place: place.session.edit(state="Suspended"), lambda place: place.shows("Requested")
    ),
    "resume": Scenario(
        lambda place: (place.run(), place.session.suspend()),
        lambda place: place.session.edit(state="Running"),
        lambda place: place.shows("DesktopReady"),
    ),
    "grow": Scenario(
        Place.run,
        lambda place: place.session.edit(persistence={"size": "20Gi"}),
        lambda place: (
            place.session.claim()["status"]["capacity"]["storage"] == "20Gi" and place.shows("DesktopReady")
        ),
    ),
    "template change": Scenario(Place.run, change_template, runs_the_new_image),
    "delete and recreate": Scenario(Place.run, replace_session, lambda place: place.shows("DesktopReady")),
    "expiry": Scenario(
        lambda place: (place.template.edit(lifecycle={"deleteAfterExpiry": "2s"}), place.run()),
        lambda place: place.session.edit(expiresAt="2020-01-01T00:00:00Z"),
        lambda place: [obj["kind"] for obj in outcome(place.kube)] == ["PersistentVolumeClaim"],
    ),
    "stop": Scenario(Place.run, lambda place: place.session.stop(), lambda place: place.shows("Stopped")),
    "lock": Scenario(
        run_as_own_user,
        lambda place: place.kube.create(
            "VDIUserLock", place.kube.namespace, spec={"user": place.kube.namespace}
        ),
        lambda place: place.shows("Locked"),
    ),
    "backup": Scenario(
        run_with_backups, lambda place: request_backup(place.session), is_backed_up, has_jobs=True
    ),
    "restore": Scenario(
        run_with_backups,
        lambda place: place.kube.create("VDIRestore", "thesis", spec={"session": "alice"}),
        is_restored,
        has_jobs=True,
    ),
    "erase": Scenario(
        leave_only_backups,
        lambda place: place.kube.patch(
            "VDIHomeBackup", place.claim, {"spec": {"eraseRequestedAt": "2026-01-01T00:00:00Z"}}
        ),
        lambda place: not place.kube.list("VDIHomeBackup") and has_no_job(place),
        has_jobs=True,
    ),
    "pool adoption": Scenario(
        lambda place: Pool.create(place.kube, place.template).reaches("PoolReady"),
        lambda place: place.create(persistence={"enabled": False}),
        lambda place: place.shows("DesktopReady") and pool_is_full(place),
    ),
}


def in_all(places, step):
    with ThreadPoolExecutor(len(places)) as threads:
        list(threads.map(step, places))


def creates_and_deletes(writes):
    return Counter(f"{call.method} {call.resource}" for call in writes if call.method != "PATCH")


@pytest.fixture
def new_place(kube, namespaces, minimal_desktop_image):
    places = []

    def new_place():
        places.append(Place(kube.within(namespaces.create()), minimal_desktop_image))
        return places[-1]

    yield new_place
    for place in places:
        clear_namespace(place.kube)


# These have the most writes, and each write costs a namespace with a running desktop.
SLOW = {"template change", "delete and recreate", "expiry", "pool adoption"}
SLOW |= {"stop", "lock", "backup", "restore", "erase"}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] if name in SLOW else []) for name in SCENARIOS]
)
def test_a_crash_after_each_write_in_turn_changes_nothing(
    request, proxy, start_replica, revive, new_place, name
):
    scenario = SCENARIOS[name]
    jobs = request.getfixturevalue("jobs") if scenario.has_jobs else None
    # Jobs in the namespaces that have crashed would otherwise keep the others from reaching their last write.
    replica = start_replica("--max-backup-jobs=100", kubeconfig=proxy.kubeconfig)
    first_write = {}

    def prepared(count):
        places = [new_place() for _ in range(count)]
        in_all(places, scenario.prepare)
        first_write.update({place.kube.namespace: len(proxy.writes) for place in places})
        return places

    def writes_in(namespace):
        # Events change nothing that a successor reads, so a crash after one is the crash before it.
        since = proxy.writes[first_write[namespace] :]
        return [call for call in since if call.namespace == namespace and call.resource != "events"]

    def result_of(place):
        if jobs:
            ran = [
                pod for pod in list(jobs.ran.values()) if pod["metadata"]["namespace"] == place.kube.namespace
            ]
            return outcome(place.kube, "VDIRestore", "VDIHomeBackup", "Job"), len(ran)
        return outcome(place.kube), creates_and_deletes(writes_in(place.kube.namespace))

    [clean] = prepared(1)
    scenario.act(clean)
    eventually(lambda: scenario.is_done(clean))

    places = prepared(len(writes_in(clean.kube.namespace)))
    eventually(lambda: replica.is_idle() and scenario.is_done(clean))
    expected = result_of(clean)
    last_write = {place.kube.namespace: number for number, place in enumerate(places, 1)}

    def has_crashed(namespace):
        return namespace in last_write and len(writes_in(namespace)) >= last_write[namespace]

    proxy.lose_replies(lambda call: has_crashed(call.namespace))
    proxy.refuse(500, lambda call: has_crashed(call.namespace))
    in_all(places, scenario.act)
    for place in places:
        eventually(lambda place=place: has_crashed(place.kube.namespace) or scenario.is_done(place))
    assert has_crashed(places[0].kube.namespace)
    replica.kill()
    proxy.mend()
    revive(replica)

    for place in places:
        eventually(lambda place=place: scenario.is_done(place))
    eventually(replica.is_idle)
    for place in places:
        what = f"the end of a clean run, after a crash at write {last_write[place.kube.namespace]}"
        eventually(lambda place=place: result_of(place), lambda found: found == expected, what=what)

    # Reading every namespace at every poll is costly, so only those with new writes are read until the end.
    settled, everywhere = len(proxy.writes), [clean, *places]

    def written_since():
        written = {call.namespace for call in proxy.writes[settled:]}
        return [place for place in everywhere if place.kube.namespace in written]

    consistently(lambda: [result_of(place) == expected for place in written_since()], all)
    assert [result_of(place) for place in everywhere] == [expected] * len(everywhere)


def test_the_proxy_kills_the_operator_at_the_write_that_it_was_told(proxy, start_replica, revive, desktops):
    replica = start_replica(kubeconfig=proxy.kubeconfig)
    proxy.crash_after(2, replica.kill, lambda call: call.namespace == desktops.kube.namespace)

    session = desktops.create()

    eventually(replica.is_running, lambda running: not running)
    assert len(session.children()) == 2
    revive(replica)
    session.reaches("Running")
