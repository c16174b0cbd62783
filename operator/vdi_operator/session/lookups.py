"""Reads what no watch brings, for the length of one reconcile."""

from vdi_operator.api.names import STORE_LABEL
from vdi_operator.api.resources import NODES
from vdi_operator.kube.client import Client, path_of
from vdi_operator.kube.errors import ApiError, KubeError
from vdi_operator.kube.events import latest_warning
from vdi_operator.session.steps import FindStore, ReadWarning


class Lookups:
    def __init__(self, client: Client) -> None:
        self._client = client
        self.warnings: dict[str, str | None] = {}
        self.stores: dict[str, bool] = {}

    async def read(self, step: ReadWarning | FindStore) -> None:
        if isinstance(step, FindStore):
            self.stores[step.store] = await self._some_node_has(step.store)
            return
        try:
            self.warnings[step.meta.uid] = await latest_warning(self._client, step.meta)
        except KubeError:
            self.warnings[step.meta.uid] = None

    async def _some_node_has(self, store: str) -> bool:
        query = {"labelSelector": f"{STORE_LABEL}={store}", "limit": "1"}
        try:
            found = await self._client.call("GET", path_of(NODES), query=query)
        except ApiError as error:
            if error.code != 403:
                raise
            return True  # A missing right is no reason to give up someone's unsaved work.
        return bool(found["items"] or found["metadata"].get("continue"))
