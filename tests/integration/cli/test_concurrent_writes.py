"""Commands that change one session at the same moment all succeed, and none shows Kubernetes' own conflict."""

import asyncio
import contextlib
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from vdi_operator.actions import extension, sessions, tickets
from vdi_operator.api.meta import Key
from vdi_operator.api.resources import SESSIONS
from vdi_operator.api.session import Share
from vdi_operator.api.template import Lifecycle
from vdi_operator.cli.refusals import CliClient
from vdi_operator.kube.errors import ApiError
from vdi_operator.kube.login import Login

pytestmark = pytest.mark.api_only


def run_as(terminal, story):
    async def run():
        client = CliClient(await Login.open(str(terminal.kubeconfig)))
        try:
            await story(client)
        finally:
            await client.close()

    with ThreadPoolExecutor(1) as thread:
        thread.submit(asyncio.run, run()).result()


@pytest.mark.slow
def test_thirty_commands_that_change_one_session_at_once_all_take_effect(alice, desktops):
    session = desktops.running("work", user=alice.user, timeout="1h", sharedWith=[{"user": "leaver"}])
    guests = {f"guest-{number}" for number in range(28)}
    commands = [("share", "work", guest) for guest in guests]
    commands += [("share", "work", "leaver", "--remove"), ("extend", "work", "1h")]
    with contextlib.ExitStack() as stack:
        processes = [stack.enter_context(alice.background(*command)) for command in commands]
        assert [process.stderr.read() for process in processes if process.wait(120)] == []
    spec = session.read()["spec"]
    assert ({share["user"] for share in spec["sharedWith"]}, spec["timeout"]) == (guests, "2h")


def test_a_write_from_an_outdated_read_builds_on_the_newer_one_or_says_why_not(alice, desktops, namespace):
    session = desktops.create("work", user=alice.user, timeout="1h", state="Suspended")

    async def story(client):
        old = await sessions.fetch(client, Key(namespace, "work"))
        session.edit(timeout="3h", sharedWith=[{"user": "bob"}])
        limits = extension.SessionLimits(old, Lifecycle(), old.meta.created)
        await extension.extend(client, limits, [], timedelta(hours=1))
        spec = (await sessions.share(client, old, Share(user="carol")))["spec"]
        assert (spec["timeout"], len(spec["sharedWith"])) == ("4h", 2)

        with pytest.raises(ApiError, match=r'^Someone else changed "work" at the same moment\. Try again\.$'):
            await sessions.replace_pod(client, old)

        await client.delete(SESSIONS, old.meta)
        desktops.create("work", user=alice.user, state="Suspended")
        for write in (sessions.suspend(client, old), client.delete(SESSIONS, old.meta)):
            with pytest.raises(ApiError, match=r'^"work" was deleted and made anew meanwhile'):
                await write

    run_as(alice, story)


def test_a_command_that_signs_in_waits_for_another_commands_ticket_to_be_redeemed(alice, desktops, namespace):
    desktops.create("work", user=alice.user, state="Suspended")

    async def story(client):
        session = (await sessions.fetch(client, Key(namespace, "work"))).meta

        async def sign_in():
            ticket = await tickets.issue_in_turn(client, session)
            return await tickets.redeem(client, session.key, ticket, datetime.now(UTC), lambda _: None)

        assert all(await asyncio.gather(*(sign_in() for _ in range(5))))

    run_as(alice, story)
