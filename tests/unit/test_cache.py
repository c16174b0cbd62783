import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import metadata, session, stored, template

from vdi_operator.api.meta import Key
from vdi_operator.api.names import BUILD_ANNOTATION, DO_NOT_DISRUPT, ROSTER_LABEL, WAKE_ANNOTATION, digest
from vdi_operator.api.resources import PODS, SECRETS, SESSIONS
from vdi_operator.api.session import read_session
from vdi_operator.kube.cache import Cache
from vdi_operator.workload.pod import build_pod
from vdi_operator.workload.pod_state import Pod
from vdi_operator.workload.secret import Secret

KEY = Key("desktops", "alice")
HISTORY = [("put", "old", 1), ("put", "old", 2), ("evict", "old", 3), ("put", "new", 4), ("put", "new", 5)]


def play(events):
    cache = Cache(SECRETS, Secret.read)
    for verb, uid, version in events:
        if verb == "put":
            cache.put({"metadata": metadata(uid=uid, resourceVersion=str(version))})
        else:
            cache.evict(KEY, uid, version)
    return cache.get(KEY)


@given(st.permutations(HISTORY))
def test_a_cache_ends_on_the_newest_state_in_whatever_order_it_hears_of_them(events):
    assert (play(events).meta.uid, play(events).meta.version) == ("new", 5)


@given(st.permutations(HISTORY[:3]))
def test_a_late_reply_does_not_bring_back_a_deleted_object(events):
    assert play(events) is None


def test_an_object_that_left_the_selector_can_return():
    assert play([*HISTORY[:3], ("put", "old", 4)]).meta.version == 4


def test_a_list_evicts_what_it_lacks_unless_that_is_newer_or_in_another_namespace():
    cache = Cache(SECRETS, Secret.read)
    for name, namespace, version in [
        ("listed", "a", 1),
        ("gone", "a", 2),
        ("other", "b", 3),
        ("new", "a", 9),
    ]:
        cache.put(
            {"metadata": metadata(name=name, uid=name, namespace=namespace, resourceVersion=str(version))}
        )

    cache.end_list("a", {"listed"}, 5)

    assert [secret.meta.name for secret in cache] == ["listed", "other", "new"]


@pytest.mark.parametrize("scope", ["", KEY.namespace], ids=["whole cluster", "one namespace"])
def test_a_late_reply_does_not_add_an_object_that_a_newer_list_lacked(scope):
    cache = Cache(SECRETS, Secret.read)
    cache.end_list(scope, set(), 5)

    cache.put({"metadata": metadata(resourceVersion="4")})
    assert cache.get(KEY) is None
    cache.put({"metadata": metadata(resourceVersion="6")})
    assert cache.get(KEY).meta.version == 6


def cached_session(**fields):
    cache = Cache(SESSIONS, read_session)
    cache.put({"metadata": metadata(**fields), "spec": {"user": "alice", "template": "xfce"}})
    return cache.get(KEY)


@pytest.mark.parametrize("prefix", ["example.com/", "vdi-operator.dev/"])
def test_a_session_keeps_only_the_annotations_that_are_read(prefix):
    annotations = {f"{prefix}{number}": "x" for number in range(10_400)}

    session = cached_session(annotations=annotations | {WAKE_ANNOTATION: "now"})

    assert session.meta.annotations == {WAKE_ANNOTATION: "now"}


def test_a_long_request_is_cut_short_and_keeps_the_digest_that_status_has_recorded():
    first, second = "x" * 250_000 + "1", "x" * 250_000 + "2"

    kept = [
        cached_session(annotations={WAKE_ANNOTATION: value}).meta.annotations[WAKE_ANNOTATION]
        for value in (first, second)
    ]

    assert max(map(len, kept)) < 1000
    assert kept[0] != kept[1]
    assert list(map(digest, kept)) == [digest(first), digest(second)]


def test_a_session_with_thousands_of_labels_and_owners_keeps_a_few_and_our_own():
    labels = {f"a{number}": "x" for number in range(10_000)} | {ROSTER_LABEL: "physics"}
    owners = [{"uid": str(number), "kind": "ConfigMap"} for number in range(10_000)]

    owners[0]["uid"] = "x" * 500_000

    meta = cached_session(labels=labels, ownerReferences=owners).meta

    assert (len(meta.labels), len(meta.owners), meta.labels[ROSTER_LABEL]) == (128, 15, "physics")


def test_a_pod_keeps_our_annotations_and_not_its_templates():
    noted = template(podTemplate={"metadata": {"annotations": {"example.com/note": "x" * 30_000}}})
    built, cache = build_pod(session(), noted.spec), Cache(PODS, Pod.read)

    cache.put(stored(built))

    [pod] = cache
    assert "example.com/note" not in pod.meta.annotations
    assert pod.build == built["metadata"]["annotations"][BUILD_ANNOTATION]
    assert DO_NOT_DISRUPT.items() <= pod.meta.annotations.items()
