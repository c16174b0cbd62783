"""What a browser says about a session. The statuses come from the planner, so a reworded message shows here."""

import re
from dataclasses import replace
from datetime import timedelta

import pytest
from samples import NOW, session, stored, template
from snapshots import RUNNING, reported, with_children, with_pod

from vdi_operator.api.resources import PVCS
from vdi_operator.gateway.api.wording import WITH_DETAIL, WITHOUT_DETAIL, explain, explain_lost_programs
from vdi_operator.kube.errors import ApiError
from vdi_operator.policy.problem import Reason
from vdi_operator.session.plan import plan
from vdi_operator.workload.pod import build_pod
from vdi_operator.workload.pod_state import Pod

JARGON = re.compile(r"kubectl|spec\.|\b[a-z]+[A-Z]\w+|\b(Pod|PVC|[Nn]ode|scheduler|claim)\b|[{}]")
LIMITS = {"max": {"cpu": 4, "memory": "8Gi", "gpu": 0}}


def explained(snapshot, after=timedelta(0)):
    explanation = explain(replace(snapshot.session, status=plan(snapshot, NOW + after).status))
    assert not JARGON.search(explanation.text)
    assert "kubectl" not in (explanation.detail or "")
    return explanation


def before_start(own=None, offered=None, **snapshot):
    fields = {"pod": None, "session": session(**own or {}), "template": template(**offered or {})}
    return replace(with_children(), **fields | snapshot)


def with_bound_home(snapshot):
    return replace(snapshot, pvc=replace(snapshot.pvc, phase="Bound", capacity="10Gi"))


def running():
    return reported(with_bound_home(with_pod(with_children(), RUNNING, ready=True)))


def edited(snapshot, **spec):
    return replace(snapshot, session=replace(snapshot.session, spec=session(**spec).spec))


def test_every_reason_has_wording():
    assert sorted([*WITH_DETAIL, *WITHOUT_DETAIL]) == sorted(Reason), (
        "Give each reason one entry in gateway/api/wording.py."
    )


@pytest.mark.parametrize("phase", ["Running", "Failed"])
@pytest.mark.parametrize("reason", Reason)
def test_every_reason_has_plain_words_whatever_the_message_says(reason, phase):
    text = explain(session(status={"phase": phase, "reason": reason, "message": "0/3 nodes"})).text

    assert re.fullmatch(r"[A-Z].+\.", text)
    assert not JARGON.search(text)
    assert "0/3" not in text


@pytest.mark.parametrize(
    ("own", "offered", "words"),
    [
        (
            {"resources": {"cpu": 8}},
            {"resources": LIMITS},
            "CPU is set to 8, but its template allows at most 4.",
        ),
        (
            {"resources": {"cpu": 4.5}},
            {"resources": {"max": {"cpu": 1.5}}},
            "4.5, but its template allows at most 1.5.",
        ),
        ({"resources": {"memory": "9Gi"}}, {"resources": LIMITS}, "at most 8Gi. Choose less in Settings."),
        ({"resources": {"gpu": 1}}, {"resources": LIMITS}, "number of GPUs is set to 1"),
        ({"persistence": {"size": "2Ti"}}, {"persistence": {"maxSize": "1Ti"}}, "home size is set to 2Ti"),
        ({"timeZone": "Berlin"}, {}, 'cannot start, because "Berlin" is not a time zone'),
        (
            {"timeout": "9h"},
            {"lifecycle": {"maxRunTime": "8h"}},
            "9h at a time, but its template allows at most 8h",
        ),
        ({"expiresAt": "2099-01-01T00:00:00Z"}, {"lifecycle": {"maxLifetime": "30d"}}, "longer than the 30d"),
        ({}, {"namespaces": ["physics"]}, 'its template "xfce" is not offered here'),
    ],
)
def test_a_refused_setting_is_named_with_its_limit(own, offered, words):
    assert words in explained(before_start(own, offered, pvc=None)).text


def test_a_running_desktop_is_not_said_to_be_down():
    text = explained(replace(running(), template=None)).text

    assert text.startswith('The desktop keeps running, but cannot start again, because its template "xfce"')


def test_a_stop_advises_opening_the_desktop_and_has_no_detail():
    explanation = explained(before_start({"state": "Suspended"}))

    assert (explanation.text, explanation.detail) == (
        "The desktop is suspended. Open it to start it again.",
        None,
    )


def test_the_limit_on_one_persons_desktops_is_named():
    assert "as one person may (2)" in explained(before_start(quota_reached=2)).text


@pytest.mark.parametrize("rest", ["", ", used: pods=9,cpu=9, limited: pods=9,cpu=9"])
@pytest.mark.parametrize(
    ("requested", "lacking", "advice"),
    [
        ("pods=1", "another running desktop", ["suspend"]),
        ("count/pods=1,limits.cpu=2", "another running desktop", ["suspend"]),
        ("limits.cpu=2,requests.cpu=500m", "the desktop's CPU", ["suspend", "less CPU in"]),
        ("memory=2Gi", "the desktop's memory", ["suspend", "less memory in"]),
        ("cpu=1,limits.memory=2Gi", "the desktop's CPU and memory", ["suspend", "less CPU and memory in"]),
        ("cpu=1,pods=1,requests.nvidia.com/gpu=1", "the desktop's GPU", ["suspend"]),
        ("fast.storageclass.storage.k8s.io/requests.storage=1Gi", "the desktop's home", ["smaller"]),
        ("persistentvolumeclaims=1,requests.storage=1Gi", "another home", []),
        ("count/services=1", "the desktop", []),
        ("cpu=1,requests.ephemeral-storage=1Gi", "the desktop", []),
    ],
)
def test_a_full_quota_gets_only_advice_that_frees_what_is_short(requested, lacking, advice, rest):
    message = f"exceeded quota: gpu, requested: {requested}{rest}. It starts once the quota has room."

    text = explain(session(status={"phase": "Pending", "reason": "QuotaExceeded", "message": message})).text

    assert text.startswith(f"The quota has no room for {lacking}. The desktop starts by itself once")
    assert re.findall(r"suspend|smaller|less [\w ]+ in", text) == advice
    assert not JARGON.search(text)


def test_a_full_storage_quota_does_not_advise_suspending():
    answer = "exceeded quota: disk, requested: {0}=10Gi, used: {0}=0, limited: {0}=1Gi".format(
        "requests.storage"
    )
    refusal = {PVCS: ApiError(403, "Forbidden", answer)}

    assert "Choose a smaller home" in explained(before_start(pvc=None, write_errors=refusal)).text


def test_a_home_that_cannot_change_its_size_is_explained_with_the_sizes():
    refused = replace(running(), write_errors={PVCS: ApiError(403, "Forbidden", "no expansion")})

    assert "from 10Gi to 20Gi." in explained(edited(refused, persistence={"size": "20Gi"})).text
    assert "to 10Gi or more" in explained(edited(running(), persistence={"size": "5Gi"})).text


def test_a_share_that_gives_less_names_its_guest():
    shared = edited(running(), sharedWith=[{"user": "bob@example.com", "access": "Control"}])

    text = explained(replace(shared, template_of_pod=template(sharing="View"))).text

    assert "bob@example.com can only watch" in text


def test_the_schedulers_text_is_only_in_the_detail():
    raw = "0/3 nodes are available: 3 Insufficient memory"
    unscheduled = {"type": "PodScheduled", "status": "False", "message": raw}
    pod = Pod.read(stored(build_pod(session(), template().spec), conditions=[unscheduled]))

    explanation = explained(replace(with_children(), pod=pod), after=timedelta(minutes=1))

    assert "choose less memory in Settings" in explanation.text
    assert raw in explanation.detail


def test_an_image_that_cannot_be_pulled_is_named():
    waiting = {"reason": "ErrImagePull", "message": 'failed to pull and unpack image "desktop:1": not found'}

    explanation = explained(with_pod(with_children(), {"waiting": waiting}))

    assert "image desktop:1 cannot be downloaded" in explanation.text
    assert "not found" in explanation.detail


def test_the_detail_of_a_crash_keeps_the_cause_and_drops_the_command():
    explanation = explained(with_pod(with_children(), {"waiting": {"reason": "CrashLoopBackOff"}}))

    assert re.fullmatch(r'Container "desktop" keeps crashing \(.*\)\.', explanation.detail)


def test_a_reason_from_a_later_release_is_passed_on():
    explanation = explain(session(status={"reason": "Migrating", "message": "It moves."}))

    assert ('"Migrating"' in explanation.text, explanation.detail) == (True, "It moves.")


def test_lost_programs_are_explained_only_for_the_run_that_lost_them():
    def lost(reason, pod):
        start = {"type": "Cold", "reason": reason, "message": "criu: error 12", "podUid": pod}
        return explain_lost_programs(session(status={"podUid": "this", "lastStart": start}))

    assert "without the programs that were open" in lost("RestoreFailed", "this").text
    assert lost("RestoreFailed", "this").detail == "criu: error 12"
    assert lost("RestoreFailed", "earlier") is None
    assert lost("NoCheckpoint", "this") is None
