"""What the gateway records of sign-outs and locks, and what that costs when there are many."""

import asyncio
import time
from datetime import UTC, datetime

from vdi_operator.gateway.auth.locks import Locks
from vdi_operator.gateway.auth.sign_outs import SignOuts
from vdi_operator.gateway.lister import Lister
from vdi_operator.gateway.records import Records
from vdi_operator.kube.errors import ApiError

YEAR = 365 * 86400


class Leases:
    """The API server's part in creating a Lease."""

    def __init__(self):
        self.requests, self.names = 0, set()

    async def create(self, resource, body):
        self.requests += 1
        await asyncio.sleep(0)
        name = body["metadata"]["name"]
        if body["spec"]["leaseDurationSeconds"] >= 2**31:
            raise ApiError(400, "BadRequest", "cannot unmarshal number into int32")
        if name in self.names:
            raise ApiError(409, "AlreadyExists", name)
        self.names.add(name)
        created = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
        stored = {"uid": name, "resourceVersion": str(self.requests), "creationTimestamp": created}
        return body | {"metadata": body["metadata"] | stored}


def test_simultaneous_sign_outs_cost_one_write_each():
    api = Leases()
    sign_outs = SignOuts(Records(api, "vdi-system"), 3600)

    async def everyone():
        return await asyncio.gather(*(sign_outs.end(f"id-{n}", time.time()) for n in range(200)))

    assert all(asyncio.run(everyone()))
    assert (api.requests, len(api.names)) == (200, 200)


def test_a_token_that_lasts_longer_than_a_lease_can_is_signed_out_too():
    sign_outs = SignOuts(Records(Leases(), "vdi-system"), 3600)

    assert asyncio.run(sign_outs.end("id", time.time() + 100 * YEAR))


def test_a_lock_of_any_age_ends_earlier_tokens_and_only_its_users():
    api = Leases()
    records = Records(api, "vdi-system")
    lister = Lister(api, records, "vdi-system", 60)
    locks, issued = Locks(lister, records), time.time() - 10 * YEAR
    metadata = {"name": "a", "uid": "a", "resourceVersion": "1", "creationTimestamp": "2020-01-01T00:00:00Z"}

    lister.locks.put({"metadata": metadata, "spec": {"user": "Lena"}})
    assert locks.has_ended("LENA", issued)
    asyncio.run(locks.flush())

    assert api.names == {"vdi-gateway-lock-a"}
    assert locks.has_ended("lena", issued)
    assert not locks.has_ended("lena", time.time() + 1)
    assert not locks.has_ended("otto", issued)
