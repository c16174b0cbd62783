"""The work queue: whose turn it is, and how often blocked keys are tried again. Time is simulated."""

import asyncio
import random
import selectors
from collections import Counter

import pytest

from vdi_operator.api.meta import Key
from vdi_operator.api.resources import PODS
from vdi_operator.controller.workers import run_workers
from vdi_operator.kube.errors import ApiError
from vdi_operator.kube.queue import Result, WorkQueue
from vdi_operator.kube.retries import Blocker
from vdi_operator.kube.writes import Create
from vdi_operator.workload.write_errors import blocker_in

KEY = Key("desktops", "alice")


class Leader:
    leading = True

    async def wait_until_leading(self):
        pass


class SimulatedTime(asyncio.SelectorEventLoop):
    """Jumps to the next timer in place of waiting for it."""

    now = 0.0

    def __init__(loop):
        class Selector(selectors.SelectSelector):
            def select(self, timeout=None):
                loop.now += timeout
                return []

        super().__init__(Selector())

    def time(self):
        return self.now


def simulate(story, reconcile, user_of=str):
    async def run():
        queue = WorkQueue(user_of)
        workers = asyncio.create_task(run_workers(queue, Leader(), reconcile, "session"))
        try:
            return await story(queue)
        finally:
            workers.cancel()

    with asyncio.Runner(loop_factory=SimulatedTime) as runner:
        return runner.run(run())


def keys(namespace, count, prefix="s"):
    return [Key(namespace, f"{prefix}{number}") for number in range(count)]


def refusal(key, message):
    error = ApiError(403, "Forbidden", f'pods "{key.name}" is forbidden: {message}')
    return Result(True, blocker=blocker_in(error, Create(PODS, {"metadata": key._asdict()})))


class Quota:
    """Admits keys as a ResourceQuota on CPU does, and refuses them in the API server's words."""

    def __init__(self, millicores_of=lambda key: 1000):
        self.limit, self.used, self.tries, self.admitted = 0, 0, 0, set()
        self.millicores_of = millicores_of

    async def reconcile(self, key):
        self.tries += 1
        await asyncio.sleep(0.05)
        wanted = self.millicores_of(key)
        if self.used + wanted > self.limit:
            amounts = f"requested: cpu={wanted}m, used: cpu={self.used}m, limited: cpu={self.limit}m"
            return refusal(key, f"exceeded quota: budget, {amounts}")
        self.used += wanted
        self.admitted.add(key)
        return Result()


def test_namespaces_take_turns_and_duplicates_merge():
    async def order():
        queue = WorkQueue()
        for key in ["class/a", "class/b", "class/a", "class/c", "lab/x"]:
            queue.add(Key(*key.split("/")))
        return [str(await queue.take()) for _ in range(len(queue))]

    assert asyncio.run(order()) == ["class/a", "lab/x", "class/b", "class/c"]


def test_a_key_that_is_added_while_it_is_worked_on_waits_until_that_ends():
    async def story():
        queue = WorkQueue()
        queue.add(KEY)
        await queue.take()
        queue.add(KEY)
        second = asyncio.create_task(queue.take())
        await asyncio.sleep(0)
        taken_early = second.done()
        queue.done(KEY)
        return taken_early, await second

    assert asyncio.run(story()) == (False, KEY)


def test_workers_with_nothing_to_write_let_other_tasks_run():
    async def reconcile(_key):
        return Result()

    async def left_at_the_next_turn():
        queue = WorkQueue()
        for number in range(1000):
            queue.add(Key("class", str(number)))
        workers = asyncio.create_task(run_workers(queue, Leader(), reconcile, "session"))
        while len(queue) == 1000:  # noqa: ASYNC110
            await asyncio.sleep(0)
        workers.cancel()
        return len(queue)

    assert asyncio.run(left_at_the_next_turn()) > 900


@pytest.mark.parametrize(
    ("hanging", "other"),
    [
        (keys("class", 1000), Key("lab", "bob")),
        ([key for number in range(40) for key in keys(f"class{number}", 50)], Key("lab", "bob")),
        (keys("class", 1000, "mallory-"), Key("class", "bob")),
    ],
    ids=["one namespace", "40 namespaces", "one user"],
)
def test_writes_that_hang_hold_up_nobody_else(hanging, other):
    done = []

    async def reconcile(key):
        await asyncio.sleep(0.1 if key == other else 30)
        done.append(key)
        return Result()

    async def story(queue):
        for key in hanging:
            queue.add(key)
        await asyncio.sleep(1)
        queue.add(other)
        await asyncio.sleep(0.2)

    simulate(story, reconcile, user_of=lambda key: key.name.partition("-")[0])
    assert done == [other]


@pytest.mark.parametrize("asked_for", [Key("class", "new"), Key("class", "s999")], ids=["new", "resynced"])
def test_a_resync_gives_way_to_what_someone_asks_for_and_still_reaches_every_key(asked_for):
    started = []

    async def reconcile(key):
        started.append(key)
        await asyncio.sleep(0.1)
        return Result()

    async def story(queue):
        for key in keys("class", 1000):
            queue.resync(key)
        queue.add(asked_for)
        await asyncio.sleep(60)

    simulate(story, reconcile)
    assert started.index(asked_for) <= 1
    assert Counter(started) == Counter({*keys("class", 1000), asked_for})


@pytest.mark.parametrize(
    ("millicores_of", "room", "admitted"),
    [
        (lambda key: 1000, 500_000, 500),
        (lambda key: 1000, 3_000, 3),
        (lambda key: 100 if key.name == "s250" else 2000 + int(key.name[1:]), 100, 1),
    ],
    ids=["room for all", "room for three", "room for the only small one"],
)
def test_keys_over_quota_cost_little_and_take_any_room_within_seconds(millicores_of, room, admitted):
    quota = Quota(millicores_of)

    async def story(queue):
        for key in keys("class", 500):
            queue.add(key)
        await asyncio.sleep(10)
        quota.tries = 0
        await asyncio.sleep(60)
        assert quota.tries <= 41

        quota.limit, quota.tries = room, 0
        await asyncio.sleep(5)
        assert len(quota.admitted) == admitted
        assert quota.tries <= 4 * admitted + 10

    simulate(story, quota.reconcile)


@pytest.mark.parametrize("waiting", [12, 120])
def test_room_in_a_quota_goes_to_those_who_have_waited_longest_and_not_to_steady_newcomers(waiting):
    quota, early = Quota(), keys("class", waiting)

    async def story(queue):
        for key in early:
            queue.add(key)
            await asyncio.sleep(0.1)
        queue.add(early[-1])  # Opening the desktop tries it again, and gains it no place.
        for newcomer in keys("class", 10, "late"):
            await asyncio.sleep(11.3)
            queue.expect_room("class")
            await asyncio.sleep(0.1)
            quota.limit += 1000
            await asyncio.sleep(0.7)
            queue.add(newcomer)

    simulate(story, quota.reconcile)
    assert quota.admitted == set(early[:10])


def test_one_key_with_a_blocker_of_its_own_does_not_wait_behind_hundreds_with_another():
    quota, tried = Quota(), []

    async def reconcile(key):
        if key != KEY:
            return await quota.reconcile(key)
        tried.append(asyncio.get_running_loop().time())
        return refusal(key, 'violates PodSecurity "restricted:latest": runAsUser=0')

    async def story(queue):
        for key in [KEY, *keys(KEY.namespace, 500)]:
            queue.add(key)
        await asyncio.sleep(120)

    simulate(story, reconcile)
    assert max(later - earlier for earlier, later in zip(tried, [*tried[1:], 120], strict=True)) <= 10


@pytest.mark.parametrize("blocked_for", [30, 3600])
def test_a_passing_failure_does_not_wait_behind_hundreds_that_each_have_a_blocker_of_their_own(blocked_for):
    tries = Counter()

    async def reconcile(key):
        tries[key] += 1
        return Result(key != KEY or tries[key] <= 2, blocker=Blocker(key.name))

    async def story(queue):
        for key in keys(KEY.namespace, 300):
            queue.add(key)
        await asyncio.sleep(blocked_for)
        queue.add(KEY)
        await asyncio.sleep(10)
        assert tries[KEY] == 3
        tries.clear()
        await asyncio.sleep(15 * 60)
        assert tries.keys() >= set(keys(KEY.namespace, 300))

    simulate(story, reconcile)


def test_keys_that_one_blocker_refused_in_different_words_all_follow_the_first_that_gets_through():
    blocked, done = [True], set()

    async def reconcile(key):
        if blocked:
            return Result(True, blocker=Blocker(f"no desktop for {key.name}"))
        done.add(key)
        return Result()

    async def story(queue):
        for key in keys("class", 500):
            queue.add(key)
        await asyncio.sleep(30)
        blocked.clear()
        await asyncio.sleep(2)

    simulate(story, reconcile)
    assert len(done) == 500


def test_a_key_that_waits_for_its_retry_keeps_its_deadline():
    async def story():
        queue, everyone = WorkQueue(), [*keys(KEY.namespace, 250), KEY, *keys(KEY.namespace, 250, "later")]
        for key in everyone:
            queue.add(key)
            queue.done(await queue.take(), retry=True, again_in=20 if key == KEY else None)
        while (key := await queue.take()) != KEY:
            queue.done(key, retry=True)
        return asyncio.get_running_loop().time()

    with asyncio.Runner(loop_factory=SimulatedTime) as runner:
        assert runner.run(story()) == pytest.approx(20)


def test_blockers_that_are_worded_differently_each_time_cause_no_lasting_storm():
    tries, chooser = [], random.Random(0)

    async def reconcile(key):
        tries.append(key)
        await asyncio.sleep(0.05)
        return Result(True, blocker=Blocker(chooser.choice("abc")))

    async def story(queue):
        for key in keys("class", 500):
            queue.add(key)
        await asyncio.sleep(600)

    simulate(story, reconcile)
    # Each key is tried once and wakes at most four others. The rest is ten minutes of paced retries.
    assert len(tries) <= 5 * 500 + 410


def test_a_small_group_is_retried_as_seldom_as_one_key():
    quota = Quota()

    async def story(queue):
        for key in keys("class", 30):
            queue.add(key)
        await asyncio.sleep(20)
        quota.tries = 0
        await asyncio.sleep(80)

    simulate(story, quota.reconcile)
    assert quota.tries == 10


def test_one_users_hanging_resyncs_hold_up_nobody_elses():
    done, other = [], Key("class", "bob")

    async def reconcile(key):
        await asyncio.sleep(0.1 if key == other else 30)
        done.append(key)
        return Result()

    async def story(queue):
        for key in keys("class", 40, "mallory-"):
            queue.resync(key)
        await asyncio.sleep(1)
        queue.resync(other)
        await asyncio.sleep(0.2)

    simulate(story, reconcile, user_of=lambda key: key.name.partition("-")[0])
    assert done == [other]
