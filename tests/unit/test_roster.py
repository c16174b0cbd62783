"""What a roster prints, and what it plans for sessions that have changed since its last run."""

import json
from datetime import timedelta

import pytest
import yaml
from click.testing import CliRunner
from samples import NOW, stored, template

from vdi_operator.cli.main import main
from vdi_operator.cli.roster.flags import RosterFlags
from vdi_operator.cli.roster.plan import Planner

ADA, BOB, TUTOR = "ada@uni.example", "bob@uni.example", "tutor@uni.example"
FIELDS = "vdi-operator.dev/roster-fields"
# The first eight digits of these two names' hashes are the same.
TWINS = "ada@98526.example", "ada@118600.example"


def printed(text, *flags, code=0):
    arguments = ["roster", "apply", "-", "--name=lab", "--template=xfce", "-o=yaml", *flags]
    done = CliRunner(catch_exceptions=False).invoke(main, arguments, input=text)
    assert done.exit_code == code, done.output
    return (
        done.stderr if code else {item["spec"]["user"]: item for item in yaml.safe_load(done.stdout)["items"]}
    )


def roster(**flags):
    return RosterFlags(**{"name": "lab", "template": "xfce"} | flags).to_roster(NOW)


def existing(first, status=None, **edits):
    body = stored(first.manifest_for(ADA, "desktops"), **status or {})
    body["spec"] |= edits
    return body


def plan(second, body, users=(ADA,), prune=False, **limits):
    planner = Planner(second, "desktops", template(**limits), prune)
    steps = planner.plan({roster().session_of(user): user for user in users}, [body])
    return next((step for step in steps if step.name == body["metadata"]["name"]), None)


def test_the_manifests_need_no_cluster_and_no_other_row_changes_one():
    flags = ["--schedule=45  8 * * 1-5", "--time-zone=Europe/Berlin", "--expires=2099-07-01", "-n=physics"]
    flags += [f"--tutor={BOB}", "--tutor-group=tutors", "--tutor-control", "--cpu=2", "--run-time=4h"]
    both = printed(f"Email\n{BOB}\n{ADA}\n", *flags)

    assert list(both) == [ADA, BOB]
    assert both[ADA] == printed(f"Email\n{ADA}\n", *flags)[ADA]
    metadata = both[ADA]["metadata"]
    assert (metadata["name"], metadata["namespace"]) == ("lab-ada-5b41514d", "physics")
    assert metadata["labels"] == {"vdi-operator.dev/roster": "lab"}
    assert metadata["annotations"]["vdi-operator.dev/stop"] == "created"
    assert both[ADA]["spec"] == {
        "user": ADA,
        "template": "xfce",
        "schedule": {"start": "45 8 * * 1-5", "keepFor": "1h"},
        "timeZone": "Europe/Berlin",
        "expiresAt": "2099-06-30T22:00:00Z",
        "resources": {"cpu": "2"},
        "timeout": "4h",
        "sharedWith": [{"user": BOB, "access": "Control"}, {"group": "tutors", "access": "Control"}],
    }
    assert both[BOB]["spec"]["sharedWith"] == [{"group": "tutors", "access": "Control"}]


@pytest.mark.parametrize(
    ("user", "stem"),
    [
        ("sean.o'brien@uni.example", "lab-sean-obrien"),
        ("oidc:Jörg_M@uni.example", "lab-jorg-m"),
        ("https://id.example/realm#00417", "lab-00417"),
        ("李伟@uni.example", "lab"),
        ("a." * 100 + "@uni.example", "lab" + "-a" * 25),
    ],
)
def test_a_session_is_named_for_its_user(user, stem):
    assert roster().session_of(user)[:-9] == stem


def test_two_people_never_get_one_name():
    assert roster().session_of(TWINS[0]) == roster().session_of(TWINS[1])
    assert "would get the same session name" in printed("\n".join(TWINS), code=1)
    taken = plan(roster(), existing(roster(), user=BOB))
    assert (taken.action, taken.detail) == ("skip", f"A session of {BOB} has this name.")


def test_capitals_are_warned_of_and_never_settled_silently():
    text = f"Email\nAda@Uni.Example\n{ADA}\n"
    said = printed(text, code=1)
    assert f'Line 2: "Ada@Uni.Example" is not "{ADA}"' in said
    assert "--lower-case" in said
    assert '--tutor: "T@x"' in printed(ADA, "--tutor=T@x", code=1)
    assert list(printed(text, "--keep-case")) == ["Ada@Uni.Example", ADA]
    (only,) = printed(text, "--lower-case", "--user-prefix=OIDC:", "--tutor=T@x").values()
    assert (only["spec"]["user"], only["spec"]["sharedWith"][0]["user"]) == (f"OIDC:{ADA}", "t@x")


@pytest.mark.parametrize(
    "flag",
    [
        *(
            "--schedule=",
            "--schedule=9:00",
            "--schedule=0 45 8 * * 1",
            "--schedule=0 0 31 2 *",
            "--keep-for=2h",
        ),
        *("--time-zone=Berlin", "--cpu=0", "--memory=4GB", "--memory=4", "--home-size=x", "--gpu=5000"),
        *("--run-time=4", "--expires=01/07/2027", "--expires=2020-01-01", "--expires=2099-02-30"),
        *("--tutor-control", "--user-prefix=a b", f"--name={'x' * 31}", "--prune"),
    ],
)
def test_a_bad_flag_is_named(flag):
    assert flag.partition("=")[0] in printed(ADA, flag, code=2).splitlines()[-1]


def test_what_the_flags_do_not_cover_and_other_spellings_are_no_change():
    first = roster(cpu="1", memory="2Gi", home_size="5Gi", run_time="90m", tutors=[TUTOR])
    edited = existing(
        first,
        state="Suspended",
        timeZone="Asia/Tokyo",
        resources={"cpu": "1000m", "memory": "2048Mi", "gpu": 0},
        persistence={"size": "8Gi"},
        timeout="1h30m",
        sharedWith=[{"user": BOB, "access": "Control"}, {"user": TUTOR}],
    )
    assert plan(first, edited) is None


def test_a_flag_that_is_dropped_is_taken_back_and_the_student_s_own_choices_stay():
    first = roster(schedule="45 8 * * 1", cpu="1", home_size="20Gi", tutors=[TUTOR], tutor_groups=[BOB])
    own = {"user": BOB, "access": "Control", "expiresAt": "2099-01-01T00:00:00Z"}
    edited = existing(first, resources={"cpu": "1", "memory": "1Gi"})
    edited["spec"]["sharedWith"].append(own)

    step = plan(roster(tutors=["new"]), edited)

    assert step.body["spec"] == {
        "schedule": None,
        "resources": {"cpu": None},
        "sharedWith": [own, {"user": "new", "access": "View"}],
    }
    assert f"share with user {TUTOR}: View -> (none)" in step.detail
    assert step.body["metadata"]["annotations"] == {FIELDS: '["template", "user new"]'}


@pytest.mark.parametrize(
    "forged", ["{", "7", '[["x"], "user", "state", "persistence.enabled"]', "[" * 100_000]
)
def test_a_damaged_annotation_removes_nothing(forged):
    body = existing(roster(cpu="1"), state="Suspended")
    body["metadata"]["annotations"][FIELDS] = forged
    step = plan(roster(), body)
    assert (step.body["spec"], json.loads(step.body["metadata"]["annotations"][FIELDS])) == ({}, ["template"])


def test_a_session_that_its_student_made_again_joins_without_being_stopped():
    body = existing(roster())
    body["metadata"] |= {"labels": {}, "annotations": {}}
    step = plan(roster(), body)
    assert (step.detail, list(step.body["metadata"]["annotations"])) == ("joins the roster", [FIELDS])
    assert plan(roster(), body, users=[BOB], prune=True) is None


@pytest.mark.parametrize("persistence", [{"enabled": False}, {"reclaimPolicy": "Delete"}])
def test_a_session_whose_files_would_go_with_it_is_neither_pruned_nor_taken_over(persistence):
    body = existing(roster(), persistence=persistence)
    assert plan(roster(), body, users=[BOB], prune=True).action == "skip"
    body["metadata"]["labels"] = {}
    assert plan(roster(), body).action == "skip"


def test_only_prune_removes_and_it_says_when_programs_end():
    running = existing(roster(), {"podName": "pod"})
    assert plan(roster(), running, users=[BOB]).action == "keep"
    step = plan(roster(), running, users=[BOB], prune=True)
    assert (step.action, step.detail) == ("remove", "Its programs end. Its home is kept.")


def test_a_change_that_would_keep_a_desktop_from_starting_is_skipped():
    later = roster(expires=(NOW + timedelta(days=200)).isoformat())
    step = plan(later, existing(roster()), lifecycle={"maxLifetime": "180d"})
    assert (step.action, "maxLifetime" in step.detail) == ("skip", True)
    full = existing(roster(), sharedWith=[{"user": str(number)} for number in range(32)])
    assert plan(roster(tutors=[TUTOR]), full).action == "skip"


@pytest.mark.parametrize(
    ("status", "edits", "advice"),
    [
        ({"phase": "Expired", "expiresAt": NOW.isoformat()}, {}, "kubectl vdi delete lab-ada-"),
        ({"phase": "Expired", "expiresAt": NOW.isoformat()}, {"expiresAt": NOW.isoformat()}, "--expires"),
        ({}, {"state": "Suspended"}, "kubectl vdi resume lab-ada-"),
        ({"reason": "Locked", "message": "Its user is locked."}, {}, "is locked"),
    ],
)
def test_a_session_that_will_not_start_is_shown_with_what_to_do(status, edits, advice):
    first = roster(schedule="45 8 * * 1")
    body = existing(first, status, **edits)
    same, changed = plan(first, body), plan(roster(schedule="45 9 * * 1"), body)
    assert (same.action, changed.action) == ("warn", "change")
    assert advice in same.detail
    assert advice in changed.detail


def test_a_change_that_renews_a_session_does_not_call_it_expired():
    body = existing(roster(), {"phase": "Expired", "expiresAt": NOW.isoformat()}, expiresAt=NOW.isoformat())
    assert "expired" not in plan(roster(expires="2099-01-01"), body).detail
