"""A template is offered and startable only in its `namespaces`."""

import pytest

from vdi_testkit.kube import ApiError, condition
from vdi_testkit.vdi.pools import Pool
from vdi_testkit.waiting import eventually

pytestmark = pytest.mark.api_only


@pytest.mark.parametrize("offered_in", [["physics"], []])
def test_a_session_elsewhere_says_why_and_gets_nothing_until_it_is_offered(desktops, namespace, offered_in):
    template = desktops.template(namespaces=offered_in)
    session = desktops.create(template=template)

    status = session.reaches("Failed", "TemplateNotOffered")

    assert f'Template "{template.name}" is not offered in namespace "{namespace}"' in status["message"]
    assert session.children() == []
    template.edit(namespaces=[*offered_in, namespace])
    session.reaches("Running", "DesktopReady")


def test_a_running_desktop_outlasts_the_edit_and_cannot_start_again(desktops, namespace):
    template = desktops.template(namespaces=[namespace])
    session = desktops.running(template=template)
    pod = session.pod()

    template.edit(namespaces=["physics"])

    assert condition(session.reaches("Running", "TemplateNotOffered"), "RestartRequired") is None
    session.keeps(pod)
    session.restart()
    session.reaches("Failed", "TemplateNotOffered")
    assert session.children("Pod") == []


def test_a_start_that_hangs_elsewhere_ends_once_the_template_names_its_namespaces(desktops):
    gated = {"spec": {"schedulingGates": [{"name": "example.com/never"}]}}
    template = desktops.template(podTemplate=gated)
    session = desktops.create(template=template)
    eventually(session.pod)

    template.edit(namespaces=["physics"])

    session.reaches("Failed", "TemplateNotOffered")
    assert session.children("Pod") == []


def test_a_pool_elsewhere_says_why_and_gives_up_what_it_had(desktops, kube, namespace):
    template = desktops.default_template
    pool = Pool.create(kube, template, replicas=1, prePull=True)
    eventually(lambda: pool.pods() and kube.list("DaemonSet"))

    template.edit(namespaces=["physics"])

    pool.reaches("TemplateNotOffered")
    eventually(lambda: pool.pods() + kube.list("DaemonSet"), lambda left: not left)
    template.edit(namespaces=[namespace])
    eventually(lambda: pool.pods() and kube.list("DaemonSet"))


@pytest.mark.parametrize("name", ["Physics", "physics, maths", "physics-*", ""])
def test_a_name_that_no_namespace_can_have_is_refused(desktops, name):
    with pytest.raises(ApiError, match=r"spec\.namespaces\[0\]"):
        desktops.template(namespaces=[name])
