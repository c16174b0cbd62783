"""The digest of the Pod that a session would get now. Each plan compares it with the running Pod's.

Building a Pod is the costliest part of a plan, and grows with the template. So the digests are remembered.
"""

from vdi_operator.api.names import BUILD_ANNOTATION, digest
from vdi_operator.api.session import Session
from vdi_operator.api.template import TemplateSpec
from vdi_operator.policy.per_template import once_per_template
from vdi_operator.workload.pod import build_pod, warm_digest

_MOST_REMEMBERED = 2_000


@once_per_template
def _remembered(_: TemplateSpec) -> dict[str, str]:
    return {}


def wanted_digest(session: Session, template: TemplateSpec, *, started_warm: bool) -> str:
    remembered = _remembered(template)
    inputs = digest(f"{session.meta.name} {started_warm} {session.spec.model_dump_json()}")
    if inputs not in remembered:
        if len(remembered) >= _MOST_REMEMBERED:
            remembered.clear()  # Most of them belong to sessions that are gone or at rest.
        remembered[inputs] = (
            warm_digest(session.spec, template)
            if started_warm
            else build_pod(session, template)["metadata"]["annotations"][BUILD_ANNOTATION]
        )
    return remembered[inputs]
