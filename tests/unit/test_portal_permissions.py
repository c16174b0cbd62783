"""Which access reviews an open portal costs, and for how long their answers count."""

import asyncio

import pytest
from portal_world import principal, run

from vdi_operator.api.meta import Key
from vdi_operator.gateway.settings import NamespaceDiscovery
from vdi_operator.kube.errors import KubeError

REVIEWS = NamespaceDiscovery.REVIEWS


def namespaces(count):
    return ("desktops", *(f"team-{number}" for number in range(count)))


def fill(world):
    for namespace in world.services.settings.session_namespaces:
        world.session("zed", meta={"namespace": namespace, "uid": namespace})


def test_on_a_cluster_with_a_webhook_other_peoples_namespaces_cost_no_review():
    async def reviews(world):
        fill(world)
        world.bind("pupil", "create", "desktops")
        world.bind("teacher", "observe", "desktops")
        world.reviews.allowed |= {("pupil", "use", "desktops"), ("root", "manage", "")}
        world.watch_rbac(has_webhook=True)
        pupil = await world.read_once(principal("pupil"))
        teacher, root = [
            await world.read_once(principal(user), view="overview") for user in ("teacher", "root")
        ]
        assert [template["namespaces"] for template in pupil["templates"]] == [["desktops"]]
        assert (teacher["summary"]["total"], root["summary"]["total"]) == (1, len(world.lister.sessions))
        return world.reviews.asked

    assert run(reviews, session_namespaces=namespaces(30)) == run(reviews, session_namespaces=namespaces(2))


def test_with_reviews_a_webhooks_right_in_one_namespace_is_found_after_everyones_templates():
    async def story(world):
        fill(world)
        world.watch_rbac(has_webhook=True)
        users = [f"user-{number}" for number in range(12)]
        world.reviews.allowed |= {(user, verb, "") for user in users for verb in ("create", "use")}
        world.reviews.allowed |= {("user-0", "observe", "team-7"), ("root", "manage", "")}
        pages = [world.open(principal(user)) for user in users]
        while not all(page.fields.get("templates") for page in pages):  # noqa: ASYNC110
            await asyncio.sleep(0)
        assert pages[-1].fields["permissions"] is None
        await world.settle()
        assert [page.fields["permissions"]["oversees"] for page in pages] == [True] + [False] * 11

        world.reviews.asked.clear()
        await world.services.discovery.oversight(principal("root"))
        assert world.reviews.asked == [("root", "manage", "")]

    run(story, session_namespaces=namespaces(30), namespace_discovery=REVIEWS)


@pytest.mark.parametrize(
    ("discovery", "where"), [(NamespaceDiscovery.ROLE_BINDINGS, ""), (REVIEWS, ""), (REVIEWS, "physics")]
)
def test_an_open_overview_shows_the_first_session_of_a_namespace(discovery, where):
    async def story(world):
        world.watch_rbac(has_webhook=True)
        world.reviews.allowed.add(("teacher", "observe", where))
        page = world.open(principal("teacher"), view="overview")
        await world.settle()
        world.session("ann", meta={"namespace": "physics"})
        await world.settle()
        assert (page.fields["summary"]["total"], page.fields["permissions"]["oversees"]) == (1, True)

    run(story, namespace_discovery=discovery)


def test_a_binding_outdates_only_its_subjects_reviews_and_an_outage_does_not_bring_them_back():
    async def story(world):
        def permissions(user):
            return world.services.authorizer.admin_permissions(principal(user).person, Key("desktops", ""))

        for user in ("ann", "bob"):
            world.bind(user, "manage", "desktops")
        world.watch_rbac()
        assert [await permissions(user) for user in ("ann", "bob")] == [(True, True)] * 2

        world.delete(world.role_bindings, "ann", "desktops")
        world.reviews.allowed, world.reviews.asked = set(), []
        world.reviews.status = {"evaluationError": "the webhook is down"}
        assert (await permissions("bob"), world.reviews.asked) == ((True, True), [])
        with pytest.raises(KubeError):
            await permissions("ann")

    run(story)


def test_a_cached_role_or_binding_keeps_no_bulk_and_a_change_of_resource_names_is_still_noticed():
    async def story(world):
        bulk = {f"key-{number}": "value" for number in range(500)}
        owners = [{"uid": name, "kind": "Pod"} for name in bulk]
        world.bind("ann", "use", "desktops", {"labels": bulk, "annotations": bulk, "ownerReferences": owners})
        assert len(repr([*world.role_bindings, *world.roles])) < 2000

        world.watch_rbac()
        world.services.bindings.on_change((reported := []).append)
        rules = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["use"], "resourceNames": list(bulk)}] * 20
        world.put(world.roles, "ann", {"uid": "desktops-ann"}, rules=rules)
        assert (reported, len(repr(list(world.roles))) < 2000) == ([{"user ann"}], True)

    run(story)
