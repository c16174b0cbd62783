"""Builds the long-lived objects that request handlers share."""

import aiohttp
from aiohttp import web

from vdi_operator.gateway.activity.cpu_monitor import CpuMonitor
from vdi_operator.gateway.activity.reporter import ActivityReporter
from vdi_operator.gateway.auth.authenticator import Authenticator
from vdi_operator.gateway.auth.authorizer import Authorizer
from vdi_operator.gateway.auth.cookies import Cookies
from vdi_operator.gateway.auth.discovery import Discovery
from vdi_operator.gateway.auth.keys import KeyCache
from vdi_operator.gateway.auth.locks import Locks
from vdi_operator.gateway.auth.oidc import Provider
from vdi_operator.gateway.auth.role_bindings import RoleBindings
from vdi_operator.gateway.auth.sign_outs import SignOuts
from vdi_operator.gateway.auth.tokens import EncryptedTokens
from vdi_operator.gateway.backup_reader import BackupReader
from vdi_operator.gateway.lister import Lister
from vdi_operator.gateway.listing.index import SessionIndex
from vdi_operator.gateway.pacer import Pacer
from vdi_operator.gateway.portal.pages import StaticFiles
from vdi_operator.gateway.presence.writer import PresenceWriter
from vdi_operator.gateway.records import Records
from vdi_operator.gateway.settings import Settings
from vdi_operator.gateway.sites import Sites
from vdi_operator.gateway.streams.agent.client import Agents
from vdi_operator.gateway.streams.connections import Connections
from vdi_operator.kube.client import Client


class Services:
    def __init__(self, client: Client, settings: Settings, agent_http: aiohttp.ClientSession) -> None:
        self.client = client
        self.settings = settings
        self.sites = Sites(settings.url, settings.desktop_domain)
        self.files = StaticFiles(settings.novnc, settings.branding)
        self.keys = KeyCache(client, settings.system_namespace)
        self.tokens = EncryptedTokens(self.keys)
        self.cookies = Cookies(self.tokens)
        self.provider = Provider(settings.oidc) if settings.oidc else None
        records = Records(client, settings.system_namespace)
        self.sign_outs = SignOuts(records, settings.sign_in_seconds)
        self.lister = Lister(client, records, settings.system_namespace, settings.watch_seconds)
        self.locks = Locks(self.lister, records)
        self.authenticator = Authenticator(self.cookies, self.provider, self.sign_outs, self.locks)
        self.presence = PresenceWriter(records, self.lister.presence, settings.watch_seconds)
        self.activity = ActivityReporter(client, self.lister)
        # Work in the background takes its turns apart from requests, so that neither can hold up the other.
        self.pacer, self.request_pacer = Pacer(), Pacer()
        self.index = SessionIndex(self.lister, self.pacer)
        self.bindings = RoleBindings(client, settings)
        self.authorizer = Authorizer(client, self.lister, self.bindings)
        self.discovery = Discovery(self.authorizer, self.bindings, self.lister, settings.session_namespaces)
        self.agents = Agents(agent_http, self.lister, self.keys)
        self.backups = BackupReader(client, settings.system_namespace)
        self.cpu = CpuMonitor(client, self.lister, self.agents)
        self.connections = Connections(
            self.lister,
            self.authorizer,
            self.keys,
            self.sign_outs,
            self.locks,
            self.presence,
            records,
            settings.max_connections_per_user,
        )


SERVICES = web.AppKey("services", Services)
