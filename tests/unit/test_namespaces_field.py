"""A template's `namespaces` decides where a desktop starts, and has no part in what is built."""

from samples import session, template

from vdi_operator.workload.pod import build_pod, warm_digest


def test_naming_namespaces_changes_no_pod_and_so_outdates_no_desktop():
    everywhere, here = template().spec, template(namespaces=["desktops"]).spec

    assert build_pod(session(), here) == build_pod(session(), everywhere)
    assert warm_digest(session().spec, here) == warm_digest(session().spec, everywhere)
