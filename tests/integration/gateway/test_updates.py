"""The list in pages, the websocket that pushes it, and how the gateway finds out what a person may see."""

import json
import time

import pytest
from playwright.sync_api import expect
from websocket import ABNF

from vdi_testkit.kube import uid
from vdi_testkit.operators import write_kubeconfig
from vdi_testkit.proxy import FaultProxy
from vdi_testkit.vdi import install
from vdi_testkit.vdi.gateway import NAME
from vdi_testkit.waiting import TIMEOUT, eventually

pytestmark = pytest.mark.api_only

RBAC = "rbac.authorization.k8s.io"


class Portal:
    """Puts the messages of `updates` together, as the page does."""

    def __init__(self, visitor, query=""):
        self.socket, self.fields, self.views = visitor.websocket(f"/api/v1/updates?{query}"), {}, {}

    def until(self, condition):
        deadline = (
            time.monotonic() + TIMEOUT
        )  # Heartbeats keep the socket's own timeout from ending the wait.
        while not (self.fields and condition(self)):
            assert time.monotonic() < deadline, self.fields
            self.fields |= (message := json.loads(self.socket.recv()))
            self.views |= {view["uid"]: view for view in message.get("sessions", ())}
        return self

    def names(self):
        return self.fields["page"] and [self.views[one]["name"] for one in self.fields["page"]["uids"]]

    def own(self):
        return next((self.views[one] for one in self.fields["own"]), {})

    def close_reason(self):
        while (frame := self.socket.recv_data())[0] != ABNF.OPCODE_CLOSE:
            pass
        return frame[1][2:].decode()


@pytest.fixture
def proxy(cluster, tmp_path, gateway):
    account = write_kubeconfig(cluster, install.NAMESPACE, NAME, tmp_path / "account")
    with FaultProxy(account, tmp_path / "proxied") as running:
        yield running


def count_reviews(proxy):
    """Returns a list that gets the attributes of each access review from now on."""
    asked = []

    def note(call):
        if call.resource == "subjectaccessreviews":
            asked.append(json.loads(call.body)["spec"]["resourceAttributes"])

    proxy.refuse(500, note)
    return asked


def test_a_list_is_paged_and_filtered_and_overview_follows_a_role_binding(
    gateway, desktops, allow, namespace
):
    sessions = {name: desktops.create(name, template="missing") for name in ("ada", "bob", "cy")}
    teacher = gateway.sign_in(user := f"teacher-{namespace}@example.com")
    overview = Portal(teacher, "view=overview&limit=2").until(lambda it: it.names() == [])
    revoke = allow(user, "observer", namespace)
    overview.until(lambda it: it.fields["summary"]["counts"] == {"Stuck": 3})
    assert (overview.names(), overview.fields["permissions"]["oversees"]) == (["ada", "bob"], True)

    def listed(query):
        answer = teacher.get(f"/api/v1/sessions?all=true&{query}").json()
        return answer | {"items": [item["name"] for item in answer["items"]]}

    first = listed("limit=2")
    assert first == {
        "items": ["ada", "bob"],
        "total": 3,
        "counts": {"Stuck": 3},
        "continue": first["continue"],
    }
    assert listed(f"limit=2&continue={first['continue']}") == first | {"items": ["cy"], "continue": None}
    assert listed("limit=2&search=STUCK+bob@") == first | {"items": ["bob"], "total": 1, "continue": None}
    assert listed(f"phase=Failed&namespace={namespace}") == {"items": ["ada", "bob", "cy"]}
    assert listed("phase=Running") == listed("namespace=elsewhere") == {"items": []}
    assert listed(f"uid={uid(sessions['cy'].read())}") == {"items": ["cy"]}
    for field, value in [
        ("limit", 0),
        ("limit", 501),
        ("continue", "x"),
        ("phase", "Up"),
        ("search", "x" * 257),
        ("search", "+".join("abcdefghijklmnopq")),
    ]:
        for route in ("sessions", "updates"):
            refused = teacher.get(f"/api/v1/{route}?{field}={value}")
            error = refused.json()["error"]
            assert (refused.status, error["field"], field in error["message"]) == (422, field, True)

    overview.socket.ping("there?")
    while (frame := overview.socket.recv_frame()).opcode != ABNF.OPCODE_PONG:
        pass
    assert frame.data == b"there?"
    searches = [Portal(teacher, f"search={number}") for number in range(16)]
    refused = teacher.get("/api/v1/updates?search=more")
    assert (refused.status, "16 filtered lists" in refused.json()["error"]["message"]) == (429, True)
    for search in searches:
        search.socket.close()
    eventually(lambda: teacher.get("/api/v1/updates?search=more").status == 200)

    revoke()
    overview.until(lambda it: it.names() == [] and not it.fields["permissions"]["oversees"])


@pytest.mark.slow
def test_an_open_portal_gets_each_change_until_its_sign_in_ends(
    gateway, desktops, allow, kube, namespace, request
):
    alice = gateway.sign_in(user := f"alice-{namespace}@example.com")
    portal, template = Portal(alice).until(lambda it: it.fields["templates"] == []), desktops.template()
    allow(user)
    portal.until(lambda it: template.name in [one["name"] for one in it.fields["templates"]])
    session = desktops.running(user=user, template=template)
    portal.until(lambda it: it.own().get("status") == "Running" and it.fields["homes"][0]["inUse"])
    template.edit(displayName="Office")
    portal.until(lambda it: it.own()["displayName"] == "Office")

    dialog = Portal(alice, f"uid={portal.own()['uid']}").until(lambda it: it.fields["restoresVersion"])
    before, owner = dialog.fields["restoresVersion"], session.read()
    reference = {name: owner[name] for name in ("apiVersion", "kind")} | {
        "name": session.name,
        "uid": uid(owner),
    }
    kube.create(
        "VDIRestore", "one", metadata={"ownerReferences": [reference]}, spec={"session": session.name}
    )
    dialog.until(lambda it: it.fields["restoresVersion"] != before)
    stranger = gateway.sign_in(f"eve-{namespace}@example.com")
    peek = stranger.get(f"/api/v1/updates?uid={uid(owner)}").json()
    assert (peek["page"]["uids"], peek["restoresVersion"]) == ([], None)

    session.suspend()
    portal.until(lambda it: it.own()["status"] == "Suspended" and not it.fields["homes"][0]["inUse"])
    elsewhere = Portal(gateway.sign_in(user))
    assert alice.post("/api/v1/sign-out").status == 204
    assert portal.close_reason() == "SignedOut"
    kube.create("VDIUserLock", namespace, spec={"user": user})
    request.addfinalizer(lambda: kube.delete("VDIUserLock", namespace))
    assert elsewhere.close_reason() == "Locked"


@pytest.mark.slow
def test_reviews_skip_other_peoples_namespaces_and_a_failed_one_is_an_error(
    gateway, start_gateway, proxy, desktops, namespaces, allow, kube, namespace
):
    users = {who: f"{who}-{namespace}@example.com" for who in ("pupil", "teacher", "late")}
    own = desktops.running(user=users["late"])
    for _ in range(3):
        other = kube.within(namespaces.create())
        other.create("VDISession", "one", spec={"user": "zed@example.com", "template": "missing"})
        allow(users["pupil"], "user", other.namespace)
    allow(users["teacher"], "observer", namespace)
    replica = start_gateway(f"--kubeconfig={proxy.kubeconfig}", "--ping-seconds=1")
    people = {who: gateway.sign_in(user).at(replica) for who, user in users.items()}

    asked = count_reviews(proxy)
    assert people["pupil"].get("/api/v1/me").json()["oversees"] is False
    assert [review["namespace"] for review in asked] == ["", "", ""]
    assert people["teacher"].get("/api/v1/me").json()["oversees"] is True
    assert {review["namespace"] for review in asked} == {"", namespace}

    idle = Portal(people["pupil"]).until(lambda it: it.fields["permissions"])
    asked.clear()
    assert [idle.socket.recv() for _ in range(2)] == ["{}", "{}"]
    assert asked == []

    proxy.refuse(500, lambda _: True)
    proxy.break_watches("cut")
    for path in ("me", "sessions?all=true", "sessions?all=true&limit=5"):
        assert people["late"].get(f"/api/v1/{path}").json()["error"]["code"] == "unavailable"
    for query in ("", f"uid={uid(own.read())}"):
        assert len(people["late"].get(f"/api/v1/sessions?{query}").json()["items"]) == 1
    late = Portal(people["late"]).until(lambda it: it.fields["problem"])
    assert (late.own()["name"], late.fields["permissions"]) == (own.name, None)
    idle.until(lambda it: "lost touch" in (it.fields["problem"] or ""))
    proxy.mend()
    late.until(lambda it: it.fields["permissions"] and not it.fields["problem"])


@pytest.mark.slow
@pytest.mark.parametrize("lacks", ["the permission to watch RBAC", "word that RBAC is the only authorizer"])
def test_every_namespace_is_reviewed_without_hints_but_not_for_a_second_authorizer(
    lacks, gateway, start_gateway, proxy, desktops, allow, kube, namespace, request
):
    if "permission" in lacks:
        rules = kube.get("ClusterRole", NAME)["rules"]
        request.addfinalizer(lambda: kube.patch("ClusterRole", NAME, {"rules": rules}))
        # Only the verb list goes, so that the watches of the gateway which other tests share go on.
        older = [rule | {"verbs": ["watch"]} if RBAC in rule["apiGroups"] else rule for rule in rules]
        kube.patch("ClusterRole", NAME, {"rules": older})
    else:
        proxy.refuse(403, lambda call: call.resource == "selfsubjectrulesreviews")
    desktops.create(template="missing")
    allow(teacher := f"teacher-{namespace}@example.com", "observer", namespace)
    replica = start_gateway(f"--kubeconfig={proxy.kubeconfig}")

    asked = count_reviews(proxy)
    assert (
        gateway.sign_in(f"pupil-{namespace}@example.com").at(replica).get("/api/v1/me").json()["oversees"]
        is False
    )
    assert (namespace in {review["namespace"] for review in asked}) == ("permission" in lacks)
    assert gateway.sign_in(teacher).at(replica).get("/api/v1/me").json()["oversees"] is True
    assert ("Apply this release's roles" if "permission" in lacks else "namespaceDiscovery") in replica.logs()


@pytest.mark.slow
def test_a_waiting_viewer_reads_again_if_its_read_was_older_than_the_push(pages, desktops, namespace):
    user, template = (
        f"alice-{namespace}@example.com",
        desktops.template(display={"protocol": "HTTP", "port": 8080, "auth": {"type": "None"}}),
    )
    session = desktops.create(user=user, template=template, state="Suspended")
    session.reaches("Suspended")
    page, path = pages.signed_in(user), f"/api/v1/sessions/{namespace}/{session.name}"
    eventually(lambda: page.request.get(path).json().get("phase") == "Suspended")
    # Four reads lag, which is more than the page's start and its pushes cause.
    lagging = page.request.get(path).json() | {"phase": "Creating", "settled": False}
    page.route(f"**{path}", lambda route: route.fulfill(json=lagging), times=4)
    page.goto(lagging["path"])
    expect(page.get_by_role("heading")).to_contain_text("is suspended")


@pytest.mark.slow
def test_the_portal_pages_a_long_list_polls_nothing_and_comes_back_after_a_restart(
    pages, start_gateway, desktops, namespace
):
    shares = [{"group": (group := f"tutors-{namespace}")}]
    pupils = [
        desktops.create(f"pupil-{number:02}", state="Suspended", sharedWith=shares) for number in range(21)
    ]
    page, replica, requests = pages.signed_in(f"tutor-{namespace}@example.com", [group]), start_gateway(), []
    page.clock.install()
    page.goto(replica.url)
    rows, pager = (
        page.locator("#shared .desktop"),
        page.get_by_role("navigation", name="Pages of shared desktops"),
    )
    expect(pager).to_contain_text("20 of 21 desktops")
    page.on("request", lambda request: requests.append(request.url))
    page.clock.run_for(35_000)

    pager.get_by_role("button", name="Next").click()
    expect(rows).to_contain_text(["pupil-20"])
    pupils[20].delete()
    expect(rows).to_have_count(20)
    expect(pager).to_be_hidden()
    assert requests == []

    replica.server.stop()
    expect(page.locator("#notices")).to_contain_text("may be out of date")
    desktops.create("pupil-99", state="Suspended", sharedWith=shares)
    replica.server.start()
    page.clock.run_for(8000)
    expect(page.locator("#notices")).to_be_empty()
    page.get_by_label("Find a shared desktop").fill("PUPIL-99")
    expect(rows).to_contain_text(["pupil-99"])
    expect(rows).to_have_count(1)

    # A laptop that wakes may hold a connection that the other side has long forgotten.
    with page.expect_websocket():
        page.clock.fast_forward(3_600_000)
    eventually(lambda: not page.locator("#notices").inner_text())
