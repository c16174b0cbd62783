"""The gateway's OpenID client, against a provider that can be as particular or as wrong as real ones are."""

import asyncio
import base64
import json
import re
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, unquote

import pytest
from joserfc import jwt
from joserfc.jwk import ECKey

from vdi_operator.cli.commands.gateway import gateway
from vdi_operator.gateway.auth.oidc import Provider
from vdi_operator.gateway.errors import HttpError
from vdi_operator.gateway.settings import Settings
from vdi_testkit.clusters.pki import Authority

BASIC, POST = "client_secret_basic", "client_secret_post"
SECRET = "s3+cr:t%41~"
KEY = ECKey.generate_key(auto_kid=True)
CALLBACK = "http://localhost/auth/callback"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        documents = {
            "/.well-known/openid-configuration": self.server.metadata,
            "/keys": {"keys": [self.server.key.as_dict(private=False)]},
        }
        self.server.fetched.append(self.path)
        self.answer(200 if self.path in documents else 404, documents.get(self.path, {}))

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        method, secret = (POST if "client_secret" in form else "none"), form.get("client_secret")
        if header := self.headers["Authorization"]:
            method, secret = BASIC, unquote(base64.b64decode(header.split()[1]).decode().partition(":")[2])
        self.server.attempts.append(method)
        if (method, secret) != self.server.accepts:
            return self.answer(401, self.server.refusal)
        return self.answer(
            200, {"access_token": "a", "token_type": "Bearer", "id_token": self.server.token()}
        )

    def answer(self, status, content):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(content.encode() if isinstance(content, str) else json.dumps(content).encode())

    def log_message(self, *_):
        pass


class ScriptedProvider(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.accepts, self.refusal = (BASIC, SECRET), {"error": "invalid_client"}
        self.claims, self.attempts, self.fetched, self.key = {}, [], [], KEY
        self.serve_as("http")

    def serve_as(self, scheme):
        self.issuer = f"{scheme}://127.0.0.1:{self.server_port}"
        self.metadata = {
            "issuer": self.issuer,
            "authorization_endpoint": f"{self.issuer}/authorize",
            "token_endpoint": f"{self.issuer}/token",
            "jwks_uri": f"{self.issuer}/keys",
            "id_token_signing_alg_values_supported": ["ES256"],
        }

    def use_tls(self, identity):
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(identity.certificate, identity.key)
        self.get_request = lambda: (tls.wrap_socket(self.socket.accept()[0], server_side=True), None)
        self.serve_as("https")

    def token(self):
        now = int(time.time())
        usual = {"iss": self.issuer, "aud": "vdi", "sub": "1", "email": "alice@example.com", "nonce": "n"}
        claims = usual | {"iat": now, "exp": now + 600} | self.claims
        return jwt.encode({"alg": "ES256", "kid": self.key.kid}, claims, self.key)

    def client(self, *flags, secret=SECRET):
        usual = [f"--oidc-issuer-url={self.issuer}", "--oidc-client-id=vdi", "--oidc-username-claim=email"]
        options = gateway.make_context("gateway", [*usual, *flags]).params
        return Provider(Settings.of(options, "vdi-system", (), secret).oidc)


@pytest.fixture
def idp():
    with ScriptedProvider() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def sign_in(client):
    person, _ = asyncio.run(client.finish(CALLBACK, "the-code", {"code_verifier": "v" * 43, "nonce": "n"}))
    return person


def refusal(client):
    with pytest.raises(HttpError) as raised:
        sign_in(client)
    return str(raised.value)


@pytest.mark.parametrize("stored", [f"{SECRET}\n", f"{SECRET}\r\n", f" {SECRET} ", f"\ufeff{SECRET}\r\n"])
def test_what_an_editor_adds_around_the_client_secret_is_not_sent(idp, stored):
    assert sign_in(idp.client(secret=stored)).name == "alice@example.com"


@pytest.mark.parametrize("stored", [None, "\n"])
def test_a_public_client_sends_no_secret(idp, stored):
    idp.accepts = ("none", None)
    assert sign_in(idp.client(secret=stored)).name == "alice@example.com"


@pytest.mark.parametrize(
    ("listed", "accepted", "answer", "attempts"),
    [
        (None, BASIC, {}, [BASIC, BASIC]),
        ([POST], POST, {}, [POST, POST]),
        ([POST, BASIC], POST, {"error": "invalid_client"}, [BASIC, POST, POST]),
        ([POST, BASIC], POST, {"error": "unauthorized_client"}, [BASIC, POST, POST]),
        (None, POST, {"error": "invalid_request"}, [BASIC, POST, POST]),
        (None, POST, "Unauthorized", [BASIC, POST, POST]),
    ],
)
def test_the_secret_is_sent_in_the_way_that_the_provider_takes(idp, listed, accepted, answer, attempts):
    idp.accepts, idp.refusal = (accepted, SECRET), answer
    if listed:
        idp.metadata["token_endpoint_auth_methods_supported"] = listed
    client = idp.client()

    sign_in(client)
    sign_in(client)

    assert idp.attempts == attempts


def test_a_refused_secret_is_named_in_the_providers_words_and_not_shown(idp, caplog):
    idp.refusal = {"error": "invalid_client", "error_description": "The secret stale has expired: the-code"}

    message = refusal(idp.client(secret="stale"))

    assert all(part in message for part in ("invalid_client", "has expired", "gateway.oidc.clientSecret"))
    assert message in caplog.text
    assert not re.search("stale|the-code", caplog.text)


def test_sign_ins_share_one_fetch_of_the_keys_and_follow_each_rotation_at_once(idp):
    client = idp.client()
    for _ in range(5):
        sign_in(client)
    assert idp.fetched.count("/keys") == 1

    # Authlib alone would fetch the keys for only the first of these.
    for _ in range(2):
        idp.key = ECKey.generate_key(auto_kid=True)
        assert sign_in(client).name == "alice@example.com"


def test_a_refused_code_is_not_sent_again(idp):
    idp.accepts, idp.refusal = None, {"error": "invalid_grant"}
    assert "invalid_grant" in refusal(idp.client())
    assert idp.attempts == [BASIC]


@pytest.mark.parametrize(("ours", "theirs"), [("/", ""), ("", "/"), ("", "/{tenantid}/v2.0")])
def test_another_issuer_is_refused_with_both_values(idp, ours, theirs):
    idp.claims["iss"] = idp.metadata["issuer"] = idp.issuer + theirs

    message = refusal(idp.client(f"--oidc-issuer-url={idp.issuer}{ours}"))

    for part in (f'"{idp.issuer}{ours}"', f'"{idp.issuer}{theirs}"', "gateway.oidc.issuerUrl"):
        assert part in message


@pytest.mark.parametrize(
    ("claims", "parts"),
    [
        ({"aud": "kubectl"}, ["aud", '"kubectl"', '"vdi"']),
        ({"aud": ["vdi", "kubectl"], "azp": "kubectl"}, ["azp", '"kubectl"', '"vdi"']),
        ({"nonce": "other"}, ["nonce"]),
        ({"exp": "soon"}, ["exp"]),
        ({"exp": -(10**30)}, ["exp"]),
        ({"email": None, "upn": "alice"}, ['"email"', "upn", "gateway.oidc.usernameClaim"]),
        ({"email_verified": False}, ["email_verified", "gateway.oidc.usernameClaim"]),
    ],
)
def test_a_wrong_claim_is_named(idp, claims, parts):
    idp.claims = claims
    message = refusal(idp.client())
    assert [part for part in parts if part not in message] == []


@pytest.mark.parametrize("ahead", [45, 290])
def test_a_provider_whose_clock_is_a_little_ahead_is_believed(idp, ahead):
    idp.claims = dict.fromkeys(("iat", "nbf"), int(time.time()) + ahead)
    assert sign_in(idp.client()).name == "alice@example.com"


@pytest.mark.parametrize(("claim", "offset"), [("iat", 400), ("nbf", 400), ("exp", -45)])
def test_a_token_from_another_time_is_refused_with_both_clocks(idp, claim, offset):
    idp.claims[claim] = stated = int(time.time()) + offset

    with pytest.raises(HttpError) as raised:
        asyncio.run(idp.client().verify(idp.token()))

    message = str(raised.value)
    assert raised.value.status == 401
    assert f"({claim})" in message
    assert time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(stated)) in message
    assert len(set(re.findall(r"\d\d:\d\d:\d\dZ", message))) == 2


@pytest.mark.parametrize("overage", [{"_claim_names": {"groups": "src1"}}, {"hasgroups": True}])
def test_a_groups_overage_is_refused_only_if_those_groups_are_used(idp, overage, caplog):
    idp.claims = overage | {"roles": ["staff"]}

    assert "groups overage" in refusal(idp.client("--oidc-groups-claim=groups"))
    assert "groups overage" in caplog.text
    assert sign_in(idp.client()).groups == ("system:authenticated",)
    assert sign_in(idp.client("--oidc-groups-claim=roles")).groups == ("staff", "system:authenticated")


def test_an_issuer_without_a_discovery_document_is_named(idp):
    message = refusal(idp.client(f"--oidc-issuer-url={idp.issuer}/auth"))
    assert f"{idp.issuer}/auth/.well-known/openid-configuration" in message
    assert "404" in message


def test_a_private_authority_is_named_until_it_is_trusted(idp, tmp_path):
    identity = Authority(tmp_path / "pki").issue("provider", hosts=["127.0.0.1"])
    idp.use_tls(identity)

    assert "gateway.oidc.caConfigMap" in refusal(idp.client())
    assert sign_in(idp.client(f"--oidc-ca-file={identity.authority}")).name == "alice@example.com"


def test_the_ca_file_need_not_hold_a_root(idp, tmp_path):
    identity = Authority(tmp_path / "pki").issue("provider", hosts=["127.0.0.1"])
    idp.use_tls(identity)
    assert sign_in(idp.client(f"--oidc-ca-file={identity.certificate}")).name == "alice@example.com"


def test_after_a_sign_out_a_provider_that_did_not_ask_for_credentials_is_refused(idp):
    begun = {"code_verifier": "v" * 43, "nonce": "n", "signed_out_at": time.time()}
    idp.claims = {"auth_time": int(time.time())}
    assert asyncio.run(idp.client().finish(CALLBACK, "the-code", begun))[0].name == "alice@example.com"

    idp.claims = {"auth_time": int(time.time()) - 3600}
    with pytest.raises(HttpError, match="did not ask who you are"):
        asyncio.run(idp.client().finish(CALLBACK, "the-code", begun))


def test_a_logout_names_no_return_address_unless_one_is_registered(idp):
    def logout_url(*flags):
        return asyncio.run(idp.client(*flags).logout_url(None, "https://vdi.example.com/"))

    assert logout_url() is None
    idp.metadata["end_session_endpoint"] = f"{idp.issuer}/logout?p=1"
    assert logout_url() == f"{idp.issuer}/logout?p=1&client_id=vdi"
    assert "post_logout_redirect_uri=https" in logout_url("--oidc-post-logout-redirect")
