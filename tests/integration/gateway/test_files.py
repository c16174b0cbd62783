"""Files in and out of a home, through the gateway and the real agent.

Starting a desktop and its agent takes longer than any of these cases, so related cases share one.
"""

import contextlib
import http.client
import io
import os
import random
import resource
import socket
import threading
import zipfile
from pathlib import Path
from urllib.parse import quote, urlsplit

import pytest

from vdi_testkit.clients.visitor import api_path
from vdi_testkit.fakes.tcp_server import echo, tcp_server
from vdi_testkit.vdi.agent import agent_credentials, local_agent
from vdi_testkit.waiting import eventually

pytestmark = pytest.mark.api_only

ALICE, BOB = "alice@example.com", "bob@example.com"
MIB = 2**20
DATA = random.Random(13).randbytes(3 * MIB + 1)
ODD_NAMES = [
    b"\"quoted\" 'name';.txt",
    b"line\r\nX-Injected: 1",
    "😀 \u202egpj.exe".encode(),
    b"caf\xe9 \xff",
    b"100%25 %2F?#+{x}",
    b"back\\slash",
    b"...",
    b"n" * 255,
]


class Files:
    """One person's requests to one desktop's file routes."""

    def __init__(self, gateway, session, user=ALICE):
        self.gateway, self.visitor = gateway, gateway.sign_in(user)
        self.root = api_path(session, "files") + "/"

    def get(self, path):
        return self.visitor.get(self.root + path)

    def head(self, path):
        return self.visitor.request("HEAD", self.root + path)

    def put(self, path, body=b""):
        return self.visitor.request("PUT", self.root + path, body=body)

    @contextlib.contextmanager
    def begun(self, method, path, length=None):
        """Sends only the headers, with the path exactly as given."""
        connection = http.client.HTTPConnection("127.0.0.1", urlsplit(self.gateway.url).port, timeout=30)
        headers = self.visitor.headers(self.root, {"Content-Length": length and str(length)})
        with contextlib.closing(connection):
            connection.request(method, self.root + path, headers=headers)
            yield connection

    def audited(self, event, path):
        return eventually(
            lambda: [
                line for line in self.gateway.audit() if (line["audit"], line.get("path")) == (event, path)
            ]
        )[-1]


def refusal(answer):
    fault = answer.json()["error"]
    return answer.status, fault["code"], fault.get("field")


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir())


def bytes_held_open(agent):
    """The size of the files in the home that the agent has open, which includes those without a name."""
    held = 0
    for link in Path(f"/proc/{agent.process.pid}/fd").iterdir():
        with contextlib.suppress(OSError):
            held += (
                link.stat().st_size if link.readlink().is_relative_to(agent.home) and link.is_file() else 0
            )
    return held


def sparse_file(path, size):
    with path.open("wb") as file:
        file.truncate(size)


def test_any_name_goes_in_and_out_unchanged_and_is_never_rendered(gateway, with_agent):
    session, agent = with_agent(template={"lifecycle": {"idleTimeout": "1h"}})
    files = Files(gateway, session)
    for name in ODD_NAMES:
        assert files.put(f"odd/{quote(name, safe='')}", name).status == 201
    assert {os.fsencode(path.name) for path in (agent.home / "odd").iterdir()} == set(ODD_NAMES)
    entries = files.get("odd").json()["entries"]
    assert "caf\ufffd \ufffd" in [entry["name"] for entry in entries]
    found = files.get(f"odd?contains={quote('%2f?#+{X')}").json()
    assert ([entry["name"] for entry in found["entries"]], found["total"]) == (
        ["100%25 %2F?#+{x}"],
        len(ODD_NAMES),
    )
    answers = [files.get(f"odd/{entry['segment']}") for entry in entries]
    assert {answer.data for answer in answers} == set(ODD_NAMES)
    for answer in answers:
        disposition = answer.headers["Content-Disposition"]
        assert disposition.startswith("attachment; ")
        assert (disposition.count('"'), disposition.count(";")) == (2, 2)
        assert "%E2%80%AE" not in disposition
    assert files.audited("download", r"odd/caf\xe9 \xff")["bytes"] == 6

    assert files.put("page.html", b"<script>alert(1)</script>").status == 201
    headers = files.get("page.html").headers
    assert headers["Content-Type"] == "application/octet-stream"
    assert headers["X-Content-Type-Options"] == "nosniff"
    assert headers["Content-Security-Policy"].startswith("sandbox;")

    deep = "/".join(["é" * 127] * 15)
    assert files.put(quote(deep), DATA).status == 201
    assert files.get(quote(deep)).data == DATA
    assert files.head(quote(deep)).headers["Content-Length"] == str(len(DATA))
    for event in ("upload", "download"):
        line = files.audited(event, deep)
        assert (line["user"], line["bytes"], line["outcome"]) == (ALICE, len(DATA), "Complete")
    eventually(lambda: session.read()["metadata"]["annotations"]["vdi-operator.dev/activity"])

    for bad in ("n" * 256, "a%00b", "a/" * 2100 + "b"):
        assert refusal(files.put(bad)) == (422, "invalid", "path")
    assert refusal(files.get("nothing")) == (404, "not_found", "path")
    assert files.head("nothing?contains=hidden").status == 404
    assert files.put("page.html?dryRun=true").status == 409
    checks = files.audited("check-download", "nothing"), files.audited("check-upload", "page.html")
    assert [(line["code"], line.get("contains")) for line in checks] == [
        ("not_found", None),
        ("conflict", None),
    ]
    assert files.audited("list", "odd")["contains"] == "%2f?#+{X"
    assert refusal(files.get("?after=zz"))[0] == 422


def test_nothing_leads_out_of_the_home_and_links_inside_it_work(gateway, with_agent, tmp_path):
    session, agent = with_agent()
    files, home, outside = Files(gateway, session), agent.home, tmp_path / "outside"
    outside.mkdir()
    (outside / "note").write_text("outside")
    (home / "real").mkdir()
    (home / "real/note").write_text("inside")
    os.mkfifo(home / "pipe")
    links = {"out": outside, "up": "../outside", "leak": outside / "note", "dangling": outside / "new"}
    links |= {"loop": "loop", "near": "real", "real/far": home / "real", "real/back": "../near/note"}
    for name, target in links.items():
        (home / name).symlink_to(target)

    for path in ("../outside/note", "%2e%2e/outside/note", "real/..%2F..%2Foutside", f"{outside}/note"):
        for method in ("GET", "PUT"):
            with files.begun(method, path) as connection:
                assert connection.getresponse().status == 422
    for path in ("out/note", "up/note", "leak", "dangling", "out/", "out/new/"):
        assert (
            refusal(files.get(path))
            == refusal(files.put(f"{path}?replace=true"))
            == (403, "forbidden", "path")
        )
    for path in ("pipe", "loop", "real/note/below"):
        assert (
            refusal(files.get(path)) == refusal(files.put(f"{path}?replace=true")) == (422, "invalid", "path")
        )
    for path in ("near/note", "real/far/note", "real/back"):
        assert files.get(path).data == b"inside"
    listed = {entry["name"]: entry["type"] for entry in files.get("").json()["entries"]}
    assert listed == {"near": "Folder", "real": "Folder"} | dict.fromkeys(
        ["dangling", "leak", "loop", "out", "pipe", "up"], "Other"
    )

    with zipfile.ZipFile(io.BytesIO(files.get("?format=zip").data)) as archive:
        assert archive.namelist() == [
            "home/",
            "home/real/",
            "home/real/back",
            "home/real/note",
            "LEFT-OUT.txt",
        ]
        note = archive.read("LEFT-OUT.txt").decode()
    assert "home/leak: a link that leads out of the home" in note
    assert all(f"home/{name}: " in note for name in ("dangling", "loop", "near", "out", "pipe", "real/far"))

    with files.begun("PUT", "real/late", len(DATA)) as connection:
        connection.send(DATA[:-1])
        eventually(lambda: bytes_held_open(agent))
        (home / "real").rename(home / "moved")
        (home / "real").symlink_to(outside)
        connection.send(DATA[-1:])
        assert connection.getresponse().status == 403
    assert files_in(outside) == ["note"]
    assert (outside / "note").read_text() == "outside"


@pytest.fixture(params=["local disk", "NFS"])
def file_system(request, tmp_path):
    """The agent's environment. Without its own bit, O_TMPFILE fails as it does where it is not supported."""
    if request.param == "local disk":
        return {}
    (tmp_path / "sitecustomize.py").write_text("import os\nos.O_TMPFILE = os.O_DIRECTORY\n")
    return {"PYTHONPATH": f"{tmp_path}:{Path(__file__).parents[3] / 'images/desktop/agent'}"}


def test_an_upload_appears_whole_or_not_at_all(gateway, with_agent, file_system):
    session, agent = with_agent(environment=file_system)
    files, script = Files(gateway, session), agent.home / "script"
    assert files.put("script", b"first").status == 201
    script.chmod(0o750)
    with files.begun("PUT", "script", 2**30) as connection:
        assert connection.getresponse().status == 409
    assert refusal(files.put("script?dryRun=true")) == (409, "conflict", "replace")
    assert files.put("script?replace=true", iter([b"sec", b"ond"])).status == 201
    assert (script.read_text(), script.stat().st_mode & 0o777) == ("second", 0o750)
    assert files.put("new/file?dryRun=true&size=5").status == 201

    for path in ("script", "new/file"):
        with files.begun("PUT", f"{path}?replace=true", len(DATA)) as connection:
            connection.send(DATA[:-1])
            eventually(lambda: bytes_held_open(agent))
            assert {entry["name"] for entry in files.get("").json()["entries"]} <= {"script", ".local"}
        eventually(lambda: not bytes_held_open(agent))
        eventually(lambda path=path: files.audited("upload", path)["outcome"] == "ClientLeft")
    eventually(lambda: files_in(agent.home), lambda found: found == ["script"])
    assert not (agent.home / "new").exists()

    with files.begun("PUT", "raced", len(DATA)) as connection:
        connection.send(DATA[:-1])
        eventually(lambda: bytes_held_open(agent))
        (agent.home / "raced").write_text("saved meanwhile")
        connection.send(DATA[-1:])
        assert connection.getresponse().status == 409
    assert (agent.home / "raced").read_text() == "saved meanwhile"

    with files.begun("PUT", "huge", 2**60) as connection:
        assert connection.getresponse().status == 507
    resource.prlimit(agent.process.pid, resource.RLIMIT_FSIZE, (2 * MIB, 2 * MIB))
    assert refusal(files.put("script?replace=true", DATA))[:2] == (413, "too_large")

    with files.begun("PUT", "script?replace=true", len(DATA)) as connection:
        connection.send(DATA[: 3 * MIB // 2])
        eventually(lambda: bytes_held_open(agent))
        agent.process.kill()
        assert connection.getresponse().status == 502
    agent.process.wait()
    assert len(files_in(agent.home)) == (3 if file_system else 2)
    with local_agent(agent.address, agent.token, agent.home):
        assert files.get("script").data == b"second"
    assert files_in(agent.home) == ["raced", "script"]


@pytest.mark.slow
def test_a_folder_of_50_000_files_is_listed_in_pages_and_zipped(gateway, with_agent):
    session, agent = with_agent()
    files, folder = Files(gateway, session), agent.home / "many"
    (folder / "zoo").mkdir(parents=True)
    names = [f"{'fF'[number % 2]}ile {number:05}" for number in range(50_000)]
    for name in names:
        (folder / name).touch()
    page = files.get("many").json()
    assert (len(page["entries"]), page["total"]) == (1000, 50_001)
    (folder / "zoo").rmdir()
    following = files.get(f"many?after={page['next']}").json()
    assert [entry["name"] for entry in page["entries"] + following["entries"]] == ["zoo", *names[:1999]]

    (folder / os.fsdecode(b"caf\xe9")).write_bytes(DATA)
    os.utime(folder / names[0], (0, 0))
    with zipfile.ZipFile(io.BytesIO(files.get("many?format=zip").data)) as archive:
        assert len(archive.namelist()) == 50_002
        assert archive.read("many/caf%E9") == DATA


def test_a_download_that_is_cut_short_is_never_taken_for_a_whole_one(gateway, with_agent):
    session, agent = with_agent(sharedWith=[{"user": BOB, "access": "Control"}])
    alice, bob, big = Files(gateway, session), Files(gateway, session, BOB), agent.home / "big"

    def assert_breaks(files, path, cause):
        sparse_file(big, 2**33)
        with files.begun("GET", path) as connection:
            response = connection.getresponse()
            assert (response.status, len(response.read(MIB))) == (200, MIB)
            cause()
            with contextlib.suppress(http.client.IncompleteRead, ConnectionResetError):
                while response.read(MIB):
                    pass
                assert response.length, "The response ended as a whole one does."

    def end_the_share():
        session.edit(sharedWith=[])
        line = bob.audited("download", "big")
        assert line["outcome"] == "AccessChanged"
        assert line["bytes"] < 64 * MIB, "A client that does not read must hold the agent back."

    assert_breaks(bob, "big", end_the_share)
    for path in ("big", "?format=zip"):
        assert_breaks(alice, path, lambda: os.truncate(big, 0))
    assert alice.audited("download", ".")["outcome"] == "Failed"
    eventually(lambda: not bytes_held_open(agent))


def test_a_sign_out_ends_an_upload_and_a_tunnel_and_leaves_no_file(gateway, with_agent, file_system):
    session, agent = with_agent(environment=file_system)
    files = Files(gateway, session)
    eventually(lambda: files.head("").status == 200)
    with tcp_server(echo) as port, files.begun("PUT", "new/file", len(DATA)) as upload:
        tunnel = files.visitor.websocket(api_path(session, f"ports/{port}"))
        tunnel.send_binary(b"open")
        assert tunnel.recv() == b"open"
        upload.send(DATA[:-1])
        eventually(lambda: bytes_held_open(agent))

        assert files.visitor.post("/api/v1/sign-out").status == 204
        assert upload.getresponse().status == 401
        assert tunnel.recv_data()[1][2:] == b"SignedOut"
    assert files.audited("upload", "new/file")["outcome"] == "SignedOut"
    eventually(lambda: not bytes_held_open(agent) and not files_in(agent.home))
    assert not (agent.home / "new").exists()


def test_files_cross_only_in_the_directions_that_the_template_and_the_share_allow(
    gateway, desktops, tmp_path
):
    home = tmp_path / "home"
    template = desktops.template(agent={"enabled": True})
    session = desktops.running(template=template, sharedWith=[{"user": BOB, "access": "View"}])
    alice, guest = Files(gateway, session), Files(gateway, session, BOB)

    def reads(files):
        answers = [files.get(""), files.get("kept"), files.get("?format=zip"), files.head("kept")]
        return {answer.status for answer in answers}

    def writes(files):
        return {files.put(path).status for path in ("sent?replace=true", "folder/", "new?dryRun=true")}

    with local_agent(*agent_credentials(session), home):
        (home / "kept").write_text("secret")
        assert (reads(guest), writes(guest)) == ({403}, {403})
        assert files_in(home) == ["kept"]
        for rule, expected in [
            ({"clipboard": "None"}, ({403}, {403})),
            ({"files": "FromDesktop"}, ({200}, {403})),
            ({"files": "ToDesktop"}, ({403}, {201})),
        ]:
            template.edit(**rule)
            eventually(lambda expected=expected: (reads(alice), writes(alice)) == expected, what=str(rule))

        (home / "out").symlink_to(tmp_path)
        (home / "loop").symlink_to("loop")
        assert len({alice.put(path).data for path in ("folder", "kept/below", "out/x", "loop")}) == 1


def test_an_agent_that_lies_controls_no_header_and_no_listing(gateway, desktops):
    session = desktops.running(template=desktops.template(agent={"enabled": True}))
    files, server = Files(gateway, session), socket.create_server(agent_credentials(session)[0])

    def answered(head, body=b"", length=True):
        def serve():
            with server.accept()[0] as client, contextlib.suppress(OSError):
                client.recv(65536)
                size = f"Content-Length: {len(body)}\r\n" if length else ""
                client.sendall(f"HTTP/1.1 {head}\r\n{size}\r\n".encode() + body)

        threading.Thread(target=serve, daemon=True).start()
        return files.get("page")

    def listing(segment):
        entry = f'{{"segment": "{segment}", "type": "File", "size": 1, "modified": {10**30}, "link": false}}'
        return f'{{"entries": [{entry}], "total": 1, "next": null}}'.encode()

    as_json = "200 OK\r\nContent-Type: application/json"
    with server:
        lies = "Content-Type: text/html\r\nContent-Disposition: inline\r\nSet-Cookie: a=b\r\nContent-Encoding: br"
        page = answered(f"200 OK\r\n{lies}", b"<script>")
        assert (page.data, page.headers["Content-Type"]) == (b"<script>", "application/octet-stream")
        assert page.headers["Content-Disposition"].startswith("attachment;")
        assert not {"Set-Cookie", "Content-Encoding"} & set(page.headers)
        assert answered(as_json, listing("a?b#")).json()["entries"][0]["segment"] == "a%3Fb%23"
        for answer in (
            answered("302 Found\r\nLocation: /files/other"),
            answered("409 <script>\r\nX-Error-Code: <script>", b"<script>"),
            answered("200 OK", b"<script>", length=False),
            answered(as_json, b"<script>"),
            answered(as_json, listing("a") + b" " * 2 * MIB),
            *(answered(as_json, listing(segment)) for segment in ("%2e%2e", "a%2Fb", "")),
        ):
            assert refusal(answer) == (502, "desktop_unreachable", None)
            assert b"script" not in answer.data
