"""Who may do what to a session, under the chart's roles and admission policy."""

from typing import NamedTuple

import pytest

from vdi_testkit import install
from vdi_testkit.kube import ApiError, uid
from vdi_testkit.namespaces import Namespaces
from vdi_testkit.sessions import COLLECTION_TIMEOUT, WAKE_ANNOTATION
from vdi_testkit.waiting import eventually

GROUP = "vdi-operator.dev"
WRITE = {
    "apiGroups": [GROUP],
    "resources": ["vdisessions"],
    "verbs": ["get", "create", "update", "patch", "delete"],
}
USE_BASIC = {
    "apiGroups": [GROUP],
    "resources": ["vditemplates"],
    "verbs": ["use"],
    "resourceNames": ["basic"],
}

# Each holds, in one namespace, either a ClusterRole or a list of rules.
PEOPLE = {
    "viewer": "view",
    "editor": "edit",
    "admin": "admin",
    "user": "vdi-operator-user",
    "limited": [WRITE, USE_BASIC],
    "helpdesk": [WRITE | {"verbs": [*WRITE["verbs"], "manage"]}],
    "janitor": [WRITE, USE_BASIC, {"apiGroups": [""], "resources": ["namespaces"], "verbs": ["delete"]}],
}


def annotate(key, value):
    return {"metadata": {"annotations": {key: value}}}


# Each action's name gives the state of the session beforehand, and the patch.
EDITS = {
    "suspend": ("Running", {"spec": {"state": "Suspended"}}),
    "resume": ("Suspended", {"spec": {"state": "Running"}}),
    "resize": ("Running", {"spec": {"resources": {"cpu": 2}}}),
    "resize after a log-out": ("LoggedOut", {"spec": {"resources": {"cpu": 2}}}),
    "suspend after a log-out": ("LoggedOut", {"spec": {"state": "Suspended"}}),
    "switch to gpu": ("Running", {"spec": {"template": "gpu"}}),
    "switch to basic": ("Running", {"spec": {"template": "basic"}}),
    "wake": ("Suspended", annotate(WAKE_ANNOTATION, "first")),
    "wake again": ("Running", annotate(WAKE_ANNOTATION, "second")),
    "remove the wake": ("Running", annotate(WAKE_ANNOTATION, None)),
    "add one of our annotations": ("Running", annotate(f"{GROUP}/anything", "x")),
    "add a foreign annotation": ("Running", annotate("example.com/note", "x")),
    "edit finalizers": ("Running", {"metadata": {"finalizers": ["example.com/hold"]}}),
}

ALLOWED, NO_ROLE, NOT_THEIRS, NO_USE = "allowed", "no role", "not theirs", "no use"
REFUSALS = {"cannot": NO_ROLE, 'the verb "manage"': NOT_THEIRS, 'the verb "use"': NO_USE}


class Case(NamedTuple):
    person: str
    action: str
    owner: str
    template: str
    verdict: str


CASES = [
    Case("user", "create", "user", "gpu", ALLOWED),
    Case("user", "suspend", "user", "gpu", ALLOWED),
    Case("user", "resume", "user", "gpu", ALLOWED),
    Case("user", "wake", "user", "gpu", ALLOWED),
    Case("user", "delete", "user", "gpu", ALLOWED),
    Case("user", "read", "other", "basic", ALLOWED),
    Case("user", "create", "other", "basic", NOT_THEIRS),
    Case("user", "create", "User", "basic", NOT_THEIRS),
    Case("user", "suspend", "other", "basic", NOT_THEIRS),
    Case("user", "wake", "other", "basic", NOT_THEIRS),
    Case("user", "add a foreign annotation", "other", "basic", NOT_THEIRS),
    Case("user", "edit finalizers", "other", "basic", NOT_THEIRS),
    Case("user", "delete", "other", "basic", NOT_THEIRS),
    Case("limited", "create", "limited", "basic", ALLOWED),
    Case("limited", "resume", "limited", "basic", ALLOWED),
    Case("limited", "create", "limited", "gpu", NO_USE),
    Case("limited", "switch to gpu", "limited", "basic", NO_USE),
    Case("limited", "resume", "limited", "gpu", NO_USE),
    Case("limited", "wake", "limited", "gpu", NO_USE),
    Case("limited", "wake again", "limited", "gpu", NO_USE),
    Case("limited", "resize after a log-out", "limited", "gpu", NO_USE),
    Case("limited", "resize after a log-out", "limited", "basic", ALLOWED),
    Case("limited", "suspend after a log-out", "limited", "gpu", ALLOWED),
    Case("limited", "remove the wake", "limited", "gpu", ALLOWED),
    Case("limited", "resize", "limited", "gpu", ALLOWED),
    Case("limited", "suspend", "limited", "gpu", ALLOWED),
    Case("limited", "switch to basic", "limited", "gpu", ALLOWED),
    Case("limited", "delete", "limited", "gpu", ALLOWED),
    Case("stranger", "read", "other", "basic", NO_ROLE),
    Case("stranger", "create", "stranger", "basic", NO_ROLE),
    Case("viewer", "read", "other", "basic", ALLOWED),
    Case("viewer", "create", "viewer", "basic", NO_ROLE),
    Case("editor", "create", "editor", "gpu", ALLOWED),
    Case("editor", "create", "other", "basic", NOT_THEIRS),
    Case("editor", "delete", "other", "basic", NOT_THEIRS),
    Case("admin", "create", "other", "gpu", ALLOWED),
    Case("admin", "resume", "other", "basic", ALLOWED),
    Case("admin", "delete", "other", "basic", ALLOWED),
    Case("helpdesk", "suspend", "other", "basic", ALLOWED),
    Case("helpdesk", "delete", "other", "basic", ALLOWED),
    Case("helpdesk", "resume", "other", "basic", NO_USE),
    Case("janitor", "delete", "other", "basic", ALLOWED),
    Case("janitor", "edit finalizers", "other", "basic", ALLOWED),
    Case("janitor", "add a foreign annotation", "other", "basic", ALLOWED),
    Case("janitor", "create", "other", "basic", NOT_THEIRS),
    Case("janitor", "resize", "other", "basic", NOT_THEIRS),
    Case("janitor", "wake", "other", "basic", NOT_THEIRS),
    Case("janitor", "wake again", "other", "basic", NOT_THEIRS),
    Case("janitor", "remove the wake", "other", "basic", NOT_THEIRS),
    Case("janitor", "add one of our annotations", "other", "basic", NOT_THEIRS),
]


def grant(kube, person, role):
    reference = {"kind": "ClusterRole", "name": role}
    if not isinstance(role, str):
        kube.create("Role", person, rules=role)
        reference = {"kind": "Role", "name": person}
    kube.create("RoleBinding", person, roleRef=reference, subjects=[{"kind": "User", "name": person}])


def may(kube, person, verb, resource, group="", **attributes):
    attributes = {
        "verb": verb,
        "resource": resource,
        "group": group,
        "namespace": kube.namespace,
    } | attributes
    review = {"user": person, "groups": ["system:authenticated"], "resourceAttributes": attributes}
    return kube.create("SubjectAccessReview", "", dry_run=True, spec=review)["status"]["allowed"]


def refusal(kube, person, action, owner, template):
    """What the API server says to a dry run of the action, or None if it agrees."""
    state, patch = EDITS.get(action, ("Running", None))
    spec = {"user": owner, "template": template, "state": "Suspended" if state == "Suspended" else "Running"}
    name = f"{owner.lower()}-{template}-{state.lower()}"
    headers = {"Impersonate-User": person}
    if action == "create":
        body = {"apiVersion": f"{GROUP}/v1alpha1", "kind": "VDISession", "spec": spec}
        method, name, body = "POST", "", body | {"metadata": {"generateName": "new-"}}
    else:
        if not kube.find("VDISession", name):
            woken = annotate(WAKE_ANNOTATION, "first") if state == "Running" else {}
            kube.create("VDISession", name, spec=spec, **woken)
        if state == "LoggedOut":
            kube.patch(
                "VDISession", name, {"status": {"stoppedBy": state, "observedGeneration": 1}}, "status"
            )
        method, body = {"read": "GET", "delete": "DELETE"}.get(action, "PATCH"), patch
        if patch:
            headers["Content-Type"] = "application/merge-patch+json"
    try:
        kube.request(method, kube.path("VDISession", name) + "?dryRun=All", body, headers)
    except ApiError as error:
        if error.code != 403:
            raise
        return error.message
    return None


@pytest.fixture(scope="module")
def team(installed, cluster_kube):
    """The administrator's client, in a namespace where PEOPLE hold their roles and the policy is in force."""
    kube = cluster_kube.within(Namespaces(cluster_kube, "team").create())
    for person, role in PEOPLE.items():
        grant(kube, person, role)
    eventually(
        lambda: (
            all(may(kube, person, "get", "vdisessions", GROUP) for person in PEOPLE)
            and may(kube, "admin", "manage", "vdisessions", GROUP)
        ),
        what="the roles to be aggregated and bound",
    )
    eventually(lambda: refusal(kube, "user", "create", "other", "basic"), what="the policy to be in force")
    yield kube
    kube.delete_all("VDISession")
    kube.delete("Namespace", kube.namespace)


@pytest.mark.parametrize("case", CASES, ids=lambda case: "-".join(case).replace(" ", "_"))
@pytest.mark.api_only
def test_people_may_do_what_the_table_says(team, case):
    message = refusal(team, case.person, case.action, case.owner, case.template)

    verdicts = [verdict for words, verdict in REFUSALS.items() if words in message] if message else [ALLOWED]
    assert verdicts == [case.verdict], message


@pytest.mark.api_only
def test_a_refusal_names_the_cause_and_the_right_to_ask_for(team):
    assert refusal(team, "user", "delete", "other", "basic").endswith(
        'spec.user is "other" and you are "user". Creating, changing or deleting a session for someone else'
        f' needs the verb "manage" on vdisessions in namespace "{team.namespace}".'
    )
    assert 'may not start a desktop from template "gpu"' in refusal(
        team, "limited", "create", "limited", "gpu"
    )


@pytest.mark.api_only
def test_manage_and_use_count_only_in_the_namespace_where_they_were_granted(team, kube):
    grant(kube, "admin", [WRITE])
    eventually(lambda: may(kube, "admin", "create", "vdisessions", GROUP))

    assert '"manage"' in refusal(kube, "admin", "delete", "other", "basic")
    assert '"use"' in refusal(kube, "admin", "create", "admin", "basic")
    kube.delete_all("VDISession")


@pytest.mark.api_only
def test_a_namespace_s_admin_can_hand_out_the_self_service_role(team):
    binding = {
        "metadata": {"name": "newcomer"},
        "roleRef": {"kind": "ClusterRole", "name": "vdi-operator-user"},
        "subjects": [{"kind": "User", "name": "newcomer"}],
    }
    team.request("POST", team.path("RoleBinding"), binding, {"Impersonate-User": "admin"})

    eventually(lambda: refusal(team, "newcomer", "create", "newcomer", "basic") is None)


@pytest.mark.api_only
def test_everyone_may_list_templates_and_no_role_of_a_namespace_may_change_them(team):
    assert may(team, "stranger", "list", "vditemplates", GROUP, namespace="")
    assert not any(may(team, person, "patch", "vditemplates", GROUP) for person in PEOPLE)


@pytest.mark.api_only
def test_the_self_service_role_has_no_way_into_pods_secrets_homes_or_status(team):
    for verb in ("get", "list", "create", "patch", "delete"):
        for resource in ("pods", "secrets", "persistentvolumeclaims"):
            assert not may(team, "user", verb, resource)
        for subresource in ("exec", "portforward"):
            assert not may(team, "user", verb, "pods", subresource=subresource)
    for person in PEOPLE:
        assert not may(team, person, "patch", "vdisessions", GROUP, subresource="status")


@pytest.mark.api_only
def test_the_operator_cannot_list_secrets_delete_homes_or_write_a_spec(team):
    for kube in (team, team.within(install.NAMESPACE)):
        assert may(kube, install.USER, "create", "secrets")
        assert not may(kube, install.USER, "list", "secrets")
        assert not may(kube, install.USER, "watch", "secrets")
        assert not may(kube, install.USER, "delete", "persistentvolumeclaims")
        assert not may(kube, install.USER, "patch", "vdisessions", GROUP)
        assert not may(kube, install.USER, "create", "pods", subresource="exec")


def test_garbage_collection_and_namespace_deletion_are_not_blocked(team, kube, namespaces):
    spec = {"user": "other", "template": "basic"}
    doomed = kube.within(namespaces.create())
    doomed.create("VDISession", "inside", spec=spec)
    owner = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "name": "class",
        "uid": uid(kube.create("ConfigMap", "class")),
    }
    kube.create("VDISession", "owned", spec=spec, metadata={"ownerReferences": [owner]})
    kube.create("VDISession", "foreground", spec=spec, **annotate(WAKE_ANNOTATION, "first"))
    kube.create("VDISession", "orphan", spec=spec)

    kube.delete("Namespace", doomed.namespace)
    kube.delete("ConfigMap", "class")
    kube.delete("VDISession", "foreground", propagationPolicy="Foreground")
    kube.delete("VDISession", "orphan", propagationPolicy="Orphan")

    eventually(
        lambda: kube.list("VDISession") + doomed.list("VDISession"),
        lambda left: not left,
        what="every session to go",
        timeout=COLLECTION_TIMEOUT,
    )
