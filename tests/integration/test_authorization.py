"""Who may do what to a session, under the chart's roles. The admission policy and the gateway share one table."""

import functools
import secrets
from typing import NamedTuple

import pytest

from vdi_testkit.kube import ApiError, uid
from vdi_testkit.namespaces import Namespaces
from vdi_testkit.vdi import install
from vdi_testkit.vdi.gateway import local_gateway
from vdi_testkit.vdi.sessions import COLLECTION_TIMEOUT, WAKE_ANNOTATION
from vdi_testkit.waiting import eventually

pytestmark = pytest.mark.api_only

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

# Each person holds, in one namespace, either a ClusterRole or a list of rules.
PEOPLE = {
    "viewer": "view",
    "editor": "edit",
    "admin": "admin",
    "user": "vdi-operator-user",
    "observer": "vdi-operator-observer",
    "limited": [WRITE, USE_BASIC],
    "helpdesk": [WRITE | {"verbs": [*WRITE["verbs"], "manage"]}],
    "janitor": [WRITE, USE_BASIC, {"apiGroups": [""], "resources": ["namespaces"], "verbs": ["delete"]}],
}


def annotate(key, value):
    return {"metadata": {"annotations": {key: value}}}


SHARE = {"spec": {"sharedWith": [{"user": "bob"}]}}
RESTART = f"{GROUP}/restart"
SCHEDULE = {"start": "45 8 * * 1-5"}
EXTEND = {"expiresAt": "2099-01-01T00:00:00Z"}

# Each action's name gives the state of the session beforehand, and the patch.
EDITS = {
    "suspend": ("Running", {"spec": {"state": "Suspended"}}),
    "resume": ("Suspended", {"spec": {"state": "Running"}}),
    "resize": ("Running", {"spec": {"resources": {"cpu": 2}}}),
    "resize after a log-out": ("LoggedOut", {"spec": {"resources": {"cpu": 2}}}),
    "suspend after a log-out": ("LoggedOut", {"spec": {"state": "Suspended"}}),
    "schedule": ("Running", {"spec": {"schedule": SCHEDULE}}),
    "schedule while suspended": ("Suspended", {"spec": {"schedule": SCHEDULE}}),
    "reschedule": ("Scheduled", {"spec": {"schedule": {"keepFor": "24h"}}}),
    "move a schedule's time zone": ("Scheduled", {"spec": {"timeZone": "Asia/Tokyo"}}),
    "resize with a schedule": ("Scheduled", {"spec": {"resources": {"cpu": 2}}}),
    "unschedule": ("Scheduled", {"spec": {"schedule": None}}),
    "extend": ("Running", {"spec": EXTEND}),
    "extend after expiry": ("Expired", {"spec": EXTEND}),
    "extend and suspend after expiry": ("Expired", {"spec": EXTEND | {"state": "Suspended"}}),
    "switch to gpu": ("Running", {"spec": {"template": "gpu"}}),
    "switch to basic": ("Running", {"spec": {"template": "basic"}}),
    "stop": ("Running", annotate("vdi-operator.dev/stop", "first")),
    "wake": ("Suspended", annotate(WAKE_ANNOTATION, "first")),
    "wake again": ("Running", annotate(WAKE_ANNOTATION, "second")),
    "restart": ("Running", annotate(RESTART, "second")),
    "restart for the first time": ("LoggedOut", annotate(RESTART, "first")),
    "remove the restart": ("Running", annotate(RESTART, None)),
    "share": ("Running", SHARE),
    "share after a log-out": ("LoggedOut", SHARE),
    "unshare": ("Running", {"spec": {"sharedWith": None}}),
    "unshare after a log-out": ("LoggedOut", {"spec": {"sharedWith": None}}),
    "unshare after expiry": ("Expired", {"spec": {"sharedWith": None}}),
    "remove the wake": ("Running", annotate(WAKE_ANNOTATION, None)),
    "add one of our annotations": ("Running", annotate(f"{GROUP}/anything", "x")),
    "add a foreign annotation": ("Running", annotate("example.com/note", "x")),
    "edit finalizers": ("Running", {"metadata": {"finalizers": ["example.com/hold"]}}),
}

# The actions that the gateway offers too: the method, what follows the session's path, and the body.
CALLS = {
    "create": ("POST", "", None),
    "delete": ("DELETE", "", None),
    "suspend": ("POST", "/suspend", None),
    "stop": ("POST", "/stop", None),
    "suspend after a log-out": ("POST", "/suspend", None),
    "resume": ("POST", "/start", None),
    "wake": ("POST", "/start", None),
    "wake again": ("POST", "/start", None),
    "restart": ("POST", "/restart", None),
    "restart for the first time": ("POST", "/restart", None),
    "share": ("POST", "/shares", {"user": "bob"}),
    "share after a log-out": ("POST", "/shares", {"user": "bob"}),
    "unshare after a log-out": ("DELETE", "/shares?group=system:authenticated", None),
    "unshare": ("DELETE", "/shares?group=system:authenticated", None),
}

ALLOWED, NO_ROLE, NOT_THEIRS, NO_USE = "allowed", "no role", "not theirs", "no use"
DENIAL_WORDS = {"cannot": NO_ROLE, '"manage"': NOT_THEIRS, '"use"': NO_USE}


class Case(NamedTuple):
    person: str
    action: str
    owner: str
    template: str
    decision: str
    at_gateway: str = ""
    """The gateway's decision, if it differs from the API server's."""


CASES = [
    Case("user", "create", "user", "gpu", ALLOWED),
    Case("user", "suspend", "user", "gpu", ALLOWED),
    Case("user", "resume", "user", "gpu", ALLOWED),
    Case("user", "wake", "user", "gpu", ALLOWED),
    Case("user", "restart", "user", "gpu", ALLOWED),
    Case("user", "share", "user", "gpu", ALLOWED),
    Case("user", "unshare", "user", "gpu", ALLOWED),
    Case("user", "delete", "user", "gpu", ALLOWED),
    Case("user", "read", "other", "basic", ALLOWED),
    Case("user", "create", "other", "basic", NOT_THEIRS),
    Case("user", "create", "User", "basic", NOT_THEIRS),
    Case("user", "suspend", "other", "basic", NOT_THEIRS),
    Case("user", "stop", "other", "basic", NOT_THEIRS),
    Case("user", "wake", "other", "basic", NOT_THEIRS),
    Case("user", "restart", "other", "basic", NOT_THEIRS),
    Case("user", "share", "other", "basic", NOT_THEIRS),
    Case("user", "unshare", "other", "basic", NOT_THEIRS),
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
    Case("limited", "restart", "limited", "gpu", NO_USE),
    Case("limited", "restart for the first time", "limited", "gpu", NO_USE),
    Case("limited", "restart", "limited", "basic", ALLOWED),
    Case("limited", "remove the restart", "limited", "gpu", ALLOWED),
    Case("limited", "share", "limited", "gpu", ALLOWED),
    Case("limited", "share after a log-out", "limited", "gpu", ALLOWED),
    Case("limited", "unshare after a log-out", "limited", "gpu", ALLOWED),
    Case("limited", "unshare after expiry", "limited", "gpu", ALLOWED),
    Case("limited", "resize after a log-out", "limited", "gpu", ALLOWED),
    Case("limited", "resize after a log-out", "limited", "basic", ALLOWED),
    Case("limited", "suspend after a log-out", "limited", "gpu", ALLOWED),
    Case("limited", "remove the wake", "limited", "gpu", ALLOWED),
    Case("limited", "resize", "limited", "gpu", ALLOWED),
    Case("limited", "suspend", "limited", "gpu", ALLOWED),
    Case("limited", "stop", "limited", "gpu", ALLOWED),
    Case("limited", "switch to basic", "limited", "gpu", ALLOWED),
    Case("limited", "delete", "limited", "gpu", ALLOWED),
    Case("limited", "schedule", "limited", "basic", ALLOWED),
    Case("limited", "schedule", "limited", "gpu", NO_USE),
    Case("limited", "schedule while suspended", "limited", "gpu", NO_USE),
    Case("limited", "reschedule", "limited", "gpu", NO_USE),
    Case("limited", "move a schedule's time zone", "limited", "gpu", NO_USE),
    Case("limited", "resize with a schedule", "limited", "gpu", ALLOWED),
    Case("limited", "unschedule", "limited", "gpu", ALLOWED),
    Case("limited", "extend", "limited", "gpu", ALLOWED),
    Case("limited", "extend after expiry", "limited", "basic", ALLOWED),
    Case("limited", "extend after expiry", "limited", "gpu", NO_USE),
    Case("limited", "extend and suspend after expiry", "limited", "gpu", ALLOWED),
    Case("stranger", "read", "other", "basic", NO_ROLE),
    Case("stranger", "create", "stranger", "basic", NO_ROLE),
    Case("stranger", "resume", "stranger", "basic", NO_ROLE),
    Case("stranger", "delete", "stranger", "basic", NO_ROLE),
    Case("observer", "read", "other", "basic", ALLOWED),
    Case("observer", "suspend", "other", "basic", NO_ROLE),
    Case("viewer", "read", "other", "basic", ALLOWED),
    Case("viewer", "create", "viewer", "basic", NO_ROLE),
    Case("editor", "create", "editor", "gpu", ALLOWED),
    Case("editor", "create", "other", "basic", NOT_THEIRS),
    Case("editor", "delete", "other", "basic", NOT_THEIRS),
    Case("admin", "create", "other", "gpu", ALLOWED),
    Case("admin", "resume", "other", "basic", ALLOWED),
    Case("admin", "share", "other", "basic", ALLOWED),
    Case("admin", "delete", "other", "basic", ALLOWED),
    Case("helpdesk", "suspend", "other", "basic", ALLOWED),
    Case("helpdesk", "delete", "other", "basic", ALLOWED),
    Case("helpdesk", "resume", "other", "basic", NO_USE),
    Case("helpdesk", "restart", "other", "basic", NO_USE),
    # Whoever may delete namespaces may delete sessions. That exception is meant for Kubernetes' own
    # controllers, which do not come through the gateway.
    Case("janitor", "delete", "other", "basic", ALLOWED, at_gateway=NOT_THEIRS),
    Case("janitor", "edit finalizers", "other", "basic", ALLOWED),
    Case("janitor", "add a foreign annotation", "other", "basic", ALLOWED),
    Case("janitor", "create", "other", "basic", NOT_THEIRS),
    Case("janitor", "resize", "other", "basic", NOT_THEIRS),
    Case("janitor", "wake", "other", "basic", NOT_THEIRS),
    Case("janitor", "restart", "other", "basic", NOT_THEIRS),
    Case("janitor", "wake again", "other", "basic", NOT_THEIRS),
    Case("janitor", "remove the wake", "other", "basic", NOT_THEIRS),
    Case("janitor", "add one of our annotations", "other", "basic", NOT_THEIRS),
    Case(install.USER, "delete", "other", "basic", ALLOWED),
    Case(install.USER, "create", "other", "basic", NO_ROLE),
    Case(install.USER, "extend", "other", "basic", NO_ROLE),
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


def prepared(kube, action, owner, template):
    """A new session that is ready for the action. Everyone may view it, or the gateway would just hide it."""
    state, name = EDITS.get(action, ["Running"])[0], f"s-{secrets.token_hex(4)}"
    spec = {"user": owner, "template": template, "sharedWith": [{"group": "system:authenticated"}]}
    spec["state"] = "Suspended" if state == "Suspended" else "Running"
    if state == "Scheduled":
        spec["schedule"] = SCHEDULE
    annotations = {WAKE_ANNOTATION: "first", RESTART: "first"} if state == "Running" else {}
    kube.create("VDISession", name, spec=spec, metadata={"annotations": annotations})
    if state == "LoggedOut":
        kube.patch("VDISession", name, {"status": {"stoppedBy": state, "observedGeneration": 1}}, "status")
    if state == "Expired":
        kube.patch("VDISession", name, {"status": {"phase": state, "observedGeneration": 1}}, "status")
    return name


def denial(kube, person, action, owner, template):
    """What the API server says to a dry run of the action, or None if it agrees."""
    headers = {"Impersonate-User": person}
    if action == "create":
        spec = {"user": owner, "template": template}
        body = {"apiVersion": f"{GROUP}/v1alpha1", "kind": "VDISession", "spec": spec}
        method, name, body = "POST", "", body | {"metadata": {"generateName": "new-"}}
    else:
        name = prepared(kube, action, owner, template)
        method, body = {"read": "GET", "delete": "DELETE"}.get(action, "PATCH"), None
        if method == "PATCH":
            body, headers["Content-Type"] = EDITS[action][1], "application/merge-patch+json"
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
    # The gateway needs the operator's key. After that the operator stays stopped, because it would overwrite
    # the statuses that `prepared` writes.
    key = functools.partial(cluster_kube.within(install.NAMESPACE).find, "Secret", "vdi-password-key")
    if not key():
        installed.start()
        eventually(key, what="the key")
    installed.stop()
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
    eventually(lambda: denial(kube, "user", "create", "other", "basic"), what="the policy to be in force")
    yield kube
    kube.delete_all("VDISession")
    kube.delete("Namespace", kube.namespace)


@pytest.fixture(scope="module")
def signed_in(team, cluster, provider, tmp_path_factory):
    """A client for each person, signed in at a gateway that serves the team's namespace."""
    team.delete_all(
        "VDISession"
    )  # Each case lists the sessions twice, so those of earlier tests only cost time.
    for name in ("basic", "gpu"):
        team.create("VDITemplate", name, spec={"image": "desktop"})
    flags = [f"--session-namespace={team.namespace}", "--max-sessions-per-user=1000"]
    directory = tmp_path_factory.mktemp("gateway")
    gateway = local_gateway(cluster, directory, install.gateway_url(cluster), *flags, provider=provider)
    with gateway.server:
        yield {person: gateway.sign_in(person) for person in (*PEOPLE, "stranger")}
    for name in ("basic", "gpu"):
        team.delete("VDITemplate", name)


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: "-".join(case[:5]).replace(" ", "_"))


def decisions_in(message):
    return (
        [decision for words, decision in DENIAL_WORDS.items() if words in message] if message else [ALLOWED]
    )


@each(CASES)
def test_the_api_server_lets_people_do_what_the_table_says(team, case):
    message = denial(team, case.person, case.action, case.owner, case.template)

    assert decisions_in(message) == [case.decision], message


@each([case for case in CASES if case.action in CALLS and case.person != install.USER])
def test_the_gateway_lets_people_do_what_the_table_says(team, signed_in, case):
    client, path = signed_in[case.person], "/api/v1/sessions"
    method, suffix, body = CALLS[case.action]
    if case.action == "create":
        name = secrets.token_hex(4)
        body = {"namespace": team.namespace, "name": name, "user": case.owner, "template": case.template}
    else:
        path += f"/{team.namespace}/{prepared(team, case.action, case.owner, case.template)}"
        eventually(lambda: client.get(path).status == 200, what="the gateway to see the session")
    before = team.list("VDISession")

    response = client.request(method, path + suffix, json=body)

    assert response.status in (200, 201, 204, 403), response.data
    message = response.json()["error"]["message"] if response.status == 403 else None
    assert decisions_in(message) == [case.at_gateway or case.decision], message
    assert (team.list("VDISession") == before) == bool(message)


def test_a_denial_names_the_cause_and_the_permission_to_ask_for(team):
    assert denial(team, "user", "delete", "other", "basic").endswith(
        'spec.user is "other" and you are "user". Creating, changing or deleting a session for someone else'
        f' needs the verb "manage" on vdisessions in namespace "{team.namespace}".'
    )
    assert 'may not start a desktop from template "gpu"' in denial(
        team, "limited", "create", "limited", "gpu"
    )


def test_manage_and_use_count_only_in_the_namespace_where_they_were_granted(team, kube):
    grant(kube, "admin", [WRITE])
    eventually(lambda: may(kube, "admin", "create", "vdisessions", GROUP))

    assert '"manage"' in denial(kube, "admin", "delete", "other", "basic")
    assert '"use"' in denial(kube, "admin", "create", "admin", "basic")
    kube.delete_all("VDISession")


@pytest.mark.parametrize(("role", "verb"), [("user", "create"), ("observer", "observe")])
def test_a_namespace_s_admin_can_hand_out_our_roles(team, role, verb):
    binding = {
        "metadata": {"name": f"new-{role}"},
        "roleRef": {"kind": "ClusterRole", "name": f"vdi-operator-{role}"},
        "subjects": [{"kind": "User", "name": f"new-{role}"}],
    }
    team.request("POST", team.path("RoleBinding"), binding, {"Impersonate-User": "admin"})

    eventually(lambda: may(team, f"new-{role}", verb, "vdisessions", GROUP))
    assert not may(team, f"new-{role}", "manage", "vdisessions", GROUP)


def test_everyone_may_list_templates_and_no_role_of_a_namespace_may_change_them(team):
    assert may(team, "stranger", "list", "vditemplates", GROUP, namespace="")
    assert not any(may(team, person, "patch", "vditemplates", GROUP) for person in PEOPLE)


def test_the_self_service_role_has_no_way_into_pods_secrets_homes_or_status(team):
    for verb in ("get", "list", "create", "patch", "delete"):
        for resource in ("pods", "secrets", "persistentvolumeclaims"):
            assert not may(team, "user", verb, resource)
        for subresource in ("exec", "portforward"):
            assert not may(team, "user", verb, "pods", subresource=subresource)
    for person in PEOPLE:
        assert not may(team, person, "patch", "vdisessions", GROUP, subresource="status")


def test_the_operator_cannot_list_secrets_delete_homes_or_write_a_spec(team):
    for kube in (team, team.within(install.NAMESPACE)):
        assert may(kube, install.USER, "create", "secrets")
        assert not may(kube, install.USER, "list", "secrets")
        assert not may(kube, install.USER, "watch", "secrets")
        assert not may(kube, install.USER, "delete", "persistentvolumeclaims")
        assert not may(kube, install.USER, "patch", "vdisessions", GROUP)
        assert not may(kube, install.USER, "patch", "vdipools", GROUP)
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
