"""The stop annotation against wakes, schedules and manifests that are applied again."""

import asyncio
from datetime import timedelta
from unittest.mock import AsyncMock, Mock

import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import NOW, session

from vdi_operator.actions import sessions
from vdi_operator.api.names import ACTIVITY_ANNOTATION, STOP_ANNOTATION, WAKE_ANNOTATION
from vdi_operator.api.status import MAX_OBSERVED_STOPS, SessionStatus
from vdi_operator.gateway.activity.reporter import ActivityReporter
from vdi_operator.policy.record import awaits_operator
from vdi_operator.policy.run import should_run
from vdi_operator.policy.run_inputs import Programs, RunInputs
from vdi_operator.policy.schedule import next_scheduled_start
from vdi_operator.policy.stop_request import stop_author, stop_value

HOUR, DAY = timedelta(hours=1), timedelta(days=1)
DAILY = {"start": "45 8 * * *", "keepFor": "2h"}  # NOW is 09:00, so today's start is due.


class World:
    """A session, whose operator sees it only at `look`."""

    def __init__(self, annotations=None, **spec):
        self.annotations, self.spec, self.status, self.now = annotations or {}, spec, {}, NOW
        self.started, self.requests = None, 0

    @property
    def session(self):
        return session(annotations=self.annotations, status=self.status, **self.spec)

    def look(self, after=timedelta(0), **inputs):
        """Returns the reason that the desktop is stopped, or None if it runs."""
        self.now += after
        decision = should_run(RunInputs(session=self.session, now=self.now, started=self.started, **inputs))
        self.status = SessionStatus(observed_generation=1, **decision.record.status_fields()).to_json()
        assert not awaits_operator(self.session)
        self.started = None if decision.stop else self.started or self.now
        return decision.stop and decision.stop.reason

    def stop(self):
        self.now += timedelta(seconds=1)
        self.annotations = {STOP_ANNOTATION: stop_value(self.now, "ada")}
        return self

    def wake(self):
        self.requests += 1
        self.annotations[WAKE_ANNOTATION] = str(self.requests)
        return self


def test_a_stop_lasts_until_the_next_scheduled_start():
    world = World(schedule=DAILY)
    assert world.look() is None
    assert awaits_operator(world.stop().session)
    assert [world.look(), world.look(HOUR), world.look(22 * HOUR)] == ["Stopped"] * 3
    assert world.look(HOUR) is None


@pytest.mark.parametrize("value", ["created", "other", stop_value(NOW - DAY, None)])
def test_a_session_created_with_it_waits_for_the_next_start_even_if_one_is_due(value):
    world = World({STOP_ANNOTATION: value}, schedule=DAILY)
    assert [world.look(), world.look(HOUR), world.look(23 * HOUR)] == ["Stopped", "Stopped", None]


@given(st.lists(st.sampled_from(["stop", "wake", "apply", "unannotate", "look"]), max_size=60))
def test_the_latest_request_wins_and_applying_the_manifest_again_is_none(events):
    world, wanted = World({STOP_ANNOTATION: "manifest"}), "Stopped"
    world.look()
    for event in events:
        if event in ("stop", "wake"):
            getattr(world, event)()
            wanted = "Stopped" if event == "stop" else None
            continue
        assert world.look() == wanted
        if event == "apply":
            world.annotations[STOP_ANNOTATION] = "manifest"
        elif event == "unannotate":
            world.annotations = {}
    assert world.look() == wanted


@pytest.mark.parametrize("is_first", [True, False])
def test_a_manifests_value_is_not_forgotten_after_many_stops(is_first):
    world = World({STOP_ANNOTATION: "manifest" if is_first else "older"})
    world.look()
    world.annotations[STOP_ANNOTATION] = "manifest"
    world.look()
    for _ in range(3):
        for _ in range(3 * MAX_OBSERVED_STOPS if is_first else MAX_OBSERVED_STOPS - 2):
            assert (world.stop().look(), world.wake().look()) == ("Stopped", None)
        world.annotations[STOP_ANNOTATION] = "manifest"
        assert world.look() is None


def test_a_stop_and_a_scheduled_start_that_the_operator_missed_count_in_their_order():
    stopped_first, started_first = World(schedule=DAILY), World(schedule=DAILY)
    assert stopped_first.look() is started_first.look() is None
    assert stopped_first.stop().look(DAY) is None
    started_first.now += DAY
    assert started_first.stop().look() == "Stopped"
    assert World({STOP_ANNOTATION: "roster"}, schedule=DAILY).look(DAY) is None


def test_a_stop_is_not_undone_by_a_start_that_was_saved_for_the_end_of_a_run():
    world = World(schedule={"start": "0 10 * * *", "keepFor": "3h"}, timeout="2h")
    assert [world.look(), world.look(), world.look(1.5 * HOUR)] == [None] * 3
    assert [world.stop().look(), world.look(), world.look(HOUR)] == ["Stopped"] * 3


@pytest.mark.parametrize(
    ("reason", "activity", "stays_armed"),
    [
        ("CheckpointFailed", "1", False),
        ("CheckpointFailed", "cpu-busy:1", True),
        ("Checkpointing", "1", True),
    ],
)
def test_input_cancels_a_stop_whose_checkpoint_has_failed(reason, activity, stays_armed):
    world = World()
    world.look()
    assert world.stop().look(programs=Programs.UNSAVED) is None
    world.status |= {"phase": "Running", "reason": reason}
    world.annotations[ACTIVITY_ANNOTATION] = activity

    assert world.look(programs=Programs.UNSAVED) is None
    assert world.look(HOUR, programs=Programs.SAVED) == ("Stopped" if stays_armed else None)


def test_the_gateway_reports_input_after_a_failed_stop_even_without_an_idle_timeout():
    failed = session(status={"phase": "Running", "reason": "CheckpointFailed", "stoppedBy": "Stopped"})
    client, lister = AsyncMock(), Mock(session_with_uid=lambda _: failed, idle_seconds=lambda _: None)
    reporter = ActivityReporter(client, lister)

    reporter.record_input(failed.meta.uid)
    asyncio.run(reporter.flush())

    assert ACTIVITY_ANNOTATION in client.merge.call_args.args[2]["metadata"]["annotations"]


def test_a_stop_wins_over_a_resume_that_is_seen_with_it():
    world = World()
    world.look()
    assert world.stop().look(resumed=True) == "Stopped"


def test_suspended_still_ends_the_schedule_and_resuming_still_starts_the_desktop():
    world = World({STOP_ANNOTATION: "roster"}, schedule=DAILY, state="Suspended")
    assert [world.look(), world.stop().look(), world.look(DAY)] == ["Requested"] * 3
    assert next_scheduled_start(world.session, NOW) is None
    world.spec["state"] = "Running"
    assert world.look(5 * HOUR) is None


@pytest.mark.parametrize("value", ["created", stop_value(NOW - HOUR, "ada")])
def test_a_running_desktop_survives_a_creation_manifest_and_an_upgrade_after_a_rollback(value):
    world = World({STOP_ANNOTATION: value})
    world.started, world.status = NOW, {"observedGeneration": 1, "startTime": NOW.isoformat()}
    assert [world.look(), world.look(), world.stop().look()] == [None, None, "Stopped"]


def test_no_start_is_promised_after_the_expiry_or_under_a_lock():
    assert next_scheduled_start(session(schedule=DAILY, status={"reason": "Locked"}), NOW) is None
    ending = session(schedule=DAILY, status={"expiresAt": (NOW + HOUR).isoformat()})
    assert next_scheduled_start(ending, NOW) is None
    assert next_scheduled_start(session(schedule=DAILY), NOW) == NOW + DAY - HOUR / 4


@pytest.mark.parametrize(
    ("value", "user"),
    [(stop_value(NOW, "Ada Adams"), "Ada Adams"), (stop_value(NOW, None), None), ("a b", None)],
)
def test_only_our_own_values_name_a_user(value, user):
    assert stop_author(session(annotations={STOP_ANNOTATION: value})) == user


def test_a_first_stop_counts_although_the_laptops_clock_is_slow():
    world = World()
    world.now = world.started = NOW + 36500 * DAY
    world.status = {"observedGeneration": 1, "startTime": world.now.isoformat()}

    class ApiServer:
        async def create(self, *_):
            time = world.now.isoformat()
            return {"metadata": {"creationTimestamp": time}, "status": {"userInfo": {"username": "ada"}}}

        async def merge(self, _resource, _meta, patch):
            world.annotations[STOP_ANNOTATION] = patch["metadata"]["annotations"][STOP_ANNOTATION]

    asyncio.run(sessions.stop(ApiServer(), world.session))

    assert world.look() == "Stopped"
