"""What open portals are sent, and how the work for that grows."""

import asyncio
import random
import sys
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest
from portal_world import principal, run

from vdi_operator.gateway.listing.person_list import PersonList
from vdi_operator.gateway.listing.status import display_status
from vdi_operator.gateway.updates import shared_views
from vdi_operator.kube.errors import KubeError

CLASS = [{"group": "class"}]


def by_brute_force(world, who, view, search="", limit=50, **query):
    """What a page must list, from the authorizer's answer for every session."""
    found, counts, authorizer = [], Counter(), world.services.authorizer
    for session in sorted(world.lister.sessions, key=lambda session: session.meta.key):
        key, user = session.meta.key, who.person.name
        observes = view == "overview" and (user, "observe", key.namespace) in world.reviews.allowed
        if not authorizer.grant_without_review(who, session, observes=observes):
            continue
        if view == "overview" or session.spec.user != user:
            counts[
                status := display_status(session, locked=bool(world.lister.lock_of(session.spec.user)))
            ] += 1
            found += [session.meta] * (search in status.lower())
    after = tuple(query.get("continue", "/").split("/"))
    later = [meta.uid for meta in found if meta.key > after]
    return later[:limit], len(later) > limit, len(found), counts


@pytest.mark.parametrize("seed", range(3))
def test_after_any_changes_an_open_page_shows_what_a_new_one_would_and_what_the_authorizer_allows(seed):
    chance, users, groups = random.Random(seed), ["ann", "bob", "cy"], ["red", "green", "blue"]

    def change(world):
        name, namespace = f"s{chance.randrange(8)}", chance.choice(["desktops", "physics"])
        guests = [{"user": user} for user in users] + [{"group": group} for group in groups]
        guests.append({"group": "red", "expiresAt": "2020-01-01T00:00:00Z", "access": "Control"})
        user, locks = chance.choice(users), world.lister.locks
        match chance.randrange(10):
            case 0:
                world.template(sharing=chance.choice(["None", "View", "Control"]), displayName=name)
            case 1:
                world.put(locks, "lock", {"namespace": ""}, spec={"user": user})
            case 2:
                world.delete(locks, "lock")
            case 3:
                world.delete(world.lister.sessions, name, namespace)
            case _:
                meta = {"namespace": namespace, "uid": f"{namespace}-{name}-{user}"}
                phase, shares = (
                    chance.choice(["Running", "Suspended"]),
                    chance.sample(guests, chance.randrange(4)),
                )
                world.session(name, phase, meta, user=user, sharedWith=shares)

    async def story(world):
        for namespace in ("desktops", "physics"):
            world.session("zoo", meta={"namespace": namespace, "uid": namespace})
        world.reviews.allowed |= {
            ("ann", "observe", "physics"),
            ("bob", "create", "desktops"),
            ("bob", "use", "desktops"),
        }
        people = principal("ann", "red"), principal("bob", "red", "green", "blue")
        narrowings = {"limit": 3}, {"limit": 2, "continue": "desktops/s3"}, {"limit": 2, "search": "susp"}
        asked = [
            (who, {"view": view} | more)
            for who in people
            for view in ("home", "overview")
            for more in narrowings
        ]
        pages = [world.open(who, **query) for who, query in asked]
        for _ in range(20):
            for _ in range(chance.randrange(1, 5)):
                change(world)
                for _ in range(chance.randrange(12)):  # The next change may come in the middle of a message.
                    await asyncio.sleep(0)
            await world.settle()
            for page, (who, query) in zip(pages, asked, strict=True):
                shown, (uids, has_more, total, counts) = page.shown(), by_brute_force(world, who, **query)
                assert (shown["page"]["uids"], bool(shown["page"]["continue"])) == (uids, has_more)
                assert (shown["summary"]["total"], shown["summary"].get("counts", counts)) == (total, counts)
                world.updates.sources.views.forget_all()
                assert shown == await world.read_once(who, **query)

    run(story)


@pytest.mark.parametrize("view", ["home", "overview"])
@pytest.mark.parametrize("group", ["class", "others"])
def test_one_persons_page_takes_the_same_work_at_ten_times_the_sessions(view, group):
    async def calls_for_a_page(world, sessions):
        for number in range(sessions):
            world.session(
                f"s{number}", sharedWith=[*CLASS, {"group": "tutors"}, {"user": f"friend-{number}"}]
            )
        await world.read_once(principal("s1", "class"), view=view)  # The first use builds the models.
        world.updates.sources.views.forget_all()
        await world.settle()
        calls = []
        sys.setprofile(lambda _frame, event, _: calls.append(event))
        try:
            shown = await world.read_once(
                principal("s0", group, group.replace("class", "tutors")), view=view, limit=20
            )
        finally:
            sys.setprofile(None)
        assert shown["summary"]["total"] == (sessions if group == "class" else 1) - (view == "home")
        return len(calls)

    assert run(calls_for_a_page, 600) <= 1.02 * run(calls_for_a_page, 60)


def test_a_change_in_a_large_group_builds_one_view_and_no_list(monkeypatch):
    work = Counter()

    def count(owner, name):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *arguments: work.update([name]) or real(*arguments))

    count(shared_views, "session_view")
    count(PersonList, "page")

    async def story(world):
        for number in range(100, 200):
            world.session(f"s{number}", sharedWith=CLASS)
        pages = [world.open(principal(f"pupil-{number}", "class"), limit=5) for number in range(80)]

        async def messages_after(change):
            await world.settle()
            work.clear()
            for page in pages:
                page.messages.clear()
            change()
            await world.settle()
            assert all(page.messages == pages[0].messages for page in pages)
            return pages[0].messages

        [message] = await messages_after(lambda: world.session("s101", "Suspended", sharedWith=CLASS))
        assert [view["status"] for view in message.pop("sessions")] == ["Suspended"]
        assert (message, work) == ({}, {"session_view": 1})

        assert await messages_after(lambda: world.session("s150", "Suspended", sharedWith=CLASS)) == []
        burst = await messages_after(lambda: [world.session(f"t{n}", sharedWith=CLASS) for n in range(50)])
        assert (burst, work) == ([{"summary": {"total": 150}}], {})

    run(story)


def test_one_persons_change_does_not_wait_behind_a_change_for_everyone():
    async def story(world):
        world.session("s199")
        pages = [world.open(principal(f"s{number}")) for number in range(200)]
        await world.settle()
        world.put(world.lister.announcements, "vdi-announcement", data={"message": "Down at 9."})
        while not any(page.fields["announcement"] for page in pages):  # noqa: ASYNC110
            await asyncio.sleep(0)
        world.session("s199", "Suspended")
        while pages[199].shown()["sessions"][0]["phase"] != "Suspended":  # noqa: ASYNC110
            await asyncio.sleep(0)
        assert sum(bool(page.fields["announcement"]) for page in pages) < 10
        await world.settle()
        assert all(page.fields["announcement"] for page in pages)

    run(story)


def test_a_slow_reader_gets_nothing_until_it_reads_and_then_only_the_newest():
    async def story(world):
        page = world.open(principal("ann"))
        await world.settle()
        page.unread_bytes, page.messages = 2**20, []
        for hour in range(10, 20):
            world.session("ann", keepAwakeUntil=f"2099-01-01T{hour}:00:00Z")
            world.updates.dispatcher.retry_slow_readers()
            await world.settle()
        assert page.messages == []
        page.unread_bytes = 0
        world.updates.dispatcher.retry_slow_readers()
        await world.settle()
        [message] = page.messages
        assert [view["keepAwakeUntil"] for view in message["sessions"]] == ["2099-01-01T19:00:00Z"]

    run(story)


def test_time_alone_ends_a_share_and_a_keep_awake_on_open_pages():
    async def story(world):
        owner, guest = world.open(principal("ann")), world.open(principal("bob"))
        world.session("ann")
        await world.settle()
        soon = f"{datetime.now(UTC) + timedelta(seconds=0.3):%Y-%m-%dT%H:%M:%S.%fZ}"
        world.session("ann", keepAwakeUntil=soon, sharedWith=[{"user": "bob", "expiresAt": soon}])
        await world.settle()
        while guest.shown()["sessions"] or owner.shown()["sessions"][0]["keepAwakeUntil"]:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        assert owner.shown()["sessions"][0]["activeShares"] == 0
        assert guest.shown()["summary"] == {"total": 0}

    run(story)


def test_reviews_are_shared_and_an_authorizer_that_fails_has_not_said_no():
    async def story(world):
        world.session("ann")
        await asyncio.gather(*(world.services.discovery.oversight(principal("bob")) for _ in range(20)))
        assert world.reviews.asked == [
            ("bob", verb, namespace) for namespace in ("", "desktops") for verb in ("manage", "observe")
        ]

        world.reviews.status = {"evaluationError": "the webhook is down"}
        with pytest.raises(KubeError, match="the webhook is down"):
            await world.services.discovery.oversight(principal("cy"))
        home, overview = [await world.read_once(principal("ann"), view=view) for view in ("home", "overview")]
        assert [view["name"] for view in home["sessions"]] == ["ann"]
        assert (home["permissions"], home["templates"], overview["page"]) == (None, None, None)
        assert "does not answer" in overview["problem"]

    run(story)
