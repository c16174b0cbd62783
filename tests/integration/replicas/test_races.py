"""Pools and the cap on running desktops, while watches lag and replies get lost."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from vdi_testkit.kube import name_of, uid
from vdi_testkit.vdi.pools import Pool
from vdi_testkit.vdi.sessions import SESSION_LABEL, Desktops, desktop_container
from vdi_testkit.waiting import consistently, eventually
from vdi_testkit.watcher import Watcher

TEMPORARY = {"enabled": False}

# Both runs make the same checks. The one with both faults is the harder, so it is the one in `make test`.
with_and_without_lost_replies = pytest.mark.parametrize(
    "lossy",
    [pytest.param(False, id="lagging", marks=pytest.mark.slow), pytest.param(True, id="lagging and lossy")],
)


@pytest.fixture
def history(cluster_kube, namespace):
    """Every version of every Pod in the test's namespace."""
    seen = []

    def record(pod):
        if pod["metadata"]["namespace"] == namespace:
            seen.append(pod)

    with Watcher(cluster_kube, "Pod", record):
        yield seen


def at_once(count, create):
    with ThreadPoolExecutor(count) as threads:
        return list(threads.map(create, range(count)))


@with_and_without_lost_replies
@pytest.mark.slow
def test_twenty_claims_at_once_get_one_pod_each(proxy, start_replica, desktops, kube, history, lossy):
    start_replica(kubeconfig=proxy.kubeconfig)
    pool = Pool.create(kube, desktops.default_template, replicas=12)
    pool.reaches("PoolReady")
    warm = set(map(uid, pool.pods()))
    proxy.lag_watches(2, "pods")
    proxy.lose_replies(lambda call: lossy and (call.method, call.resource) == ("PATCH", "pods"))

    sessions = at_once(20, lambda number: desktops.create(f"s{number}", persistence=TEMPORARY))

    pods = {session.name: session.reaches("Running")["podUid"] for session in sessions}
    assert len(set(pods.values())) == 20
    assert warm <= set(pods.values())
    held = {(pod["metadata"]["labels"].get(SESSION_LABEL), uid(pod)) for pod in history}
    assert {pair for pair in held if pair[0]} == set(pods.items())


def test_a_claim_never_gets_the_image_from_before_an_edit(proxy, start_replica, desktops, kube):
    start_replica(kubeconfig=proxy.kubeconfig)
    Pool.create(kube, desktops.default_template, replicas=2).reaches("PoolReady")
    proxy.lag_watches(5, "vditemplates")

    desktops.default_template.edit(image="other.invalid/desktop:2")
    session = desktops.running(persistence=TEMPORARY)

    assert desktop_container(session.pod())["image"] == "other.invalid/desktop:2"


def test_a_restart_never_gets_the_image_from_before_an_edit(proxy, start_replica, desktops):
    start_replica(kubeconfig=proxy.kubeconfig)
    session = desktops.running()
    old = session.pod()
    proxy.lag_watches(5, "vditemplates")

    desktops.default_template.edit(image="other.invalid/desktop:2")
    session.restart()

    assert desktop_container(session.runs_anew(old))["image"] == "other.invalid/desktop:2"


def test_a_cold_start_that_status_never_recorded_takes_no_warm_pod_too(
    proxy, start_replica, desktops, kube, history
):
    start_replica(kubeconfig=proxy.kubeconfig)
    template = desktops.default_template
    proxy.lag_watches(3, "pods")
    pool = Pool.create(kube, template)
    eventually(pool.pods, lambda pods: pods[0]["status"]["phase"] == "Running")
    time.sleep(1.5)  # The operator hears of the warm Pod this long before it hears of its own cold one.
    proxy.lose_replies(lambda call: (call.method, call.resource) == ("POST", "pods"))
    proxy.refuse(500, lambda call: call.resource == "vdisessions/status")
    session = desktops.create(persistence=TEMPORARY)
    pool.reaches("PoolReady")

    proxy.mend()
    session.wake()

    pod = session.reaches("Running")["podUid"]
    assert {uid(seen) for seen in history if SESSION_LABEL in seen["metadata"]["labels"]} == {pod}


def test_an_unschedulable_pool_stays_at_its_size_without_churn(proxy, start_replica, desktops, kube, history):
    start_replica(kubeconfig=proxy.kubeconfig)
    template = desktops.template(podTemplate={"spec": {"nodeSelector": {"no": "such-node"}}})
    proxy.lag_watches(2, "pods")
    proxy.lose_replies(lambda call: (call.method, call.resource) == ("POST", "pods"))

    pool = Pool.create(kube, template, replicas=3)

    pool.reaches("Unschedulable")
    eventually(pool.pods, lambda pods: len(pods) == 3)
    consistently(lambda: set(map(uid, history)), lambda ever: len(ever) <= 3, duration=3)


@with_and_without_lost_replies
@pytest.mark.slow
def test_the_cap_holds_under_concurrent_creates(proxy, start_replica, desktops, kube, namespaces, lossy):
    start_replica("--max-running-per-user=2", kubeconfig=proxy.kubeconfig)
    places = [desktops, Desktops(kube.within(namespaces.create()), desktops.image)]
    template, user = desktops.default_template, f"{kube.namespace}@example.com"
    proxy.lag_watches(1, "pods")
    proxy.lose_replies(lambda call: lossy and (call.method, call.resource) == ("POST", "pods"))

    sessions = at_once(
        8, lambda number: places[number % 2].create(f"s{number}", template=template, user=user)
    )

    def settled(waiting):
        def reasons():
            return {session: session.status().get("reason") for session in sessions}

        expected = ["DesktopReady"] * 2 + ["UserLimitReached"] * waiting
        found = eventually(reasons, lambda found: sorted(map(str, found.values())) == expected)
        assert len([name_of(pod) for place in places for pod in place.kube.list("Pod")]) == 2
        return [session for session, reason in found.items() if reason == "DesktopReady"]

    first, second = settled(waiting=6)
    desktops.running("someone-else").delete()
    old = second.pod()
    second.kube.delete("Pod", name_of(old))
    second.runs_anew(old)

    sessions.remove(first)
    first.suspend()
    assert second in settled(waiting=5)
    places[1].kube.delete_all("VDISession")


def test_sessions_over_the_cap_waste_no_warm_pod_and_leave_a_restarting_one_its_quota(
    start_replica, desktops, kube
):
    start_replica("--max-running-per-user=1")
    pool, user = Pool.create(kube, desktops.default_template, replicas=4), f"{kube.namespace}@example.com"
    pool.reaches("PoolReady")
    warm = set(map(uid, pool.pods()))

    sessions = at_once(4, lambda number: desktops.create(f"s{number}", user=user, persistence=TEMPORARY))

    [winner] = eventually(lambda: [one for one in sessions if one.status().get("phase") == "Running"])
    for waiting in set(sessions) - {winner}:
        waiting.reaches("Pending", "UserLimitReached")
    assert warm <= set(map(uid, kube.list("Pod")))
    old = winner.pod()
    kube.delete("Pod", name_of(old))
    winner.runs_anew(old)


def test_usage_counts_while_a_desktop_holds_a_node(start_replica, desktops, kubelet, namespace):
    kubelet.add_node(namespace, resources={"nvidia.com/gpu": "2"})
    replica, template = start_replica(), desktops.template(resources={"default": {"gpu": 2}})
    session = desktops.running(template=template)

    def seconds(kind):
        return replica.metric(
            f"vdi_{kind}_seconds_total", namespace=namespace, template=template.name, state="session"
        )

    eventually(lambda: seconds("desktop") > 1)
    session.suspend()
    total = seconds("desktop")
    assert seconds("gpu") == pytest.approx(2 * total)
    consistently(lambda: seconds("desktop"), lambda later: later == total)
