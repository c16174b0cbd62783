"""The gateway's restic stays within its memory, and every fault of a restore has plain words."""

import asyncio

import pytest

from vdi_operator.gateway.api.backup_wording import FAULTS, explain_fault
from vdi_operator.restic.errors import BackupError, Fault
from vdi_operator.restic.listing import open_small_restic
from vdi_operator.restic.repository import Repository
from vdi_testkit.s3 import put_restic_on_path


def test_every_fault_has_plain_words_and_so_has_one_of_a_later_release():
    assert set(FAULTS) == set(Fault)
    assert explain_fault("HomeFull") == FAULTS[Fault.HOME_FULL]
    assert explain_fault("SomethingNew").startswith("It failed.")


def test_a_restic_that_needs_more_than_its_memory_fails_alone(tmp_path):
    put_restic_on_path()
    repository = Repository({"RESTIC_REPOSITORY": str(tmp_path), "RESTIC_PASSWORD": "password"}, {})

    def version(mebibytes):
        with open_small_restic(repository, mebibytes) as restic:
            return asyncio.run(restic.run("version"))[0]["version"]

    assert version(150)
    with pytest.raises(BackupError, match="restic failed"):
        version(10)
