"""What thousands of people at work cost a gateway, and that no backlog lets an active desktop be stopped."""

import asyncio
from collections import Counter
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

from gateway_simulation import Cluster, simulate

from vdi_operator.api.resources import SESSIONS
from vdi_operator.gateway.activity.cpu_monitor import CpuMonitor
from vdi_operator.gateway.activity.cpu_usage import Reading
from vdi_operator.gateway.activity.heartbeat import ABANDONED_SECONDS, MAX_UNREPORTED, AbandonedHeartbeats
from vdi_operator.gateway.activity.reporter import ActivityReporter
from vdi_operator.gateway.errors import HttpError
from vdi_operator.policy.heartbeats import seconds_until_stale


class Agents:
    """Every desktop uses a whole core. Those in the namespace "cut-off" time out."""

    def __init__(self):
        self.reads = Counter()

    async def of(self, session):
        async def ask(*_, **__):
            if session.meta.namespace == "cut-off":
                await asyncio.sleep(15)
                raise HttpError(502, "No answer.")
            await asyncio.sleep(0.01)
            self.reads[session.meta.name] += 1
            return Reading(counter="one", seconds=asyncio.get_running_loop().time())

        return SimpleNamespace(ask=ask)


def gateway(**lifecycle):
    cluster, agents = Cluster(), Agents()
    activity, cpu = ActivityReporter(cluster, cluster.lister), CpuMonitor(cluster, cluster.lister, agents)
    cluster.template(**lifecycle)
    cluster.start_heartbeat(activity, cpu)
    return cluster, activity, agents


async def type_on(activity, sessions, seconds):
    for _ in range(seconds):
        for session in sessions:
            activity.record_input(session.meta.uid)
        await asyncio.sleep(1)


def test_typing_costs_a_few_lookups_for_each_report_and_nothing_between_them():
    async def story():
        cluster, activity, _ = gateway(idleTimeout="4m")
        sessions = [cluster.running(f"s{number}", idle_for=timedelta()) for number in range(300)]
        await type_on(activity, sessions, 5)
        assert cluster.calls["patch", SESSIONS] == len(sessions)

        with cluster.counting(cluster.lister, "session_with_uid") as lookups:
            await type_on(activity, sessions, 50)
            assert not lookups
            await type_on(activity, sessions, 10)
        assert set(cluster.reported.values()) == {2}
        assert len(lookups) <= 6 * len(sessions)

    simulate(story())


def test_input_is_reported_at_once_when_a_template_gets_a_timeout_or_a_shorter_one_or_a_warning_begins():
    async def story():
        cluster, activity, _ = gateway()
        session = cluster.running("ada")
        warning = {
            "type": "StoppingSoon",
            "status": "True",
            "reason": "Idle",
            "message": "",
            "observedGeneration": 1,
        }
        warning["lastTransitionTime"] = now = datetime.now(UTC).isoformat()
        changes = (
            lambda: cluster.template(idleTimeout="1h"),
            lambda: cluster.running("ada", status={"conditions": [warning], "stopsAt": now}),
            lambda: cluster.template(idleTimeout="20s"),
        )
        for reports, change in enumerate(changes):
            await type_on(activity, [session], 7)
            assert cluster.reported["ada"] == reports
            change()
            await type_on(activity, [session], 1)
            assert cluster.reported["ada"] == reports + 1

    simulate(story())


def test_namespaces_whose_writes_hang_delay_no_report_in_another():
    async def story():
        cluster, activity, _ = gateway(idleTimeout="30m")
        cluster.hanging = {f"class-{number}" for number in range(6)}
        await type_on(activity, [cluster.running(f"a{number}", "class-0") for number in range(100)], 1)
        await type_on(activity, [cluster.running("first")], 1)
        assert cluster.reported == {"first": 1}

        stuck = [cluster.running(f"b{number}", f"class-{number % 6}") for number in range(90)]
        await type_on(activity, stuck, 10)
        await type_on(activity, [cluster.running("second")], 1)
        assert cluster.reported == {"first": 1, "second": 1}
        assert len(cluster.heartbeat().unreported) == 190

    simulate(story())


def test_a_late_report_holds_a_stop_at_once_if_that_is_near_and_otherwise_after_a_minute():
    async def story():
        cluster, activity, _ = gateway(idleTimeout="30m")
        cluster.hanging = {"desktops"}
        near, far = (cluster.running(f"s{idle}", idle_for=timedelta(minutes=idle)) for idle in (15, 8))
        await type_on(activity, [near, far], 2)
        assert cluster.heartbeat().unreported == {near.meta.uid}
        await asyncio.sleep(60)
        assert cluster.heartbeat().unreported == {near.meta.uid, far.meta.uid}

        await type_on(activity, [fresh := cluster.running("fresh", idle_for=timedelta(minutes=1))], 2)
        cluster.template(idleTimeout="1m")
        await asyncio.sleep(1)
        assert fresh.meta.uid in cluster.heartbeat().unreported

    simulate(story())


def test_more_unsent_reports_than_a_heartbeat_can_name_hold_every_stop_at_once_and_for_as_long_as_it_takes():
    async def story():
        cluster, activity, _ = gateway(idleTimeout="30m")
        cluster.hanging, now = {"desktops"}, datetime.now(UTC)
        sessions = [
            cluster.running(f"s{number}", status={"stopsAt": (now + timedelta(seconds=number)).isoformat()})
            for number in range(MAX_UNREPORTED + 50)
        ]
        await type_on(activity, sessions, 2)
        stale, other_replica = cluster.heartbeat(), AbandonedHeartbeats()
        assert seconds_until_stale(stale) < 2
        assert stale.unreported == {session.meta.uid for session in sessions[:MAX_UNREPORTED]}

        for seconds in range(0, ABANDONED_SECONDS + 30, 10):
            other_replica.observe(cluster.heartbeat_annotations, seconds)
            await asyncio.sleep(10)
            assert cluster.heartbeat() == stale
        assert other_replica.abandoned() == []

        cluster.hanging.clear()
        await asyncio.sleep(20)
        assert len(cluster.reported) == len(sessions)
        assert (cluster.heartbeat().every, cluster.heartbeat().unreported) == (10, set())

    simulate(story())


def test_a_gateway_that_starts_holds_no_stop_that_is_far_off():
    async def story():
        cluster, _, agents = gateway(idleTimeout="30m", busyCpu="500m")
        for number in range(2 * MAX_UNREPORTED):
            cluster.running(f"s{number}", idle_for=timedelta(minutes=5))
        near = cluster.running("near", idle_for=timedelta(minutes=20))
        await asyncio.sleep(1)
        assert cluster.heartbeat().unreported == {near.meta.uid}
        await asyncio.sleep(10)
        assert cluster.heartbeat().unreported == set()
        assert set(agents.reads.values()) == {2}
        assert cluster.reported == {"near": 1}

    simulate(story())


def test_a_busy_desktop_is_held_until_it_is_reported_however_many_agents_hang_ahead_of_it():
    async def story():
        cluster = Cluster()
        cpu = CpuMonitor(cluster, cluster.lister, Agents())
        cluster.template(idleTimeout="10s", busyCpu="500m")
        cluster.start(cpu.run())
        for number in range(2000):
            cluster.running(f"s{number}", "cut-off")
        await asyncio.sleep(0.1)
        busy, waited = cluster.running("busy"), 0
        await asyncio.sleep(0.1)
        while not cluster.reported:
            assert busy.meta.uid in cpu.unreported()
            await asyncio.sleep(1)
            waited += 1
        # That is longer than the grace period, and far less than if each agent kept its slot until it timed out.
        assert 10 < waited < 30

    simulate(story())
