"""The informer, against the real API server, with faults in between."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from vdi_operator.api.resources import SERVICES
from vdi_operator.kube.cache import Cache
from vdi_operator.kube.client import Client
from vdi_operator.kube.errors import KubeError, Unreachable
from vdi_operator.kube.informer import Informer
from vdi_operator.kube.login import Login
from vdi_operator.kube.manager import Manager
from vdi_operator.workload.service import Service
from vdi_testkit.waiting import eventually

WATCHED = {"watched": "yes"}


def add(kube, name, labels=WATCHED, **metadata):
    return kube.create("Service", name, metadata={"labels": labels, **metadata}, spec={"clusterIP": "None"})


def holds(cache, *names):
    __tracebackhide__ = True
    eventually(lambda: sorted(one.meta.name for one in list(cache)), lambda found: found == sorted(names))


def lists(proxy):
    """Leaves out the request for one object with which the manager checks the cluster's version."""
    return [call for call in proxy.reads if not call.is_watch and call.query.get("limit") != "1"]


def watches(proxy):
    return [call for call in proxy.reads if call.is_watch]


@pytest.fixture
def cache():
    return Cache(SERVICES, Service.read, "watched=yes")


@pytest.fixture
def inform(run_manager, proxy, cache, namespace):
    """Starts an informer for each namespace, and returns their manager once they all watch."""

    def inform(watch_seconds=60, namespaces=(namespace,)):
        manager = run_manager(lambda client: Manager(client, [cache], watch_seconds), namespaces)
        eventually(lambda: proxy.open_watches == len(namespaces))
        return manager

    return inform


def test_one_list_and_one_watch_follow_the_objects_that_match(inform, cache, kube, proxy):
    add(kube, "listed")
    add(kube, "relabelled")
    add(kube, "unlabelled", labels={})
    inform()
    assert sorted(one.meta.name for one in cache) == ["listed", "relabelled"]

    add(kube, "large", annotations={"padding": "x" * 200_000})
    kube.patch("Service", "relabelled", {"metadata": {"labels": None}})
    kube.delete("Service", "listed")

    holds(cache, "large")
    assert (len(lists(proxy)), len(watches(proxy))) == (1, 1)


def test_a_field_selector_narrows_both_the_list_and_the_watch(inform, cache, kube):
    cache.fields = "metadata.name!=excluded,metadata.name!=excluded-later"
    add(kube, "excluded")
    inform()

    add(kube, "excluded-later")
    add(kube, "included")

    holds(cache, "included")


def test_a_list_of_several_pages_is_complete(inform, cache, kube, proxy, monkeypatch):
    monkeypatch.setattr("vdi_operator.kube.client.PAGE_SIZE", 2)
    for name in "abcde":
        add(kube, name)

    inform()

    assert (len(cache), len(lists(proxy))) == (5, 3)


def test_a_list_of_large_objects_is_read_in_smaller_pages(inform, cache, kube, proxy, monkeypatch):
    monkeypatch.setattr("vdi_operator.kube.client.PAGE_BYTES", 100)
    for name in "abc":
        add(kube, name)

    inform()

    assert len(cache) == 3
    limits = [call.query["limit"] for call in proxy.reads if "limit" in call.query]
    assert limits == ["500", "62", "7", "1", "1", "1"]


def test_a_list_whose_page_takes_too_long_is_made_again_in_smaller_pages(inform, cache, kube, monkeypatch):
    call = Client.call

    async def slow_for_full_pages(self, *arguments, **options):
        if options.get("query", {}).get("limit") == "500":
            raise Unreachable("It did not answer in time.") from TimeoutError()
        return await call(self, *arguments, **options)

    monkeypatch.setattr(Client, "call", slow_for_full_pages)
    add(kube, "large")

    inform()

    assert len(cache) == 1


@pytest.mark.parametrize(("fault", "watch_seconds"), [("cut", 60), ("stall", 2)])
def test_a_broken_watch_resumes_without_a_list_and_loses_nothing(
    inform, cache, kube, proxy, fault, watch_seconds
):
    add(kube, "deleted")
    inform(watch_seconds)
    proxy.refuse(503, lambda call: call.is_watch)
    proxy.break_watches(fault)
    eventually(lambda: proxy.refused, what="an attempt to replace the watch")

    kube.delete("Service", "deleted")
    add(kube, "added")
    proxy.mend()

    holds(cache, "added")
    assert len(lists(proxy)) == 1


def test_the_list_after_a_410_evicts_what_was_deleted_and_nothing_of_other_namespaces(
    inform, cache, kube, namespaces, proxy
):
    elsewhere = kube.within(namespaces.create())
    add(elsewhere, "elsewhere")
    add(kube, "deleted")
    inform(namespaces=[kube.namespace, elsewhere.namespace])
    proxy.refuse(500, lambda call: not call.is_watch)
    proxy.break_watches("expire")
    eventually(lambda: len({call.namespace for call in proxy.refused}) == 2, what="attempts to list")

    kube.delete("Service", "deleted")
    add(kube, "added")
    proxy.refuse(500, lambda call: call.namespace == elsewhere.namespace)

    holds(cache, "added", "elsewhere")


def test_a_watch_request_that_is_answered_with_410_leads_to_a_list(inform, proxy):
    inform()

    proxy.refuse(410, lambda call: call.is_watch, times=1)
    proxy.break_watches("cut")

    eventually(lambda: (len(lists(proxy)), len(watches(proxy))), lambda counts: counts == (2, 2))


def test_bookmarks_keep_the_version_of_a_quiet_watch_recent(inform, cache, kube, proxy):
    inform(watch_seconds=3)

    version = int(add(kube, "unlabelled", labels={})["metadata"]["resourceVersion"])

    eventually(lambda: int(watches(proxy)[-1].query["resourceVersion"]) >= version)
    assert (len(cache), len(lists(proxy))) == (0, 1)


@pytest.mark.slow
def test_denied_watches_back_off_and_are_reported_until_one_is_accepted(inform, cache, kube, proxy):
    manager = inform(watch_seconds=1)
    assert manager.stuck() is None

    proxy.refuse(403, lambda call: call.is_watch)

    assert "/services has failed" in eventually(manager.stuck)
    assert len(proxy.refused) < 10 + manager.longest_silence_seconds()
    add(kube, "added")
    proxy.mend()
    holds(cache, "added")
    assert manager.stuck() is None


def test_a_list_that_shows_an_earlier_version_of_an_object_is_taken_for_a_restore(
    cache, kube, cluster, namespace
):
    """A restore with etcd's --bump-revision keeps the cluster's version rising, but not the objects'."""
    stored = add(kube, "edited-after-the-backup")
    lost_version = str(int(stored["metadata"]["resourceVersion"]) + 1)
    cache.put(stored | {"metadata": stored["metadata"] | {"resourceVersion": lost_version}})

    async def relist():
        client = Client(await Login.open(str(cluster.kubeconfig)))
        try:
            await Informer(client, cache, namespace, 60).list_until_done()
        finally:
            await client.close()

    with ThreadPoolExecutor(1) as thread, pytest.raises(KubeError, match="etcd was probably restored"):
        thread.submit(asyncio.run, relist()).result()
