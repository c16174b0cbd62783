"""Connects to the cluster as kubectl does, and keeps the credentials fresh.

`kubeconfig` and `in_cluster` say where to connect and as whom. `credentials`, `tls` and `proxy` say how. Every
request, whether a call or a watch, then passes through `Login.authorize`.

tests/unit/test_connecting.py gives the same kubeconfigs to kubectl and to us, and compares what a server sees.
"""

import asyncio
import contextlib
import dataclasses
import ssl
import time
from typing import Any, Self
from urllib.parse import urlsplit

import aiohttp
from kubernetes.aio.client.api_client import ApiClient
from kubernetes.aio.client.configuration import Configuration

from vdi_operator import __version__
from vdi_operator.kube import socks
from vdi_operator.kube.credentials import Credentials, CredentialSource, next_reread
from vdi_operator.kube.errors import LoginError
from vdi_operator.kube.in_cluster import is_in_pod, pod_context, pod_namespace
from vdi_operator.kube.kubeconfig import NoContext, find_files, load_context
from vdi_operator.kube.proxy import choose_proxy
from vdi_operator.kube.tls import load_key_pair, read_authority, verify_as_go_does


class Login:
    """One identity at one cluster: a token, a client certificate, an exec plugin or a service account."""

    api: Any
    """The `kubernetes` package's client."""

    tls: ssl.SSLContext
    """It is replaced whenever the client certificate is."""

    user_agent = f"vdi-operator/{__version__}"

    def __init__(self, kubeconfig: str | None, context: str | None, *, silent: bool = False) -> None:
        self.files = find_files(kubeconfig)
        self.in_pod = False
        try:
            self.context = load_context(self.files, context)
        except NoContext:
            if kubeconfig or context or not is_in_pod():
                raise
            self.context, self.in_pod = pod_context(), True
        self.server = self.context.cluster.url
        self.namespace = self.context.namespace or pod_namespace() or "default"
        proxy = choose_proxy(self.server, self.context.cluster.proxy_url)
        self._socks_proxy = proxy if urlsplit(proxy or "").scheme in socks.SCHEMES else None
        self._http_proxy = None if self._socks_proxy else proxy
        # The ssl module takes a bundle only as ASCII, and some have comments in other scripts.
        self._authority = read_authority(self.context.cluster).decode("ascii", errors="ignore") or None
        self._impersonation = self.context.user.impersonation()
        self._silent = silent
        self._source = CredentialSource(self.context, silent=silent)
        self._credentials = Credentials()
        self._refreshing = asyncio.Lock()

    @classmethod
    async def open(
        cls, kubeconfig: str | None = None, context: str | None = None, *, silent: bool = False
    ) -> Self:
        """Finds the cluster and gets credentials. If `silent`, an exec plugin can neither print nor prompt."""
        login = cls(kubeconfig, context, silent=silent)
        login._create_api()
        login._adopt(await login._source.fetch())
        return login

    def _create_api(self) -> None:
        configuration = Configuration(ca_cert_data=self._authority, proxy=self._http_proxy)
        # With trust_env, aiohttp would look for a proxy and a .netrc at every request, each on a thread.
        configuration.client_session_kwargs = {
            "middlewares": (self.authorize,),
            "trust_env": False,
            "cookie_jar": aiohttp.DummyCookieJar(),  # kubectl keeps no cookies either.
        }
        try:
            self.api = ApiClient(configuration)
        except ssl.SSLError as error:
            raise LoginError(
                f"The certificate authority for {self.server} is not in PEM: {error}. Get the kubeconfig again."
            ) from error
        self.tls = self.api.rest_client.ssl_context
        verify_as_go_does(self.tls, skip=self.context.cluster.insecure_skip_tls_verify)
        if self._socks_proxy:
            # The client would leave open a connector that it was given in `client_session_kwargs`.
            self.api.rest_client._create_connector = lambda: self._new_connector(self.api.rest_client.maxsize)

    def lift_connection_limit(self) -> None:
        """For a caller that limits its own requests. Call this before the first one."""
        self.api.rest_client.maxsize = 0

    def _new_connector(self, limit: int) -> aiohttp.TCPConnector:
        if self._socks_proxy:
            return socks.SocksConnector(self._socks_proxy, limit=limit, ssl=self.tls)
        return aiohttp.TCPConnector(limit=limit, ssl=self.tls)

    def new_session(self, *middlewares: aiohttp.ClientMiddlewareType) -> aiohttp.ClientSession:
        """Returns a plain HTTP session with this identity, for watches and streams."""
        return aiohttp.ClientSession(
            connector=self._new_connector(limit=0),
            headers={"User-Agent": self.user_agent},
            proxy=self._http_proxy,
            middlewares=(*middlewares, _fail_as_connection_error, self.authorize),
        )

    async def authorize(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        """Adds the credentials to a request, and sends it once more with new ones if they are refused."""
        if time.time() >= self._credentials.refresh_at:
            await self._refresh(self._credentials)
        sent = self._credentials
        response = await self._send(request, send)
        if response.status != 401:
            return response
        response.close()
        await self._refresh(sent, refused=True)
        return await self._send(request, send)

    async def _send(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        try:
            return await send(self._signed(request))
        except aiohttp.ClientResponseError as error:
            if error.request_info.method != "CONNECT":
                raise
            # aiohttp's own message shows the proxy's password.
            proxy = error.request_info.real_url.origin()
            raise aiohttp.ClientConnectionError(
                f"the proxy at {proxy} answered {error.status} {error.message}."
                " Check its URL and login, or add the cluster to NO_PROXY."
            ) from None

    def _signed(self, request: aiohttp.ClientRequest) -> aiohttp.ClientRequest:
        cluster, headers = self.context.cluster, request.headers
        if self._credentials.authorization:
            headers["Authorization"] = self._credentials.authorization
        if self._impersonation and "Impersonate-User" not in headers:
            headers.extend(self._impersonation)
        if cluster.disable_compression:
            headers.popall("Accept-Encoding", None)
        request.server_hostname = cluster.tls_server_name or None
        # aiohttp pools connections by this attribute, which has no setter. Without it, a request could reuse a
        # connection that was opened with the previous client certificate.
        request._ssl = self.tls
        return request

    async def _refresh(self, stale: Credentials, *, refused: bool = False) -> None:
        async with self._refreshing:
            if self._credentials is not stale:
                return  # Another request has just refreshed the credentials.
            if refused and not self.in_pod:
                self._reread_user()
            try:
                self._adopt(await self._source.fetch())
            except LoginError:
                if stale.from_plugin:
                    raise
                # A file may be half replaced, and the current credentials still good. If not, a 401 says so.
                self._credentials = dataclasses.replace(stale, refresh_at=next_reread())

    def _reread_user(self) -> None:
        """Picks up a new sign-in from the kubeconfig, but never credentials that are meant for another server."""
        with contextlib.suppress(LoginError):
            context = load_context(self.files, self.context.name)
            if context.cluster.url == self.server and context.user != self._source.context.user:
                self._impersonation = context.user.impersonation()
                self._source = CredentialSource(context, silent=self._silent)

    def _adopt(self, credentials: Credentials) -> None:
        if credentials.key_pair != self._credentials.key_pair:
            tls = ssl.create_default_context(cadata=self._authority)
            verify_as_go_does(tls, skip=self.context.cluster.insecure_skip_tls_verify)
            if credentials.key_pair:
                load_key_pair(tls, credentials.key_pair)
            self.tls = tls
        self._credentials = credentials


async def _fail_as_connection_error(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """Lets a watch outlast an exec plugin's failure. kopf retries connection errors, and exits at any other."""
    try:
        return await send(request)
    except LoginError as error:
        raise aiohttp.ClientConnectionError(str(error)) from error
