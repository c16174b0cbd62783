"""User actions, Pod outcomes and faults in any order. `make soak` runs more of them, from a new seed."""

import contextlib
import os
import secrets
import time
from dataclasses import dataclass

from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from vdi_testkit.fakes.job_runner import TASK_LABEL
from vdi_testkit.kube import NotFound, name_of, uid
from vdi_testkit.vdi.backups import POLICY, back_up, create_restore, request_backup
from vdi_testkit.vdi.invariants import History
from vdi_testkit.vdi.pools import Pool
from vdi_testkit.vdi.sessions import CLAIM, SESSION_LABEL, Desktops, Session, clear_namespace
from vdi_testkit.waiting import consistently, eventually

EXAMPLES, SEED = int(os.environ.get("SOAK_EXAMPLES", 6)), int(os.environ.get("SOAK_SEED", 1))

CROWDED_OUT = "c"

names = st.sampled_from(["a", "b"])
watched = st.sampled_from(
    [
        "pods",
        "vdisessions",
        "vditemplates",
        "persistentvolumeclaims",
        "networkpolicies",
        "jobs",
        "vdihomebackups",
        "vdirestores",
    ]
)
users = st.sampled_from(["ann", "ben"])
homes = st.sampled_from([{}, {"reclaimPolicy": "Delete"}, {"enabled": False}])
codes = st.sampled_from([409, 410, 429, 500, 503])


@dataclass
class Asked:
    """What the test has done to a session, and so may expect of it."""

    session: Session
    user: str
    state: str = "Running"
    size: int = 10
    has_home: bool = True
    template_exists: bool = True
    may_be_logged_out: bool = False
    """A stop request has the same effect as a logout."""
    is_logged_out: bool = False
    """Status has shown the logout, so the next wake must start it."""
    pod: str | None = None
    """The UID of a desktop that nothing has had a reason to stop since it was seen running."""


def squat(kube, name):
    """Someone else's Service and home, under the name of a session's children."""
    labels = {"app.kubernetes.io/managed-by": "vdi-operator", SESSION_LABEL: CROWDED_OUT}
    whose = {SESSION_LABEL: CROWDED_OUT, "vdi-operator.dev/user": "someone-else"}
    home = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    return [
        kube.create("Service", name, metadata={"labels": labels}, spec={"clusterIP": "None"}),
        kube.create(CLAIM, name, metadata={"labels": labels, "annotations": whose}, spec=home),
    ]


def ownership_of(obj):
    return [obj["metadata"].get(field) for field in ("uid", "labels", "ownerReferences", "deletionTimestamp")]


class Namespace(RuleBasedStateMachine):
    def __init__(self, desktops, proxy, kubelet, crash, squatted_name):
        super().__init__()
        self.desktops, self.kube, self.proxy, self.kubelet, self.crash = (
            desktops,
            desktops.kube,
            proxy,
            kubelet,
            crash,
        )
        self.asked, self.locked = {}, set()
        desktops.default_template.edit(persistence=POLICY)
        self.history = History(self.kube).__enter__()
        Pool.create(self.kube, desktops.default_template)
        self.squatters = squat(self.kube, squatted_name)
        self.crowded_out = desktops.create(CROWDED_OUT)

    @initialize(first=homes, second=homes, code=codes)
    def begin(self, first, second, code):
        """Has a refusal, a lost reply and a backup for certain. Whether a later rule causes one depends on timing."""
        refused, unanswered = len(self.proxy.refused), len(self.proxy.unanswered)
        self.refuse_writes(code, times=1)
        self.lose_replies("POST")
        self.replace("a", "ann", first)
        self.replace("b", "ben", second)
        eventually(lambda: self.proxy.refused[refused:], what="a write to be refused")
        eventually(lambda: self.proxy.unanswered[unanswered:], what="a reply to be lost")
        self.settle()
        if self.asked["a"].has_home:
            assert back_up(self.asked["a"].session)["lastBackup"]

    @rule(name=names, user=users, home=homes)
    def replace(self, name, user, home):
        if name in self.asked:
            self.kube.delete("VDISession", name)
        self.asked[name] = Asked(
            self.desktops.create(name, user=user, persistence=home), user, has_home=home.get("enabled", True)
        )
        self.let_it_act()

    def let_it_act(self):
        """Waits briefly for the operator's next write, or the next rule might end a fault that no call has met."""
        calls, deadline = self.calls(), time.monotonic() + 0.3
        while self.calls() == calls and time.monotonic() < deadline:
            time.sleep(0.01)

    def calls(self):
        return len(self.proxy.writes) + len(self.proxy.refused)

    @rule(
        name=names,
        action=st.sampled_from(
            ["suspend or resume", "wake", "stop", "restart", "grow", "resize", "retarget"]
        ),
    )
    def act(self, name, action):
        asked = self.asked[name]
        session = asked.session
        if action == "suspend or resume":
            asked.state, asked.pod = "Running" if asked.state == "Suspended" else "Suspended", None
            session.edit(state=asked.state)
        elif action == "wake":
            session.wake()
            if asked.is_logged_out:
                asked.is_logged_out = asked.may_be_logged_out = False
        elif action == "stop":
            asked.pod, asked.may_be_logged_out, asked.is_logged_out = None, True, False
            session.stop()
        elif action == "restart":
            asked.pod = None
            session.restart()
        elif action == "grow":
            asked.size += 1
            session.edit(persistence={"size": f"{asked.size}Gi"})
        elif action == "resize":
            session.edit(resources={"memory": "300Mi"})
        else:
            asked.template_exists = not asked.template_exists
            session.edit(template=self.desktops.default_template.name if asked.template_exists else "missing")
        self.let_it_act()

    @rule(user=users)
    def lock_or_unlock(self, user):
        if user in self.locked:
            self.kube.delete("VDIUserLock", user)
        else:
            self.kube.create("VDIUserLock", user, spec={"user": user.upper()})
        self.locked ^= {user}
        for asked in self.asked.values():
            asked.pod = None if asked.user == user else asked.pod
        self.let_it_act()

    @rule(name=names, action=st.sampled_from(["back up", "restore", "restore in place", "delete the Jobs"]))
    def use_backups(self, name, action):
        if action == "back up":
            request_backup(self.asked[name].session)
        elif action == "delete the Jobs":
            self.kube.request("DELETE", self.kube.path("Job"), {"propagationPolicy": "Foreground"})
        else:
            create_restore(self.kube, name, inPlace=action == "restore in place")
        self.let_it_act()

    @rule()
    def edit_template(self):
        self.desktops.default_template.edit(image=f"other.invalid/desktop:{secrets.token_hex(4)}")

    @rule(name=names, how=st.sampled_from(["log out", "evict", "Pod", "Service", "Secret", "NetworkPolicy"]))
    def break_child(self, name, how):
        asked = self.asked[name]
        with contextlib.suppress(LookupError):
            for child in asked.session.children("Pod" if how[0].islower() else how):
                if child["kind"] == "Pod":
                    asked.pod = None
                if how[0].isupper():
                    self.kube.delete(how, name_of(child))
                elif child["status"]["phase"] == "Running":
                    asked.may_be_logged_out |= how == "log out"
                    asked.is_logged_out = False
                    self.kubelet.exit(child, 0) if how == "log out" else self.kubelet.evict(child)
        self.let_it_act()

    @rule(code=codes, times=st.integers(1, 4))
    def refuse_writes(self, code, times):
        self.proxy.refuse(code, times=times)

    @rule(method=st.sampled_from(["POST", "PATCH", "DELETE"]))
    def lose_replies(self, method):
        self.proxy.lose_replies(lambda call: call.is_write and call.method == method)

    @rule(resource=watched)
    def lag(self, resource):
        self.proxy.lag_watches(0.5, resource)

    @rule(how=st.sampled_from(["cut", "expire", "stall", "crash"]))
    def interrupt(self, how):
        self.crash() if how == "crash" else self.proxy.break_watches(how)

    @rule()
    def settle(self):
        self.proxy.mend()
        for asked in self.asked.values():
            status = eventually(
                asked.session.read, lambda found, asked=asked: self.is_as_asked(found, asked), timeout=60
            )["status"]
            assert asked.pod in (None, status.get("podUid")), "4: a desktop was stopped without a reason"
            asked.is_logged_out = status.get("stoppedBy") in ("LoggedOut", "Stopped")

    def is_as_asked(self, session, asked):
        status = session["status"]
        pods = [
            (uid(pod), pod["status"]["phase"], "deletionTimestamp" in pod["metadata"])
            for pod in asked.session.children("Pod")
        ]
        if status["observedGeneration"] != session["metadata"]["generation"]:
            return False
        if (asked.user in self.locked) != (status["reason"] == "Locked") and asked.template_exists:
            return False
        if asked.user in self.locked:
            return not pods
        if status["phase"] == "Running":
            restarting = (
                session["metadata"].get("annotations", {}).get("vdi-operator.dev/restart") == status["podUid"]
            )
            if asked.state != "Running" or restarting or pods != [(status["podUid"], "Running", False)]:
                return False
            asked.pod = asked.pod or (None if asked.may_be_logged_out else status["podUid"])
            return not asked.template_exists or self.is_whole(asked)
        if asked.state == "Suspended" or (asked.may_be_logged_out and status.get("stoppedBy")):
            return status["phase"] == "Suspended" and not pods
        return not asked.template_exists and status["reason"] == "TemplateNotFound"

    def is_whole(self, asked):
        for kind in ("Service", "Secret", "NetworkPolicy"):
            self.kube.get(kind, asked.session.status()["serviceName"])
        size = asked.has_home and asked.session.claim()["spec"]["resources"]["requests"]["storage"]
        return not size or int(size.removesuffix("Gi")) >= asked.size

    def teardown(self):
        try:
            self.settle()
            eventually(
                self.unfinished_backups,
                lambda left: not left,
                what="every backup and restore to end",
                timeout=60,
            )
            self.crowded_out.reaches("Failed", "NameConflict")
            self.kube.delete("VDISession", CROWDED_OUT)
            self.crash()  # A stalled watch or a back-off may still owe a write.
            written = eventually(self.writes_once_quiet, what="6: the writes to end")
            self.crash()
            consistently(
                self.own_writes, lambda writes: writes == written, what="6: no write after a restart"
            )
            for squatter in self.squatters:
                found = self.kube.get(squatter["kind"], name_of(squatter))
                assert ownership_of(found) == ownership_of(squatter), (
                    "8: an object of someone else's was changed"
                )
            assert self.history.violations(self.own_writes()) == []
        finally:
            self.history.__exit__()
            with contextlib.suppress(NotFound):
                clear_namespace(self.kube)
            for user in self.locked:
                self.kube.delete("VDIUserLock", user)

    def unfinished_backups(self):
        restores = [
            one
            for one in self.kube.list("VDIRestore")
            if one["status"].get("reason", "Waiting") in ("Waiting", "Restoring")
        ]
        records = [one for one in self.kube.list("VDIHomeBackup") if "jobUid" in one["status"]]
        return [*restores, *records, *self.kube.list("Job"), *self.kube.list("Secret", TASK_LABEL)]

    def writes_once_quiet(self):
        written = self.own_writes()
        return consistently(self.own_writes, lambda writes: writes == written, duration=1)

    def own_writes(self):
        return [call for call in self.proxy.writes if call.namespace == self.kube.namespace]


def test_the_invariants_hold_in_any_order_of_events(
    proxy, start_replica, revive, kube, kubelet, namespaces, minimal_desktop_image, jobs
):
    replica = start_replica("--watch-timeout=2", kubeconfig=proxy.kubeconfig)
    sample = Desktops(kube, minimal_desktop_image).running(CROWDED_OUT)
    squatted_name = sample.status()["claimName"]
    kube.delete("VDISession", CROWDED_OUT)

    def crash():
        revive(replica)
        eventually(replica.is_idle)

    @seed(SEED)
    def machine():
        desktops = Desktops(kube.within(namespaces.create()), minimal_desktop_image)
        return Namespace(desktops, proxy, kubelet, crash, squatted_name)

    # A real cluster does not repeat itself, so there is no shrinking.
    run_state_machine_as_test(
        machine,
        settings=settings(
            max_examples=EXAMPLES,
            stateful_step_count=20,
            phases=[Phase.generate],
            deadline=None,
            database=None,
            derandomize=False,
            suppress_health_check=list(HealthCheck),
        ),
    )
    assert "Traceback" not in replica.logs()
