"""Plans the headless Service that gives a desktop a stable name."""

from vdi_operator.api.resources import SERVICES
from vdi_operator.kube.writes import Create, Delete, Patch
from vdi_operator.session.children.ownership import name_is_unavailable, repair_metadata
from vdi_operator.session.inputs import PlanInputs
from vdi_operator.session.steps import NOTHING_TO_DO, PartialPlan, attempt
from vdi_operator.workload.child import child_labels
from vdi_operator.workload.service import APP_PROTOCOL, build_service, service_fingerprint


def plan_service(inputs: PlanInputs) -> PartialPlan:
    snapshot, service = inputs.snapshot, inputs.snapshot.service
    if not (inputs.needs_children and inputs.ports):
        return NOTHING_TO_DO
    wanted = build_service(inputs.session, inputs.ports)
    if service is None:
        return attempt(snapshot, Create(SERVICES, wanted))
    if unavailable := name_is_unavailable(snapshot, SERVICES, service.meta):
        return unavailable
    if service.fingerprint != service_fingerprint(wanted):
        # The Service is replaced, because some edits cannot be undone by a patch. It has no address to lose.
        return attempt(snapshot, Delete(SERVICES, service.meta))
    if not service.declares_protocol:
        fields = {f"/spec/ports/{index}/appProtocol": APP_PROTOCOL for index in range(len(inputs.ports))}
        return attempt(snapshot, Patch(SERVICES, service.meta, fields))
    return repair_metadata(snapshot, SERVICES, service.meta, child_labels(inputs.session)) or NOTHING_TO_DO
