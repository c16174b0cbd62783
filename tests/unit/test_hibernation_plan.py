"""The planner against a node that answers late, wrongly or never, in any order of events."""

import json
from dataclasses import replace
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import NOW, session, stored, template

from vdi_operator.api.names import (
    CHECKPOINT_REPORT_ANNOTATION,
    CHECKPOINT_REQUEST_ANNOTATION,
    KEY_ANNOTATION,
    START_REPORT_ANNOTATION,
)
from vdi_operator.api.resources import PODS, POLICIES, PVCS, SECRETS, SERVICES
from vdi_operator.api.session import State
from vdi_operator.kube.writes import Create, Delete
from vdi_operator.policy.limits import ActivityReports
from vdi_operator.session.plan import plan
from vdi_operator.session.snapshot import GatewayAddress, Snapshot
from vdi_operator.session.steps import FindStore, ReadWarning
from vdi_operator.workload.checkpoints import CheckpointAnnotations, token_hash
from vdi_operator.workload.network_policy import NetworkPolicy, Rules
from vdi_operator.workload.password import KeyRing
from vdi_operator.workload.pod_state import Pod
from vdi_operator.workload.pvc import Pvc
from vdi_operator.workload.secret import Secret
from vdi_operator.workload.service import Service

OLD_KEY, NEW_KEY, STORE = b"k" * 32, b"n" * 32, "0123456789abcdef"
CHILDREN = {
    PVCS: ("pvc", Pvc),
    SERVICES: ("service", Service),
    SECRETS: ("secret", Secret),
    POLICIES: ("network_policy", NetworkPolicy),
}


class World:
    """Carries out plans. Each method is something that a person, the clock or the node does."""

    def __init__(self, lifecycle=None, **spec):
        made = template(hibernation={"enabled": True}, lifecycle=lifecycle or {})
        self.snapshot = Snapshot(
            session=session(**spec),
            template=made,
            template_of_pod=made,
            keys=KeyRing.of({"current": OLD_KEY}),
            gateway=GatewayAddress("vdi-system"),
            reports=ActivityReports(since=NOW - timedelta(days=1)),
            stores={STORE: True},
        )
        self.now, self.pod, self.pods_made = NOW, None, 0
        self.lost_programs = []
        """The `state` at each delete of a ready Pod whose checkpoint status did not name."""
        self.settle()
        self.kubelet()

    @property
    def status(self):
        return self.snapshot.session.status

    @property
    def annotations(self):
        return CheckpointAnnotations.on(Pod.read(self.pod).meta)

    def change(self, **fields):
        self.snapshot = replace(self.snapshot, **fields)

    def settle(self):
        for _ in range(20):
            self.change(pod=self.pod and Pod.read(self.pod))
            planned = plan(self.snapshot, self.now)
            if planned.status == self.status:
                return self
            for step in planned.steps:
                self._apply(step)
            if planned.status:
                self.change(session=replace(self.snapshot.session, status=planned.status))
        raise AssertionError("The plan does not converge.")

    def _apply(self, step):
        assert not isinstance(step, FindStore)
        if isinstance(step, ReadWarning):
            self.change(warnings={step.meta.uid: None})
        elif step.resource is not PODS:
            field, kind = CHILDREN[step.resource]
            if isinstance(step, Create | Delete):
                self.change(**{field: kind.read(stored(step.body)) if isinstance(step, Create) else None})
            elif step.resource is POLICIES and "/spec" in step.fields:
                patched = replace(self.snapshot.network_policy, rules=Rules.of(step.fields["/spec"]))
                self.change(network_policy=patched)
        elif isinstance(step, Create):
            self.pods_made += 1
            self.pod = stored(step.body)
            self.pod["metadata"] |= {
                "uid": f"pod-{self.pods_made}",
                "creationTimestamp": self.now.isoformat(),
            }
        elif isinstance(step, Delete):
            saved = self.status.checkpoint and self.status.checkpoint.pod_uid == step.meta.uid
            assert not saved or self.annotations.report.store
            if self.snapshot.pod.ready_since and not saved:
                self.lost_programs.append(self.snapshot.session.spec.state)
            self.pod["metadata"]["deletionTimestamp"] = self.now.isoformat()
        else:
            merged = self.pod["metadata"]["annotations"] | step.metadata["annotations"]
            self.pod["metadata"]["annotations"] = {name: value for name, value in merged.items() if value}

    def ask_for(self, state, restart=None):
        old = self.snapshot.session
        annotations = {**old.meta.annotations, **({"vdi-operator.dev/restart": restart} if restart else {})}
        meta = replace(old.meta, generation=old.meta.generation + 1, annotations=annotations)
        self.change(session=replace(old, meta=meta, spec=old.spec.model_copy(update={"state": State(state)})))
        return self.settle()

    def annotate(self, name, value):
        old = self.snapshot.session
        meta = replace(old.meta, annotations={**old.meta.annotations, f"vdi-operator.dev/{name}": value})
        self.change(session=replace(old, meta=meta))
        return self.settle()

    def wait(self, minutes):
        self.now += timedelta(minutes=minutes)
        return self.settle()

    def schedule(self):
        if self.pod:
            self.pod["spec"]["nodeName"] = "node"
        return self.settle()

    def kubelet(self):
        if self.pod and "deletionTimestamp" in self.pod["metadata"]:
            self.pod = None
        elif self.pod and not self.pod["status"]:
            self.pod["spec"]["nodeName"] = "node"
            self.pod["status"] = {
                "conditions": [
                    {"type": "Ready", "status": "True", "lastTransitionTime": self.now.isoformat()}
                ],
                "containerStatuses": [{"name": "desktop", "ready": True, "state": {"running": {}}}],
            }
        return self.settle()

    def agent(self, **report):
        if (
            self.pod
            and self.annotations.request
            and not (self.annotations.report and self.annotations.report.is_final)
        ):
            report = {
                "request": self.annotations.request.time.isoformat(),
                "time": self.now.isoformat(),
                **report,
            }
            self.pod["metadata"]["annotations"][CHECKPOINT_REPORT_ANNOTATION] = json.dumps(report)
        elif self.pod and self.annotations.thawing:
            del self.pod["metadata"]["annotations"][CHECKPOINT_REPORT_ANNOTATION]
        return self.settle()

    def reject(self):
        if self.pod and not self.pod["status"]:
            self.pod["spec"]["nodeName"] = "node"
            self.pod["status"] = {"phase": "Failed", "reason": "OutOfmemory"}
        return self.settle()

    def restore_beside_a_broken_sidecar(self):
        self.pod["spec"]["nodeName"] = "node"
        self.pod["metadata"]["annotations"][START_REPORT_ANNOTATION] = '{"reason": "Restored"}'
        self.pod["status"]["containerStatuses"] = [
            {"name": "desktop", "state": {"running": {}}},
            {"name": "sidecar", "state": {"waiting": {"reason": "ErrImagePull"}}},
        ]
        return self.settle()

    def hibernate(self):
        return self.ask_for("Hibernated").agent(store=STORE, size=5).kubelet()

    def shows(self):
        return self.status.phase, self.status.reason


def test_the_stop_annotation_hibernates_and_a_failed_checkpoint_ends_no_program():
    world = World().annotate("stop", "1")
    assert world.shows() == ("Running", "Checkpointing")
    assert world.agent(fault="no room").status.condition("Stalled").reason == "CheckpointFailed"
    assert world.wait(6).agent(store=STORE).kubelet().shows() == ("Hibernated", "Stopped")
    assert world.annotate("wake", "1").annotations.restores == "pod-1"
    assert world.lost_programs == []


def restore_variable(world):
    variables = world.pod["spec"]["containers"][0]["env"]
    return next((entry["value"] for entry in variables if entry["name"] == "VDI_RESTORE"), None)


ACTIONS = st.sampled_from(
    [
        *[("ask_for", {"state": state}) for state in ("Hibernated", "Hibernated", "Running", "Suspended")],
        *[("agent", report) for report in ({}, {"store": STORE}, {"store": STORE}, {"fault": "no room"})],
        *[("wait", {"minutes": minutes}) for minutes in (1, 11)],
        *[("kubelet", {})] * 3,
        ("schedule", {}),
        ("reject", {}),
        ("annotate", {"name": "wake", "value": "1"}),
        ("annotate", {"name": "activity", "value": "1"}),
        *[("annotate", {"name": "stop", "value": value}) for value in "12"],
    ]
)


@settings(max_examples=150)
@given(st.lists(ACTIONS, min_size=5, max_size=25))
def test_only_a_suspend_ends_programs_that_are_not_in_a_checkpoint(actions):
    world = World({"idleTimeout": "10m"})
    for action, arguments in actions:
        getattr(world, action)(**arguments)
        assert set(world.lost_programs) <= {"Suspended"}
        assert world.status.phase != "Hibernated" or world.status.checkpoint
    for _ in range(2):
        world.ask_for("Running").wait(1).annotate("wake", str(world.now)).agent().kubelet().kubelet()
    assert world.shows() == ("Running", "DesktopReady")
    assert (world.annotations.request, world.status.checkpoint) == (None, None)


def test_the_token_that_opens_a_checkpoint_appears_only_in_the_pod_that_restores_it():
    world = World().ask_for("Hibernated")
    seal = world.annotations.request.seal
    assert world.agent(store=STORE).kubelet().shows() == ("Hibernated", "Requested")

    token = restore_variable(world.ask_for("Running")).partition(":")[2]

    assert token_hash(token) == seal
    # Stored checkpoints are sealed with it, so how it is derived must not change.
    assert token == "fcdef65d34ce8f7da56c076b952fca2ffbf2192fdda63ecfb4b80271c494d3ef"
    assert token not in json.dumps([world.pod["metadata"], world.status.to_json()])
    assert world.pod["spec"]["nodeSelector"] == {"vdi-operator.dev/checkpoint-store": STORE}
    assert world.kubelet().status.condition("RestartRequired") is None


def test_a_failure_is_reported_and_tried_again_and_an_old_report_counts_for_nothing():
    world = World().ask_for("Hibernated").agent(fault="no room")
    assert (world.shows(), "no room" in world.status.message) == (("Running", "CheckpointFailed"), True)
    stale = json.dumps({"request": world.annotations.request.time.isoformat(), "store": STORE})

    assert world.wait(5).shows() == ("Running", "Checkpointing")
    for report in (stale, "garbage", '{"request": 1e999}'):
        world.pod["metadata"]["annotations"][CHECKPOINT_REPORT_ANNOTATION] = report
        assert world.settle().shows() == ("Running", "Checkpointing")
    assert "does not answer" in world.wait(1).status.message
    assert world.agent(store=STORE).kubelet().shows() == ("Hibernated", "Requested")


def test_input_during_an_idle_checkpoint_calls_it_off():
    world = World({"idleTimeout": "10m"}).wait(5).wait(5).agent()
    assert world.shows() == ("Running", "Checkpointing")

    world.annotate("activity", "1")

    assert CHECKPOINT_REQUEST_ANNOTATION not in world.pod["metadata"]["annotations"]
    assert "frozen until" in world.status.message
    assert world.agent().shows() == ("Running", "DesktopReady")
    assert world.wait(5).wait(5).agent(store=STORE).kubelet().shows() == ("Hibernated", "Idle")


def test_a_checkpoint_that_keeps_failing_is_no_way_round_a_time_limit():
    world = World({"maxRunTime": "1h"}).ask_for("Hibernated").agent(fault="no room").wait(60).kubelet()
    assert (world.pod, world.status.phase) == (None, "Suspended")


def test_a_restore_that_has_begun_finishes_before_the_next_checkpoint():
    world = World().hibernate().ask_for("Running").schedule().ask_for("Hibernated")
    assert "deletionTimestamp" not in world.pod["metadata"]
    assert world.kubelet().agent(store=STORE).kubelet().status.checkpoint.pod_uid == "pod-2"


def test_a_pod_that_its_node_turns_away_leaves_the_checkpoint_for_the_next():
    world = World().hibernate().ask_for("Running").reject().wait(1).kubelet()
    assert (world.pod["metadata"]["uid"], world.annotations.restores) == ("pod-3", "pod-1")


def test_restored_programs_are_kept_although_the_pod_is_outdated_or_never_gets_ready():
    world = World().hibernate().ask_for("Running").schedule()
    world.change(template=template(hibernation={"enabled": True}, env=[{"name": "NEW", "value": "1"}]))
    assert "deletionTimestamp" not in world.settle().restore_beside_a_broken_sidecar().pod["metadata"]

    assert world.hibernate().status.checkpoint.pod_uid == "pod-2"


def test_a_home_that_was_replaced_meanwhile_gives_a_cold_start():
    world = World().hibernate()
    pvc = world.snapshot.pvc
    world.change(pvc=replace(pvc, meta=replace(pvc.meta, uid="from-a-backup")))

    assert "its home has been replaced" in world.ask_for("Running").status.last_start.message
    assert restore_variable(world) is None


def test_suspending_expiring_and_restarting_each_give_the_checkpoint_up():
    suspended = World().hibernate().ask_for("Suspended")
    expired = World({"maxLifetime": "1h"}).hibernate().wait(60)
    restarted = World().hibernate().ask_for("Running").annotate("restart", "pod-2").kubelet()
    restarted_asleep = World().hibernate().ask_for("Running", restart="pod-1")

    assert {world.status.checkpoint for world in (suspended, expired, restarted, restarted_asleep)} == {None}
    assert restore_variable(restarted) is restore_variable(restarted_asleep) is None


def test_a_restored_desktop_keeps_its_password_through_a_rotation():
    world = World().hibernate()
    old = world.snapshot.keys.current
    world.change(keys=KeyRing.of({"current": NEW_KEY, "previous": OLD_KEY}))

    world.ask_for("Running")

    assert restore_variable(world)
    assert world.pod["metadata"]["annotations"][KEY_ANNOTATION] == world.snapshot.secret.password_key == old


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"keys": KeyRing.of({"current": NEW_KEY})}, "CheckpointMismatch"),
        ({"template": template()}, "CheckpointMismatch"),
        ({"stores": {STORE: False}}, "CheckpointMissing"),
    ],
)
def test_what_the_operator_knows_to_rule_out_a_restore_gives_a_cold_start_that_says_so(change, reason):
    world = World().hibernate()
    world.change(**change)

    start = world.ask_for("Running").status.last_start

    assert (restore_variable(world), start.type, start.reason) == (None, "Cold", reason)
    assert START_REPORT_ANNOTATION in world.pod["metadata"]["annotations"]
    assert world.status.checkpoint is None


def test_a_desktop_with_a_gpu_runs_on_and_idles_as_any_other():
    world = World({"idleTimeout": "10m"}, resources={"gpu": 1})
    assert "runtimeClassName" not in world.pod["spec"]
    assert world.ask_for("Hibernated").shows() == ("Running", "CannotHibernate")
    assert "it has a GPU" in world.status.message
    assert world.ask_for("Running").wait(5).wait(5).kubelet().shows() == ("Suspended", "Idle")


def image_of(world):
    return world.pod["spec"]["containers"][0]["image"]


def test_a_checkpoint_is_restored_on_its_own_image_after_the_template_has_got_another():
    world = World().hibernate()
    world.change(template=template(hibernation={"enabled": True}, image="desktop:2"))

    world.ask_for("Running")
    assert (image_of(world), world.annotations.restores, world.pods_made) == ("desktop:1", "pod-1", 2)

    assert world.kubelet().status.condition("RestartRequired").reason == "ConfigurationChanged"
    assert image_of(world.hibernate().ask_for("Running")) == "desktop:1"
    assert image_of(world.ask_for("Suspended").kubelet().ask_for("Running")) == "desktop:2"


def test_a_checkpoint_is_restored_with_its_own_environment_after_the_agent_is_turned_on_or_off():
    def variables():
        return {variable["name"] for variable in world.pod["spec"]["containers"][0]["env"]}

    world = World().hibernate()
    world.change(template=template(hibernation={"enabled": True}, agent={"enabled": True}))
    assert world.ask_for("Running").annotations.restores == "pod-1"
    assert "VDI_AGENT_TOKEN" not in variables()
    assert world.kubelet().status.condition("RestartRequired").reason == "ConfigurationChanged"

    world.ask_for("Suspended").kubelet().ask_for("Running").kubelet()
    assert "VDI_AGENT_TOKEN" in variables()
    world.hibernate().change(template=template(hibernation={"enabled": True}))
    assert world.ask_for("Running").annotations.restores == "pod-3"
    assert "VDI_AGENT_TOKEN" in variables()


@pytest.mark.parametrize(
    ("image_id", "restored"),
    [
        ("docker.io/library/desktop@sha256:abc", "desktop:1@sha256:abc"),
        ("docker.io/library/import-2027-01-04@sha256:abc", "desktop:1"),
        ("sha256:abc", "desktop:1"),
    ],
)
def test_a_restore_names_the_digest_in_case_the_tag_has_moved(image_id, restored):
    world = World()
    world.pod["status"]["containerStatuses"][0]["imageID"] = image_id

    world.hibernate().ask_for("Running").kubelet()

    assert image_of(world) == restored
    assert world.status.condition("RestartRequired") is None


def test_a_checkpoint_does_not_carry_its_image_into_another_template():
    world = World().hibernate()
    old = world.snapshot.session
    moved = replace(old, spec=old.spec.model_copy(update={"template": "other"}))
    world.change(session=moved, template=template(hibernation={"enabled": True}, image="other:1"))

    assert "another template" in world.ask_for("Running").status.last_start.message
    assert image_of(world) == "other:1"


def test_a_restore_whose_image_is_gone_says_how_to_go_on():
    world = World().hibernate().ask_for("Running").schedule()
    world.pod["status"] = {
        "containerStatuses": [{"name": "desktop", "state": {"waiting": {"reason": "ErrImagePull"}}}]
    }

    assert "the image that it ran, desktop:1" in world.settle().status.message
