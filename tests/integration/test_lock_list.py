"""Locks apply to kubectl when the API server or the operator has just been away, and cost a write next to nothing."""

import contextlib

import pytest
from prometheus_client.parser import text_string_to_metric_families

from vdi_testkit.clusters import Feature
from vdi_testkit.kube import name_of
from vdi_testkit.vdi import install
from vdi_testkit.vdi.locks import LOCK, await_admission, await_listing, locked, write_as
from vdi_testkit.vdi.sessions import CLAIM
from vdi_testkit.waiting import eventually

pytestmark = [pytest.mark.slow, pytest.mark.api_only]

LENA, OTTO = "lena@example.com", "otto@example.com"
BINDING = "ValidatingAdmissionPolicyBinding"
LABEL = {"metadata": {"labels": {"changed": "true"}}}


def deletes(kube, session):
    """What an administrator is told on deleting the session, and its home."""
    targets = (("VDISession", session.name), (CLAIM, name_of(session.claim())))
    return [write_as(kube, "admin", "DELETE", *target) for target in targets]


def is_held(kube, session):
    return all("holds the data" in answer for answer in deletes(kube, session))


def evaluations(kube):
    """How often the API server has evaluated a policy about locks, only to find that it does not apply."""
    metric = "apiserver_admission_match_condition_evaluation_seconds_count"
    lines = [
        line for line in kube.open("GET", "/metrics").data.decode().splitlines() if line.startswith(metric)
    ]
    samples = [
        sample for family in text_string_to_metric_families("\n".join(lines)) for sample in family.samples
    ]
    return sum(
        one.value for one in samples if one.labels["name"].endswith(("-locks", "-holds", "-lock-list"))
    )


@contextlib.contextmanager
def locks_undiscoverable(cluster, kube):
    """A new API server misses the locks' CRD only if it looks too early. This makes sure that it does."""
    path = kube.path("CustomResourceDefinition", "vdiuserlocks.vdi-operator.dev")

    def serve(value):
        patch = [{"op": "replace", "path": "/spec/versions/0/served", "value": value}]
        kube.request("PATCH", path, patch, {"Content-Type": "application/json-patch+json"})

    serve(False)
    try:
        yield
    finally:
        serve(True)
        install.wait_for_crds(cluster)


def test_a_new_lock_and_a_new_hold_apply_while_the_operator_is_away(desktops, operator, kube):
    session = desktops.running("lena")

    with locked(kube, LENA) as lock:
        await_listing(kube)
        assert deletes(kube, session) == ["", ""]
        with operator.stopped():
            kube.patch(LOCK, lock, {"spec": {"hold": True}})
            with locked(kube, OTTO):
                await_admission(kube, OTTO)
            assert is_held(kube, session)


@pytest.mark.needs(Feature.OWN_CONTROL_PLANE)
def test_no_write_but_a_delete_is_checked_against_each_lock(desktops, kube):
    session, lock_count = desktops.running("otto"), 30
    home, gateway = name_of(session.claim()), f"{install.USER}-gateway"
    activity = {"metadata": {"annotations": {"vdi-operator.dev/activity": "2026-01-01T00:00:00Z"}}}

    with contextlib.ExitStack() as locks:
        for number in range(lock_count):
            locks.enter_context(locked(kube, f"leaver-{number}", hold=True))
        await_listing(kube)

        def cost_of(*write):
            before = evaluations(kube)
            assert write_as(kube, *write) == ""
            return evaluations(kube) - before

        # This also waits until the API server has found the CRD, and has seen the last label.
        eventually(
            lambda: cost_of(OTTO, "DELETE", "VDISession", "otto"), lambda n: n == lock_count, timeout=90
        )
        assert cost_of(OTTO, "PATCH", "VDISession", "otto", LABEL) == 0
        assert cost_of(install.USER, "PATCH", "VDISession", "otto", {"status": {}}, "status") == 0
        # These two are found to be by a controller, and the list is not searched.
        assert cost_of(gateway, "PATCH", "VDISession", "otto", activity) == 1
        assert cost_of(install.USER, "PATCH", CLAIM, home, LABEL) == 1

        for lock in kube.list(LOCK):
            kube.delete(LOCK, name_of(lock))
        eventually(lambda: cost_of(install.USER, "PATCH", CLAIM, home, LABEL), lambda n: n == 0)


def test_the_list_is_still_followed_after_its_policy_was_uninstalled(desktops, kube):
    """The API server would go on with the old list if it were in a ConfigMap."""
    bindings = [kube.get(BINDING, f"{install.RELEASE}-lock-list{suffix}") for suffix in ("", "-homes")]
    with locked(kube, LENA):
        await_listing(kube)
        try:
            for binding in bindings:
                kube.delete(BINDING, name_of(binding))
            await_admission(kube, LENA, is_locked=False)
        finally:
            for binding in bindings:
                del binding["metadata"]["resourceVersion"]
                kube.request("POST", kube.path(BINDING), binding)
        await_admission(kube, LENA)
    await_admission(kube, LENA, is_locked=False)


@pytest.mark.needs(Feature.OWN_CONTROL_PLANE)
def test_locks_and_holds_apply_from_the_moment_an_api_server_starts_and_stop_nobody_else(
    desktops, operator, cluster, kube
):
    hers, his = desktops.running("lena"), desktops.running("otto")

    with locked(kube, LENA.upper(), hold=True, message="Call us."):
        await_listing(kube)
        with operator.stopped(), locks_undiscoverable(cluster, kube):
            cluster.restart_api_server(wait_for_admission=False)

            assert is_held(kube, hers)
            assert "Call us." in write_as(kube, LENA, "PATCH", "VDISession", "lena", LABEL)
            assert write_as(kube, OTTO, "PATCH", "VDISession", "otto", LABEL) == ""
            assert deletes(kube, his) == ["", ""]

    desktops.running("next")
