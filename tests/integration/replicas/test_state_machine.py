"""User actions, Pod outcomes and faults in any order. `make soak` runs more of them, from a new seed."""

import contextlib
import os
import secrets
from dataclasses import dataclass

from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from vdi_testkit.invariants import History
from vdi_testkit.kube import NotFound, name_of, uid
from vdi_testkit.pools import Pool
from vdi_testkit.sessions import SESSION_LABEL, Desktops, Session
from vdi_testkit.waiting import consistently, eventually

EXAMPLES, SEED = int(os.environ.get("SOAK_EXAMPLES", 6)), int(os.environ.get("SOAK_SEED", 1))

names = st.sampled_from(["a", "b"])
users = st.sampled_from(["ann", "ben"])
homes = st.sampled_from([{}, {"reclaimPolicy": "Delete"}, {"enabled": False}])


@dataclass
class Asked:
    """What the test has done to a session, and so may expect of it."""

    session: Session
    state: str = "Running"
    size: int = 10
    template_exists: bool = True
    may_be_logged_out: bool = False
    pod: str | None = None
    """The UID of a desktop that nothing has had a reason to stop since it was seen running."""


class Namespace(RuleBasedStateMachine):
    def __init__(self, desktops, proxy, kubelet, crash):
        super().__init__()
        self.desktops, self.kube, self.proxy, self.kubelet, self.crash = (
            desktops,
            desktops.kube,
            proxy,
            kubelet,
            crash,
        )
        self.asked = {}
        self.history = History(self.kube).__enter__()
        Pool.create(self.kube, desktops.default_template)
        labels = {"app.kubernetes.io/managed-by": "vdi-operator", SESSION_LABEL: "a"}
        self.foreign = self.kube.create(
            "Service", "foreign", metadata={"labels": labels}, spec={"clusterIP": "None"}
        )

    @initialize(first=homes, second=homes)
    def begin(self, first, second):
        self.replace("a", "ann", first)
        self.replace("b", "ben", second)
        self.settle()

    @rule(name=names, user=users, home=homes)
    def replace(self, name, user, home):
        if name in self.asked:
            self.kube.delete("VDISession", name)
        self.asked[name] = Asked(self.desktops.create(name, user=user, persistence=home))

    @rule(
        name=names,
        action=st.sampled_from(["suspend or resume", "wake", "restart", "grow", "resize", "retarget"]),
    )
    def act(self, name, action):
        asked = self.asked[name]
        session = asked.session
        if action == "suspend or resume":
            asked.state, asked.pod = "Running" if asked.state == "Suspended" else "Suspended", None
            session.edit(state=asked.state)
        elif action == "wake":
            session.wake()
        elif action == "restart":
            asked.pod = None
            annotations = {"vdi-operator.dev/restart": session.status().get("podUid")}
            self.kube.patch("VDISession", name, {"metadata": {"annotations": annotations}})
        elif action == "grow":
            asked.size += 1
            session.edit(persistence={"size": f"{asked.size}Gi"})
        elif action == "resize":
            session.edit(resources={"memory": "300Mi"})
        else:
            asked.template_exists = not asked.template_exists
            session.edit(template=self.desktops.default_template.name if asked.template_exists else "missing")

    @rule()
    def edit_template(self):
        self.desktops.default_template.edit(image=f"other.invalid/desktop:{secrets.token_hex(4)}")

    @rule(name=names, how=st.sampled_from(["log out", "evict", "Pod", "Service", "Secret", "NetworkPolicy"]))
    def befall(self, name, how):
        asked = self.asked[name]
        with contextlib.suppress(LookupError):
            for child in asked.session.children("Pod" if how[0].islower() else how):
                if uid(child) == uid(self.foreign):
                    continue
                if child["kind"] == "Pod":
                    asked.pod = None
                if how[0].isupper():
                    self.kube.delete(how, name_of(child))
                elif child["status"]["phase"] == "Running":
                    asked.may_be_logged_out |= how == "log out"
                    self.kubelet.exit(child, 0) if how == "log out" else self.kubelet.evict(child)

    @rule(code=st.sampled_from([409, 410, 429, 500, 503]), times=st.integers(1, 4))
    def refuse_writes(self, code, times):
        self.proxy.refuse(code, times=times)

    @rule(method=st.sampled_from(["POST", "PATCH", "DELETE"]))
    def lose_replies(self, method):
        self.proxy.lose_replies(lambda call: call.is_write and call.method == method)

    @rule(resource=st.sampled_from(["pods", "vdisessions", "persistentvolumeclaims", "networkpolicies"]))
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

    def is_as_asked(self, session, asked):
        status = session["status"]
        pods = [
            (uid(pod), pod["status"]["phase"], "deletionTimestamp" in pod["metadata"])
            for pod in asked.session.children("Pod")
        ]
        if status["observedGeneration"] != session["metadata"]["generation"]:
            return False
        if status["phase"] == "Running":
            restarting = (
                session["metadata"].get("annotations", {}).get("vdi-operator.dev/restart") == status["podUid"]
            )
            if asked.state != "Running" or restarting or pods != [(status["podUid"], "Running", False)]:
                return False
            asked.pod = asked.pod or (None if asked.may_be_logged_out else status["podUid"])
            return True
        if asked.state == "Suspended" or (asked.may_be_logged_out and status.get("stoppedBy")):
            return status["phase"] == "Suspended" and not pods
        return not asked.template_exists and status["reason"] == "TemplateNotFound"

    def teardown(self):
        try:
            self.settle()
            writes = []
            eventually(
                lambda: (
                    writes.append(len(self.own_writes()))
                    or consistently(lambda: len(self.own_writes()), duration=1)
                ),
                lambda count: count == writes[-1],
                what="6: the writes to end",
            )
            assert self.kube.get("Service", "foreign") == self.foreign, (
                "8: an object of someone else's was changed"
            )
            assert self.history.violations(self.own_writes()) == []
        finally:
            self.history.__exit__()
            with contextlib.suppress(NotFound):
                for kind in ("VDISession", "VDIPool"):
                    self.kube.delete_all(kind)

    def own_writes(self):
        return [call for call in self.proxy.writes if call.namespace == self.kube.namespace]


def test_the_invariants_hold_in_any_order_of_events(
    proxy, start_replica, revive, kube, kubelet, namespaces, minimal_desktop_image
):
    replica = start_replica("--watch-timeout=2", kubeconfig=proxy.kubeconfig)

    @seed(SEED)
    def machine():
        desktops = Desktops(kube.within(namespaces.create()), minimal_desktop_image)
        return Namespace(desktops, proxy, kubelet, crash=lambda: revive(replica))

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
