"""Each thing that kube/kopf_manager.py assumes of kopf, checked with the real kopf and the real API server.

If a test here fails after an upgrade of kopf, its name says which assumption no longer holds.
"""

import asyncio
import logging
import signal

import kopf
import pytest

from vdi_operator.api.meta import Key
from vdi_operator.api.resources import GROUP, SESSIONS, TEMPLATES
from vdi_operator.api.session import read_session
from vdi_operator.api.template import read_template
from vdi_operator.kube.cache import Cache
from vdi_operator.kube.client import Client
from vdi_operator.kube.kopf_manager import MATCHES_NOTHING, KopfManager, kopf_settings
from vdi_operator.kube.login import Login
from vdi_testkit.waiting import eventually

pytestmark = pytest.mark.usefixtures("no_operator")


def lists_by_kopf(proxy):
    return [call for call in proxy.reads if call.query.get("fieldSelector", "").startswith(MATCHES_NOTHING)]


def watches(proxy):
    return [call for call in proxy.reads if call.is_watch]


def holds(cache, *names):
    __tracebackhide__ = True
    eventually(lambda: sorted(one.meta.name for one in list(cache)), lambda found: found == sorted(names))


@pytest.fixture
def sessions():
    return Cache(SESSIONS, read_session)


@pytest.fixture
def start_kopf(run_manager, proxy, sessions, namespace):
    """Returns the manager once kopf watches."""

    def start(watch_seconds=60, caches=(sessions,), namespaces=(namespace,)):
        manager = run_manager(lambda client: KopfManager(client, caches, watch_seconds, GROUP), namespaces)
        eventually(lambda: proxy.open_watches == len(caches))
        return manager

    return start


def test_kopf_knows_every_setting_that_we_make():
    # Its settings are plain objects, which would accept a renamed one without complaint.
    ours, defaults = kopf_settings(20), kopf.OperatorSettings()

    for group in vars(defaults):
        assert dir(getattr(ours, group)) == dir(getattr(defaults, group))


@pytest.mark.parametrize("cluster_wide", [False, True], ids=["in one namespace", "cluster-wide"])
def test_kopf_lists_through_our_session_at_the_paths_that_we_expect_and_then_watches(
    start_kopf, sessions, proxy, namespace, cluster_wide
):
    start_kopf(60, [sessions, Cache(TEMPLATES, read_template)], [] if cluster_wide else [namespace])

    expected = [("vdisessions", None if cluster_wide else namespace), ("vditemplates", None)]
    for calls in (lists_by_kopf(proxy), watches(proxy)):
        assert sorted((call.resource, call.namespace) for call in calls) == expected
    for call in watches(proxy):
        assert call.query["timeoutSeconds"] == "60"
        assert "fieldSelector" not in call.query


def test_kopf_watches_from_the_version_of_its_list_although_that_was_empty(start_kopf, desktops, proxy):
    version = desktops.create().read()["metadata"]["resourceVersion"]

    start_kopf()

    assert int(watches(proxy)[0].query["resourceVersion"]) >= int(version)


def test_kopf_hands_each_event_to_our_handler_and_writes_nothing(start_kopf, sessions, desktops, kube, proxy):
    start_kopf()

    session = desktops.create("alice")
    holds(sessions, "alice")
    session.edit(state="Suspended")
    eventually(lambda: sessions.get(Key(kube.namespace, "alice")).spec.state == "Suspended")
    kube.delete("VDISession", "alice")
    holds(sessions)

    assert proxy.writes == []


def test_kopf_takes_a_bookmark_in_place_of_an_echo_and_resumes_from_it(
    start_kopf, sessions, desktops, proxy, monkeypatch
):
    start_kopf()
    handled = []
    monkeypatch.setattr("vdi_operator.kube.kopf_manager.apply_event", lambda *event: handled.append(event))
    monkeypatch.setattr(sessions, "is_news", lambda metadata: metadata["name"] != "echo")

    desktops.create("news")
    version = desktops.create("echo").read()["metadata"]["resourceVersion"]

    def resumed_from():
        proxy.break_watches("cut")
        return int(watches(proxy)[-1].query["resourceVersion"])

    eventually(resumed_from, lambda resumed: resumed >= int(version))
    assert [body["metadata"]["name"] for _, _, body in handled] == ["news"]


def test_kopf_reads_no_other_kind_so_it_needs_no_further_permissions(start_kopf, proxy):
    start_kopf()

    discovery = ""
    assert {call.resource for call in proxy.reads} - {discovery} == {"vdisessions"}


def test_kopf_lists_again_after_a_410_which_is_how_we_learn_of_missed_deletions(
    start_kopf, sessions, desktops, kube, proxy
):
    desktops.create("deleted")
    start_kopf()
    proxy.refuse(500, lambda call: not call.is_watch)
    proxy.break_watches("expire")
    eventually(lambda: proxy.refused, what="an attempt to list")

    kube.delete("VDISession", "deleted")
    desktops.create("added")
    proxy.mend()

    holds(sessions, "added")


@pytest.mark.parametrize(("fault", "watch_seconds"), [("cut", 60), ("stall", 2)])
def test_kopf_replaces_a_broken_watch_and_loses_no_event(
    start_kopf, sessions, desktops, proxy, fault, watch_seconds
):
    start_kopf(watch_seconds)

    proxy.break_watches(fault)
    desktops.create("added")

    holds(sessions, "added")


@pytest.mark.parametrize("code", [403, 500])
def test_kopf_retries_a_refused_watch_through_our_session(start_kopf, sessions, desktops, proxy, code):
    manager = start_kopf()
    proxy.refuse(code, lambda call: call.is_watch)
    proxy.break_watches("cut")
    eventually(lambda: len(proxy.refused) >= 2)
    # The two errors, a second apart, did not count as answers.
    assert manager.longest_silence_seconds() > 0.9

    desktops.create("added")
    proxy.mend()

    holds(sessions, "added")
    assert len(lists_by_kopf(proxy)) == 1


def test_kopf_warns_of_nothing_in_our_settings(start_kopf, caplog):
    start_kopf()

    warnings = [record.message for record in caplog.records if record.levelno >= logging.WARNING]
    # The warning about signals comes only because this test runs kopf in a thread.
    assert [warning for warning in warnings if "OS signals" not in warning] == []


def test_kopf_leaves_sigterm_to_us_and_watches_until_we_cancel_it(sessions, desktops, kubeconfig, namespace):
    async def run():
        client = Client(await Login.open(str(kubeconfig)))
        manager = KopfManager(client, [sessions], 60, GROUP)

        async def terminate():
            await manager.synced.wait()
            signal.raise_signal(signal.SIGTERM)
            await asyncio.Event().wait()

        async def after_jobs():
            desktops.create("late")
            await asyncio.to_thread(holds, sessions, "late")

        try:
            async with asyncio.timeout(60):
                await manager.run([namespace], [terminate()], after_jobs)
        finally:
            await client.close()

    handlers = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGINT)}
    try:
        asyncio.run(run())
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)

    assert len(sessions) == 1
