"""The JSON API, as a script uses it."""

import contextlib
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import jsonschema
import openapi_spec_validator
import pytest

from vdi_testkit.clients.visitor import api_path
from vdi_testkit.kube import NotFound, uid
from vdi_testkit.operators import write_kubeconfig
from vdi_testkit.proxy import FaultProxy
from vdi_testkit.vdi import install
from vdi_testkit.vdi.gateway import NAME
from vdi_testkit.vdi.sessions import Session
from vdi_testkit.waiting import eventually

pytestmark = pytest.mark.api_only

SESSIONS = "/api/v1/sessions"


@pytest.fixture
def user(namespace, allow, gateway):
    name = f"alice-{namespace}@example.com"
    allow(name)
    return name


@pytest.fixture
def alice(gateway, user):
    return gateway.sign_in(user)


@pytest.fixture
def template(alice, desktops):
    name = desktops.template(displayName="Office").name
    eventually(lambda: name in [item["name"] for item in alice.get("/api/v1/templates").json()["items"]])
    return name


def shows(visitor, session, **wanted):
    return eventually(
        lambda: visitor.get(api_path(session)).json(), lambda view: wanted.items() <= view.items()
    )


def refusal(response):
    assert response.json().keys() == {"error"}
    assert response.json()["error"].keys() - {"field"} == {"code", "message"}
    return response.status, response.json()["error"]["code"]


def test_a_desktops_life_through_the_api_is_audited(gateway, alice, user, template, kube):
    created = alice.post(SESSIONS, {"template": template})
    assert created.status == 201
    session = Session(kube.within(gateway.namespace), created.json()["name"])
    view = shows(alice, session, phase="Running", settled=True, displayName="Office", home="Kept")
    assert session.status()["url"] == gateway.url + view["path"]
    first, claim = session.pod(), session.claim()

    assert alice.post(api_path(session, "restart")).json()["settled"] is False
    session.keeps(session.runs_anew(first))
    assert alice.post(api_path(session, "suspend")).status == 200
    shows(alice, session, phase="Suspended", settled=True)
    assert alice.post(api_path(session, "start")).status == 200
    shows(alice, session, phase="Running", settled=True)
    shared = alice.post(api_path(session, "shares"), {"user": "bob@example.com"})
    assert shared.json()["sharedWith"][0]["access"] == "View"
    assert alice.delete(api_path(session, "shares?user=bob@example.com")).json()["sharedWith"] == []
    assert alice.delete(api_path(session)).status == 204
    assert alice.get(SESSIONS).json() == {"items": []}

    assert alice.post(SESSIONS, {"template": template}).status == 201
    session.reaches("Running")
    assert uid(session.claim()) == uid(claim)
    lines = gateway.audit()
    done = "sign-in create restart suspend start share unshare delete create"
    assert [line["audit"] for line in lines] == done.split()
    assert all(line["user"] == user and line["time"] for line in lines)
    assert lines[5]["share"] == {"user": "bob@example.com", "access": "View"}


def test_a_deleted_session_is_gone_at_once_even_if_it_changed_during_the_request(
    alice, user, desktops, start_gateway, cluster, tmp_path
):
    session = desktops.running(user=user)
    account = write_kubeconfig(cluster, install.NAMESPACE, NAME, tmp_path / "direct")
    with FaultProxy(account, tmp_path / "proxied") as proxy, ThreadPoolExecutor(1) as background:
        replica = start_gateway(f"--kubeconfig={proxy.kubeconfig}")
        alice = alice.at(replica)
        # The gateway repeats the DELETE a second after a 429, which leaves time for a change to reach its cache.
        proxy.refuse(429, lambda call: call.method == "DELETE", times=1)
        deletion = background.submit(alice.delete, api_path(session))
        eventually(lambda: proxy.refused)
        with contextlib.suppress(NotFound):
            session.edit(sharedWith=[{"user": "bob@example.com"}])
        eventually(lambda: alice.get(api_path(session)).json().get("sharedWith") != [])
        proxy.break_watches("stall")

        assert deletion.result().status == 204
        assert alice.get(SESSIONS).json() == {"items": []}
        replica.server.stop()


def test_the_document_is_valid_and_describes_the_answers(alice, template):
    document = alice.get("/api/v1/openapi.json").json()
    openapi_spec_validator.validate(document)
    alice.post(SESSIONS, {"template": template})
    for path in ("/api/v1/info", "/api/v1/me", "/api/v1/templates", "/api/v1/homes", SESSIONS):
        schema = document["paths"][path]["get"]["responses"]["200"]["content"]["application/json"]["schema"]
        jsonschema.validate(alice.get(path).json(), schema | {"components": document["components"]})


def test_the_suggested_name_is_free_and_short_enough(alice, desktops, namespace):
    template = desktops.template(namespace.ljust(63, "x")).name

    def suggested():
        listed = alice.get("/api/v1/templates").json()["items"]
        return {item["name"]: item["suggestedName"] for item in listed}[template]

    for expected in (template[:54], f"{template[:50]}-2", f"{template[:50]}-3"):
        assert eventually(suggested) == expected
        assert alice.post(SESSIONS, {"template": template, "name": expected}).status == 201


def operations(gateway, session):
    """Each that needs credentials."""
    paths = gateway.anonymous().get("/api/v1/openapi.json").json()["paths"]
    return [
        (method.upper(), path.format(namespace=session.kube.namespace, name=session.name, path="a", port=80))
        for path, methods in paths.items()
        for method, operation in methods.items()
        if operation.get("security") != []
    ]


def test_without_credentials_everything_is_401(gateway, desktops):
    listed = operations(gateway, desktops.create())
    assert len(listed) > 10
    for method, path in listed:
        assert refusal(gateway.anonymous().request(method, path)) == (401, "unauthenticated"), path


def test_another_users_session_looks_like_none(gateway, alice, desktops):
    session = desktops.running("bob")
    theirs = [(method, path) for method, path in operations(gateway, session) if "/bob" in path]
    assert len(theirs) > 5
    for method, path in theirs:
        real, missing = (alice.request(method, path.replace("/bob", name)) for name in ("/bob", "/nobody"))
        assert refusal(real) == (404, "not_found")
        assert real.data == missing.data
    assert alice.get(f"{SESSIONS}?all=true").json() == {"items": []}


def test_a_manager_gets_the_overview(gateway, desktops, allow, namespace):
    session, name = desktops.running("bob"), f"boss-{namespace}@example.com"
    allow(name, "admin")
    boss = gateway.sign_in(name)
    shows(boss, session, role="Manager")
    assert boss.get("/api/v1/me").json()["oversees"]
    assert boss.get(SESSIONS).json() == {"items": []}
    assert [item["user"] for item in boss.get(f"{SESSIONS}?all=true").json()["items"]] == ["bob@example.com"]


def test_bad_input_gets_a_stable_code_and_its_cause(alice, template):
    def create(**body):
        return alice.post(SESSIONS, {"template": template} | body)

    assert create().status == 201
    for response, expected, cause in [
        (alice.request("POST", SESSIONS, body=b"{"), (400, "bad_request"), "not JSON"),
        (alice.request("POST", SESSIONS, body=b"\xff"), (400, "bad_request"), "not JSON"),
        (create(user="bob@example.com"), (403, "forbidden"), "manage"),
        (alice.get("/api/v1/nothing"), (404, "not_found"), "no such page"),
        (alice.request("PUT", SESSIONS), (405, "method_not_allowed"), "Method"),
        (create(), (409, "conflict"), "already"),
        (create(name="x" * 20_000), (413, "too_large"), "16384"),
        (alice.request("POST", SESSIONS, body=iter([b" " * 9000] * 2)), (413, "too_large"), "16384"),
        (alice.post(SESSIONS, []), (422, "invalid"), "body"),
        (create(colour="red"), (422, "invalid"), "colour"),
        (create(template="missing"), (422, "invalid"), "missing"),
        (create(namespace="kube-system"), (422, "invalid"), "namespace"),
        (create(name="../x"), (422, "invalid"), "name"),
        (create(name="a" * 64), (422, "invalid"), "name"),
        (create(name="b", resources={"memory": "lots"}), (422, "invalid"), "memory"),
        (alice.get(f"{SESSIONS}?all=perhaps"), (422, "invalid"), "all"),
    ]:
        assert refusal(response) == expected, response.data
        assert cause in response.json()["error"]["message"]
    assert len(alice.get(SESSIONS).json()["items"]) == 1


def test_a_huge_body_is_refused_before_it_is_sent(gateway, alice):
    headers = alice.headers(SESSIONS, {"Content-Length": str(10**10)})
    with socket.create_connection(("127.0.0.1", urlsplit(gateway.url).port), 10) as connection:
        lines = [f"POST {SESSIONS} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items())]
        connection.sendall("\r\n".join([*lines, "", ""]).encode())
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_the_limit_on_sessions_holds_when_requests_overlap(alice, template):
    with ThreadPoolExecutor(14) as pool:
        bodies = [{"template": template, "name": f"n{number}"} for number in range(14)]
        answers = list(pool.map(lambda body: alice.post(SESSIONS, body), bodies))
    assert sorted(answer.status for answer in answers) == [201] * 10 + [429] * 4
    assert refusal(alice.post(SESSIONS, {"template": template})) == (429, "too_many")


def test_a_stuck_desktop_says_why(alice, user, desktops):
    session = desktops.create(user=user, template="missing")
    view = shows(alice, session, reason="TemplateNotFound", stalled=True, settled=True)
    assert "missing" in view["message"]


def test_hostile_text_stays_text_in_pages_and_logs(gateway):
    visitor = gateway.anonymous()
    sent_to = visitor.get("/auth/login").headers["Location"]
    state = re.search("state=([^&]+)", sent_to)[1]
    path = f"/auth/callback?state={state}&error=%3Cscript%3E%0A%1B%5B2J"

    page = visitor.request("GET", path, headers={"Accept": "text/html"})

    assert "&lt;script&gt;" in page.data.decode()
    [line] = gateway.audit()
    assert "<script>\n\x1b" in line["message"]
    assert "\x1b" not in gateway.logs()
