from vdi_operator.gateway.api.endpoint import Endpoint

ENDPOINTS: tuple[Endpoint, ...] = ()
