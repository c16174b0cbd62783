"""Homes, settings and shares through the JSON API, and the words in which it refuses."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from vdi_testkit.clients.visitor import api_path
from vdi_testkit.kube import name_of, uid
from vdi_testkit.vdi.sessions import Session
from vdi_testkit.waiting import eventually

pytestmark = pytest.mark.api_only

SESSIONS, HOMES = "/api/v1/sessions", "/api/v1/homes"
LIMITED = {
    "displayName": "Office",
    "resources": {"default": {"cpu": 1, "memory": "1Gi"}, "max": {"cpu": 4, "memory": "8Gi", "gpu": 0}},
    "persistence": {"defaultSize": "2Gi", "maxSize": "20Gi"},
}


@pytest.fixture
def user(namespace, allow, gateway):
    name = f"ada-{namespace}@example.com"
    allow(name)
    return name


@pytest.fixture
def ada(gateway, user):
    return gateway.sign_in(user)


@pytest.fixture
def offer(ada, desktops):
    def create(**spec):
        name = desktops.template(**spec).name
        eventually(lambda: name in templates(ada))
        return name

    return create


@pytest.fixture
def template(offer):
    return offer(**LIMITED)


@pytest.fixture
def start(ada, template, gateway, kube):
    """Creates a session as the portal does, and waits until it runs."""

    def create(**body):
        response = ada.post(SESSIONS, {"template": template} | body)
        assert response.status == 201, response.data
        session = Session(kube.within(gateway.namespace), response.json()["name"])
        session.reaches("Running")
        return session

    return create


def templates(visitor):
    return {item["name"]: item for item in visitor.get("/api/v1/templates").json()["items"]}


def homes(visitor):
    return visitor.get(HOMES).json()["items"]


def shows(visitor, session, **wanted):
    return eventually(
        lambda: visitor.get(api_path(session)).json(), lambda view: wanted.items() <= view.items()
    )


def patch(visitor, session, **body):
    return visitor.request("PATCH", api_path(session), json=body)


def refusal(response):
    error = response.json()["error"]
    return response.status, error.get("field"), error["message"]


def delete(visitor, session):
    """Deletes a session whose home is kept, and returns that home."""
    assert visitor.delete(api_path(session)).status == 204
    [home] = eventually(lambda: [home for home in homes(visitor) if home["name"] == session.name])
    return home


def hours_from_now(hours):
    return f"{datetime.now(UTC) + timedelta(hours=hours):%Y-%m-%dT%H:%M:%SZ}"


def test_a_kept_home_is_listed_and_each_of_its_names_leads_back_to_it(ada, start, template):
    session = start(name="thesis")
    claim = session.claim()
    [used] = eventually(lambda: homes(ada), lambda items: items and items[0]["inUse"])
    assert (used["session"], used["template"], used["size"]) == (session.name, template, "2Gi")

    for body in ({"home": session.name}, {"name": session.name}, {"name": "thesis"}):
        kept = delete(ada, session)
        assert (kept["title"], kept["session"], kept["unavailable"]) == ("thesis", None, None)
        assert kept["names"] == ["thesis", session.name]
        assert uid(start(**body).claim()) == uid(claim)
        assert refusal(ada.post(SESSIONS, {"template": template} | body))[:2] == (409, *body)
    assert len(homes(ada)) == 1


def test_an_administrators_name_reaches_its_users_home_and_nobody_elses(
    ada, user, start, template, gateway, kube, allow, namespace
):
    name, eve = f"ada-{namespace}", f"eve-{namespace}@example.com"
    given = Session(kube.within(gateway.namespace), name)
    given.kube.create("VDISession", name, spec={"user": user, "template": template})
    given.reaches("Running")
    claim = given.claim()
    shows(ada, given, title=name)
    delete(ada, given)

    allow(eve)
    other = gateway.sign_in(eve)
    assert homes(other) == []
    assert refusal(other.post(SESSIONS, {"template": template, "home": name}))[:2] == (422, "home")
    assert other.post(SESSIONS, {"template": template, "home": name, "user": user}).status == 403
    assert other.post(SESSIONS, {"template": template, "name": name}).json()["name"] != name
    assert uid(start(name=name).claim()) == uid(claim)


def test_a_home_in_another_namespace_is_not_replaced_by_an_empty_one(ada, user, template, desktops):
    session = desktops.running("ada-chen", user=user)
    shows(ada, session, phase="Running")
    assert "administrator" in delete(ada, session)["unavailable"]
    status, field, message = refusal(ada.post(SESSIONS, {"template": template, "name": "ada-chen"}))
    assert (status, field) == (422, "name")
    assert session.kube.namespace in message


def test_a_session_says_what_deleting_it_really_does_to_the_files(ada, start, template):
    first = start()
    claim = first.claim()
    assert delete(ada, first)["template"] == template
    assert templates(ada)[template]["reusesHome"] == first.name

    reused = start(persistence={"reclaimPolicy": "Delete", "size": "1Gi"})
    shows(ada, reused, phase="Running", home="Kept", homeSize="2Gi", stalled=False)
    delete(ada, reused)

    temporary = start(persistence={"enabled": False})
    shows(ada, temporary, home="Temporary")
    [untouched] = homes(ada)
    assert untouched["session"] is None
    assert "temporary home" in untouched["unavailable"]
    assert "ownerReferences" not in first.kube.get("PersistentVolumeClaim", name_of(claim))["metadata"]

    fresh = start(name="scratch", persistence={"reclaimPolicy": "Delete"})
    eventually(lambda: len(homes(ada)) == 2)
    shows(ada, fresh, home="Deleted")
    assert ada.delete(api_path(fresh)).status == 204
    assert [home["name"] for home in homes(ada)] == [first.name]


def test_a_session_warns_of_a_home_that_its_template_keeps_on_scratch_space(ada, user, desktops):
    mounts = [{"name": "scratch", "mountPath": "/scratch"}]
    pod = {
        "volumes": [{"name": "scratch", "emptyDir": {}}],
        "containers": [{"name": "desktop", "volumeMounts": mounts}],
    }
    scratch = desktops.template(env=[{"name": "HOME", "value": "/scratch"}], podTemplate={"spec": pod})
    warning = "Files outside /home/user are lost whenever this desktop stops."
    shows(ada, desktops.create("a", user=user, template=scratch), home="Kept", homeWarning=warning)
    shows(ada, desktops.create("b", user=user), phase="Running", homeWarning=None)


def test_a_mistake_is_refused_beside_its_field_when_creating_and_when_changing(ada, user, template, desktops):
    session = desktops.create(user=user, template=template, state="Suspended")
    limits = {"cpu": "4", "memory": "8Gi", "gpu": 0, "homeSize": "20Gi"}
    assert shows(ada, session, template=template)["limits"] == templates(ada)[template]["limits"] == limits
    for field, typed, words in [
        ("resources.cpu", 8, '"Office" allows at most 4 CPUs.'),
        ("resources.cpu", "abc", "such as 2 or 1.5"),
        ("resources.cpu", "1,500", "could mean 1.5 or 1500"),
        ("resources.cpu", "0", "from 0.001"),
        ("resources.cpu", [], "cpu"),
        ("resources.memory", "4", "a unit, such as 4 GiB"),
        ("resources.memory", "9GB", "at most 8 GiB of memory"),
        ("resources.memory", "4096", "a unit, such as 4096 MiB."),
        ("resources.memory", "1 MB", "at least 32 MiB"),
        ("resources.memory", "4 bananas", "a number and a unit"),
        ("resources.gpu", 1, "no GPU"),
        ("resources.gpu", -1, "from 0"),
        ("persistence.size", "1TB", "at most 20 GiB"),
        ("timeZone", "Berlin", "Did you mean Europe/Berlin?"),
        ("timeZone", "new york", "Did you mean America/New_York?"),
        ("timeZone", "", "such as Europe/Berlin"),
        ("template", "My Office", "lower-case letters"),
        ("template", "missing", "no template"),
    ]:
        outer, _, inner = field.partition(".")
        body = {outer: {inner: typed} if inner else typed}
        for response in (ada.post(SESSIONS, {"template": template} | body), patch(ada, session, **body)):
            status, named, message = refusal(response)
            assert (status, named) == (422, field), message
            assert words in message
    assert session.read()["metadata"]["generation"] == 1
    assert len(ada.get(SESSIONS).json()["items"]) == 1


def test_quantities_are_read_as_people_type_them_and_as_kubernetes_does(ada, user, template, desktops):
    session = desktops.create(user=user, template=template, state="Suspended")
    shows(ada, session, cpu="1", memory="1Gi", appliesAtRestart=[])
    cpus = {"1,5": "1.5", "1.500": "1.5", "500m": "500m", 0.25: "0.25", " 2 cores": "2", None: "1"}
    sizes = {
        "4GB": "4Gi",
        "4 gb": "4Gi",
        "4 GiB": "4Gi",
        "1,5Gi": "1.5Gi",
        "4G": "4G",
        "99000000": "99000000",
    }
    for name, meanings in (("cpu", cpus), ("memory", sizes)):
        for typed, meant in meanings.items():
            assert patch(ada, session, resources={name: typed}).json()[name] == meant


def test_a_desktop_whose_template_is_gone_can_take_another_that_it_fits(ada, user, template, desktops):
    session = desktops.create(user=user, template="missing", resources={"cpu": 8})
    shows(ada, session, stalled=True, limits=None)
    assert refusal(patch(ada, session, template=template))[:2] == (422, "resources.cpu")
    assert patch(ada, session, template=template, resources=None).status == 200
    shows(ada, session, phase="Running", cpu="1")


def test_settings_repair_a_stuck_desktop_one_fault_at_a_time(ada, user, template, desktops, gateway):
    session = desktops.create(
        user=user, template=template, resources={"cpu": 8}, timeZone="Berlin", persistence={"size": "50Gi"}
    )
    shows(ada, session, stalled=True)
    assert "other settings first" in refusal(patch(ada, session, persistence={"size": "5GB"}))[2]
    assert patch(ada, session, timeZone="UTC").status == 200
    assert patch(ada, session, resources={"cpu": 2}, persistence={"size": "50 GiB"}).status == 200
    shows(ada, session, refusedHomeSize="50Gi")
    assert patch(ada, session, persistence={"size": "5GB"}).status == 200

    view = shows(ada, session, phase="Running", stalled=False, cpu="2", homeSize="5Gi")
    assert view["appliesAtRestart"] == ["template", "resources", "timeZone"]
    assert patch(ada, session, resources={"memory": "2GB"}).status == 200
    shows(ada, session, restartRequired=True, cpu="2", memory="2Gi")
    [*_, line] = gateway.audit()
    assert (line["audit"], line["changes"]) == ("change", {"resources": {"memory": "2Gi"}})


def test_a_home_grows_but_never_shrinks(ada, start):
    session = start()
    eventually(lambda: homes(ada))
    shrunk = refusal(patch(ada, session, persistence={"size": "1GB"}))
    assert shrunk == (422, "persistence.size", "A home can grow, but never shrink. This one has 2 GiB.")
    assert patch(ada, session, persistence={"size": "3GB"}).status == 200
    assert session.read()["spec"]["persistence"]["size"] == "3Gi"


def test_a_desktop_is_kept_awake_only_as_long_as_its_template_allows(ada, user, desktops, offer):
    session = desktops.running(user=user, template=offer(lifecycle={"idleTimeout": "1h", "maxRunTime": "8h"}))
    assert shows(ada, session, phase="Running", stopsWhenIdle=True)["keepAwakeLimit"] > hours_from_now(7)
    for hours in (-1, 9):
        assert refusal(patch(ada, session, keepAwakeUntil=hours_from_now(hours)))[:2] == (
            422,
            "keepAwakeUntil",
        )
    until = hours_from_now(4)
    assert patch(ada, session, keepAwakeUntil=until).json()["keepAwakeUntil"] == until
    assert patch(ada, session, keepAwakeUntil=None).status == 200
    assert "keepAwakeUntil" not in session.read()["spec"]


def test_a_change_needs_the_rights_that_admission_would_ask_for(gateway, desktops, kube, ada, user, template):
    name = f"limited-{user}"
    rules = [{"apiGroups": ["vdi-operator.dev"], "resources": ["vdisessions"], "verbs": ["patch"]}]
    rbac = {"apiGroup": "rbac.authorization.k8s.io"}
    kube.create("Role", "patch", rules=rules)
    subjects = [rbac | {"kind": "User", "name": name}]
    kube.create("RoleBinding", "patch", roleRef=rbac | {"kind": "Role", "name": "patch"}, subjects=subjects)
    shares = [{"user": user, "access": "Control"}]
    session = desktops.create(
        user=name, state="Suspended", schedule={"start": "45 8 * * 1-5"}, sharedWith=shares
    )
    limited = gateway.sign_in(name)
    eventually(lambda: patch(limited, session, resources={"cpu": 1}).status == 200)

    assert patch(limited, session, template=template).status == 403
    assert patch(limited, session, timeZone="Asia/Tokyo").status == 403
    assert patch(ada, session, resources={"cpu": 2}).status == 403
    assert patch(limited, session, user=user).status == 422
    view = shows(limited, session, schedule="Starts at 08:45 on Monday through Friday (UTC)", cpu="1")
    assert view["irreplaceable"] == ["It starts at 08:45 on Monday through Friday (UTC)."]


def test_a_template_is_offered_only_in_its_namespaces(ada, user, desktops, offer, gateway):
    theirs = desktops.template(namespaces=["physics"]).name
    ours = offer(namespaces=[gateway.namespace])
    assert theirs not in templates(ada)
    status, field, message = refusal(ada.post(SESSIONS, {"template": theirs}))
    assert (status, field) == (422, "template")
    assert "not offered" in message
    session = desktops.create(user=user, template=theirs, state="Suspended")
    shows(ada, session, template=theirs)
    assert refusal(patch(ada, session, template=ours))[:2] == (422, "template")
    assert ada.post(api_path(session, "start")).status == 409
    assert ada.post(SESSIONS, {"template": ours}).status == 201


def test_who_suspended_a_desktop_is_named_only_while_that_is_certain(ada, user, desktops, gateway, allow):
    session, boss = desktops.running(user=user), f"boss-{user}"
    allow(boss, "admin")
    shows(ada, session, suspendedBy=None)
    assert gateway.sign_in(boss).post(api_path(session, "suspend")).json()["suspendedBy"] == boss
    assert ada.post(api_path(session, "suspend")).json()["suspendedBy"] == boss
    assert patch(ada, session, timeZone="UTC").json()["suspendedBy"] == boss
    assert patch(ada, session, timeZone="UTC").json()["suspendedBy"] == boss

    session.edit(state="Running")
    session.edit(state="Suspended")
    shows(ada, session, phase="Suspended", suspendedBy=None)


def test_a_share_that_can_reach_nobody_is_refused(ada, user, desktops):
    known = f"Bob-{user}"
    desktops.create("bob", user=known, state="Suspended")
    session = desktops.create(user=user, state="Suspended")
    assert eventually(lambda: ada.get(api_path(session)).json().get("mayShare"))

    def share(name, **options):
        return ada.post(api_path(session, "shares"), {"user": name} | options)

    for name, words in [
        (user, "That is you"),
        (user.upper(), "That is you"),
        ("a@example.com, b@example.com", "more than one address"),
        ("a@example.com ", "space"),
        ("Ann Smith <a@example.com>", "Did you mean a@example.com?"),
        ("mailto:a@example.com", "Did you mean a@example.com?"),
        ("a@example.com,", "Did you mean a@example.com?"),
        (known.lower(), f"Did you mean {known}?"),
    ]:
        status, field, message = refusal(share(name, checkSpelling=True))
        assert (status, field) == (422, "user")
        assert words in message
    assert share(known, checkSpelling=True).status == 200
    assert share(known.lower()).status == 200
    assert share("CN=Carol, O=Example").status == 200
    assert share("guest@example.com").status == 200
    assert "Did you mean guest@" in refusal(share("GUEST@example.com", checkSpelling=True))[2]


def test_overlapping_shares_all_succeed_and_an_expired_one_gives_up_its_place(ada, user, desktops):
    expired = {"user": "gone@example.com", "expiresAt": "2020-01-01T00:00:00Z"}
    session = desktops.create(user=user, sharedWith=[expired])
    assert eventually(lambda: ada.get(api_path(session)).json().get("mayShare"))
    guests = [f"guest-{number}@example.com" for number in range(32)]
    with ThreadPoolExecutor(len(guests)) as pool:
        answers = list(pool.map(lambda guest: ada.post(api_path(session, "shares"), {"user": guest}), guests))
    assert {answer.status for answer in answers} == {200}
    assert {share["user"] for share in session.read()["spec"]["sharedWith"]} == set(guests)
    status, field, message = refusal(ada.post(api_path(session, "shares"), {"user": "late@example.com"}))
    assert (status, field) == (422, "user")
    assert "at most 32 shares" in message


@pytest.mark.slow
def test_shares_that_overlap_on_two_replicas_all_succeed(ada, user, desktops, start_gateway):
    session = desktops.create(user=user)
    replicas = [ada, ada.at(start_gateway())]
    for replica in replicas:
        shows(replica, session, mayShare=["View", "Control"])

    def share(number):
        return replicas[number % 2].post(api_path(session, "shares"), {"user": f"guest-{number}"}).status

    with ThreadPoolExecutor(32) as pool:
        assert set(pool.map(share, range(32))) == {200}
    assert len(session.read()["spec"]["sharedWith"]) == 32


def test_a_homes_last_use_is_listed_unless_it_is_no_time(ada, start):
    session = start()
    claim = name_of(session.claim())
    delete(ada, session)
    # The operator records the end of this run, and its write must not land on top of the ones below.
    eventually(lambda: homes(ada)[0]["lastUsed"])
    for stored, listed in (("2026-03-01T09:00:00Z", "2026-03-01T09:00:00Z"), ("yesterday", None)):
        annotations = {"vdi-operator.dev/last-used": stored}
        session.kube.patch("PersistentVolumeClaim", claim, {"metadata": {"annotations": annotations}})
        eventually(lambda listed=listed: homes(ada)[0]["lastUsed"] == listed)


def test_the_clusters_own_refusal_comes_after_plain_words(ada, user, desktops, kube, namespace):
    session = desktops.create(user=user, state="Suspended")
    rule = {"apiGroups": ["vdi-operator.dev"], "apiVersions": ["*"], "resources": ["vdisessions"]}
    constraints = {
        "resourceRules": [rule | {"operations": ["UPDATE"]}],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
    }
    validations = [{"expression": "false", "message": "frozen for the exam"}]
    policy, binding = "ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"
    kube.create(policy, namespace, spec={"matchConstraints": constraints, "validations": validations})
    kube.create(binding, namespace, spec={"policyName": namespace, "validationActions": ["Deny"]})
    try:
        refused = eventually(
            lambda: ada.post(api_path(session, "start")), lambda answer: answer.status == 422
        )
    finally:
        kube.delete(binding, namespace)
        kube.delete(policy, namespace)
    assert refusal(refused)[2].startswith("The cluster does not allow this. Ask your administrator.")
    assert "frozen for the exam" in refused.json()["error"]["detail"]
