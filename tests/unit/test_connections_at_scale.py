"""What open connections and their records cost a gateway, and that each still ends when its access does."""

import asyncio
import time
from types import SimpleNamespace

import pytest
from gateway_simulation import Cluster, simulate
from samples import metadata

from vdi_operator.api.leases import Kind
from vdi_operator.api.names import USER_ANNOTATION
from vdi_operator.api.resources import GROUP, LEASES, LOCKS, PODS, SESSIONS
from vdi_operator.api.session import Access
from vdi_operator.gateway.auth.authenticator import Principal
from vdi_operator.gateway.auth.authorizer import Authorizer
from vdi_operator.gateway.auth.locks import Locks
from vdi_operator.gateway.auth.sign_outs import SignOuts
from vdi_operator.gateway.presence.writer import PresenceWriter
from vdi_operator.gateway.streams.connections import Connection, Connections
from vdi_operator.policy.access import Grant, Person, Role

OWNER, GUEST = Grant(Role.OWNER, Access.CONTROL), Grant(Role.GUEST, Access.VIEW)


class Gateway(Cluster):
    def __init__(self):
        super().__init__()
        self.authorizer, self.sign_outs = Authorizer(self, self.lister, None), SignOuts(self.records, 3600)
        self.presence = PresenceWriter(self.records, self.lister.presence, 30)
        locks = Locks(self.lister, self.records)
        self.connections = Connections(
            self.lister, self.authorizer, None, self.sign_outs, locks, self.presence, self.records, 10
        )
        self.template()

    def connect(self, session, user=None, *, seconds=3600, manages=False):
        principal = Principal(Person(user or session.spec.user), time.time() + seconds, began=time.time())
        grant = self.authorizer.grant_without_review(principal, session, manages)
        client = SimpleNamespace(principal=principal, has_left=False)
        request = SimpleNamespace(transport=SimpleNamespace(is_closing=lambda: client.has_left))
        pod = self.lister.pod_of(session)
        connection = Connection(request, principal, session, grant, pod.meta.uid, "", None, None)
        client.ending = asyncio.create_task(self.connections.supervise(connection, asyncio.sleep(86400)))
        return client

    def lock(self, user):
        self.put(LOCKS, {"metadata": metadata(user.lower(), namespace=""), "spec": {"user": user}})

    def listed(self, uid):
        return [one.user for one in self.lister.presence.connected_to(uid)]


def test_quiet_connections_are_not_checked_and_a_change_checks_only_those_that_it_concerns():
    async def story():
        gateway = Gateway()
        clients = [gateway.connect(gateway.running(f"s{number}")) for number in range(300)]
        await asyncio.sleep(2)
        with gateway.counting(gateway.authorizer, "grant_without_review") as checks:
            await asyncio.sleep(30)
            assert not checks
            for _ in range(20):
                gateway.running("s1")
            gateway.running("unconnected")
            gateway.lock("stranger")
            await asyncio.sleep(2)
        assert len(checks) == 1
        assert not any(client.ending.done() for client in clients)

    simulate(story())


async def leave(_, client):
    client.has_left = True


async def sign_out_in_an_outage(gateway, client):
    gateway.hanging = {"system"}
    gateway.start(gateway.sign_outs.end(client.principal.sign_in_id, 0))


async def lock_the_guest(gateway, _):
    gateway.lock("BOB")


async def lock_the_owner(gateway, _):
    gateway.lock("Ada")


async def hear_of_a_lock_only_from_another_replica(gateway, _):
    annotations = {USER_ANNOTATION: "bob", f"{GROUP}/lock-seen": str(time.time())}
    await gateway.records.create(Kind.LOCK, "gone", annotations=annotations)


async def take_the_share_away(gateway, _):
    session = gateway.lister.session_with_uid("uid-of-ada")
    body = {"metadata": metadata("ada"), "spec": session.spec.to_json() | {"sharedWith": []}}
    gateway.put(SESSIONS, body)


async def delete_the_template(gateway, _):
    [template] = gateway.lister.templates
    gateway.lister.templates.evict(template.meta.key, template.meta.uid, template.meta.version)


async def replace_the_pod_without_the_operator(gateway, _):
    pod = gateway.lister.pod_of(gateway.lister.session_with_uid("uid-of-ada"))
    owner = {"uid": "uid-of-ada", "kind": "VDISession"}
    other = metadata(pod.meta.name, uid="another", ownerReferences=[owner])
    gateway.put(PODS, {"metadata": other, "spec": {"containers": []}})


async def lose_the_watches(gateway, _):
    gateway.lister.manager.stuck = lambda: "The watch has failed."


async def stop(gateway, _):
    gateway.connections.stop()


async def outlast_the_sign_in(_, client):
    await asyncio.sleep(client.principal.expires - time.time())


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (leave, "ClientLeft"),
        (sign_out_in_an_outage, "SignedOut"),
        (lock_the_guest, "Locked"),
        (lock_the_owner, "DesktopClosed"),
        (hear_of_a_lock_only_from_another_replica, "SignedOut"),
        (take_the_share_away, "AccessChanged"),
        (delete_the_template, "AccessChanged"),
        (replace_the_pod_without_the_operator, "DesktopClosed"),
        (lose_the_watches, "ClusterUnreachable"),
        (stop, "GatewayStopping"),
        (outlast_the_sign_in, "SignInExpired"),
    ],
)
def test_a_connection_that_has_long_been_quiet_ends_within_a_second_of_a_change(change, reason):
    async def story():
        gateway = Gateway()
        client = gateway.connect(gateway.running("ada", sharedWith=[{"user": "bob"}]), "bob", seconds=60)
        await asyncio.sleep(10.5)
        assert not client.ending.done()
        await change(gateway, client)
        await asyncio.sleep(1.1)
        assert client.ending.result() == reason

    simulate(story())


def test_an_access_review_that_hangs_does_not_delay_a_lock():
    async def story():
        gateway = Gateway()
        client = gateway.connect(gateway.running("ada"), "carol", manages=True)
        gateway.authorizer.grant = lambda *_: asyncio.sleep(3600)
        await asyncio.sleep(10)
        gateway.lock("carol")
        await asyncio.sleep(1.1)
        assert client.ending.result() == "Locked"

    simulate(story())


async def visit(gateway, uid, user, grant, seconds, **options):
    async with gateway.presence.connected(uid, user, grant, **{"many_requests": False} | options):
        assert grant is OWNER or user in gateway.listed(uid)
        await asyncio.sleep(seconds)


def test_each_connection_and_thumbnail_costs_two_writes_and_a_few_lookups_however_many_there_are():
    async def story():
        gateway, count = Gateway(), 500
        gateway.start(gateway.presence.run())
        with gateway.counting(gateway.records, "get") as lookups:
            for number in range(count):
                grant = (OWNER, GUEST)[number % 2]
                gateway.start(visit(gateway, str(number), "ada", grant, 60, is_thumbnail=grant is GUEST))
                await asyncio.sleep(0.05)
            await asyncio.sleep(20)
            assert all(gateway.listed(str(number)) == ["ada"] for number in range(count))
            await asyncio.sleep(60)
        assert not any(gateway.listed(str(number)) for number in range(count))
        assert (gateway.calls["create", LEASES], gateway.calls["delete", LEASES]) == (count + 1, count)
        assert len(lookups) < 15 * count

    simulate(story())


def test_a_guest_waits_behind_no_owners_and_the_list_is_mended_after_an_outage_or_a_deletion():
    async def story():
        gateway = Gateway()
        gateway.start(
            gateway.presence.run(), *(visit(gateway, str(n), "ada", OWNER, 600) for n in range(500))
        )
        await asyncio.sleep(0.03)
        await visit(gateway, "0", "bob", GUEST, 0, many_requests=True)
        assert gateway.calls["create", LEASES] < 200
        await asyncio.sleep(14)
        assert gateway.listed("0") == ["ada", "bob"]

        gateway.hanging = {"system"}
        gateway.start(visit(gateway, "new", "ada", OWNER, 600))
        await asyncio.sleep(10)
        gateway.hanging.clear()
        await asyncio.sleep(5)
        assert (gateway.listed("0"), gateway.listed("new")) == (["ada"], ["ada"])

        [replica] = gateway.lister.presence.replicas()
        for record in (gateway.lister.presence.connections_of(replica)[0], replica):
            gateway.records.cache.evict(record.meta.key, record.meta.uid, record.meta.version)
            assert not all(gateway.listed(str(number)) for number in range(500))
            await asyncio.sleep(2)
            assert all(gateway.listed(str(number)) == ["ada"] for number in range(500))

    simulate(story())
