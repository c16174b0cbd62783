"""That one user's portals, or one kind of change, cannot take a gateway's time or memory from the others."""

import asyncio
from collections import Counter
from types import SimpleNamespace

import pytest
from aiohttp import WSMessage, WSMsgType
from portal_world import Page, principal, run

from vdi_operator.api.names import TEMPLATE_LABEL
from vdi_operator.gateway.errors import HttpError
from vdi_operator.gateway.updates import stream as streams
from vdi_operator.gateway.updates.dispatcher import answer_pings
from vdi_operator.gateway.updates.models import Subscription


async def until(condition):
    while not condition():  # noqa: ASYNC110
        await asyncio.sleep(0)


def test_a_client_that_does_not_read_gets_no_more_pongs():
    transport = Page()
    received = iter([WSMsgType.PONG, *[WSMsgType.PING] * 1000, WSMsgType.CLOSE])

    async def receive():
        return WSMessage(next(received), b"x" * 125, None)

    async def pong(data):
        transport.unread_bytes += len(data)

    asyncio.run(answer_pings(SimpleNamespace(receive=receive, pong=pong), transport))
    assert (next(received, None), 0 < transport.unread_bytes < 17_000) == (None, True)


def test_a_crowd_of_new_portals_holds_up_neither_an_announcement_nor_another_user():
    async def story(world):
        early = [world.open(principal(f"early-{number}")) for number in range(60)]
        await world.settle()
        crowd = [world.open(principal("greedy")) for _ in range(200)]
        late = world.open(principal("late"))
        world.put(world.lister.announcements, "vdi-announcement", data={"message": "Down at 9."})
        await until(lambda: late.messages)
        assert sum(bool(page.messages) for page in crowd) < 5
        await until(lambda: all(page.fields["announcement"] for page in early))
        assert sum(bool(page.messages) for page in crowd) < 100

    run(story)


def test_a_pool_that_fills_or_empties_rebuilds_only_the_templates_of_those_who_can_start_from_it(monkeypatch):
    built, template_views = Counter(), streams.template_views

    def counted(lister, user, startable):
        built[user] += 1
        return template_views(lister, user, startable)

    async def story(world):
        places = {"here": "physics", "everywhere": "", "elsewhere": "desktops"}
        world.reviews.allowed |= {(user, verb, places[user]) for user in places for verb in ("create", "use")}
        world.reviews.allowed.add(("without-use", "create", "physics"))
        pages = [world.open(principal(user)) for user in (*places, "without-use")]
        await world.settle()
        monkeypatch.setattr(streams, "template_views", counted)
        monkeypatch.delattr(streams, "home_views")

        async def warm_in():
            await world.settle()
            return [template["warmIn"] for page in pages for template in page.fields["templates"]]

        owners = [{"uid": "pool", "kind": "VDIPool"}]
        meta = {"namespace": "physics", "labels": {TEMPLATE_LABEL: "xfce"}, "ownerReferences": owners}
        world.put(world.lister.pods, "warm", meta, spec={"containers": []})
        assert await warm_in() == [["physics"], ["physics"], []]
        world.delete(world.lister.pods, "warm", "physics")
        assert await warm_in() == [[], [], []]
        assert built == {"here": 2, "everywhere": 2}

    run(story, session_namespaces=("desktops", "physics"))


@pytest.mark.parametrize(("field", "separator"), [("search", " "), ("labelSelector", ",")])
def test_a_filter_has_at_most_16_terms(field, separator):
    def filter_of(count):
        return Subscription.model_validate({field: separator.join(f"t{n}" for n in range(count))}).filter()

    assert filter_of(16) != filter_of(15)
    with pytest.raises(HttpError, match="at most 16"):
        filter_of(17)


def test_a_filter_keeps_up_when_its_audience_loses_every_session_and_gets_a_new_one():
    async def story(world):
        page = world.open(principal("tutor", "class"), search="ann")
        for name in ("ann", "anne"):
            world.session(name, sharedWith=[{"group": "class"}])
            await world.settle()
            assert [view["name"] for view in page.shown()["sessions"]] == [name]
            world.delete(world.lister.sessions, name, "desktops")
            await world.settle()
            assert page.shown()["summary"] == {"total": 0}

    run(story)
