"""Which viewers get a video encoder, by their number and by the container's memory."""

import pytest

from vdi_agent.display.budget import Budget

SMALL, LARGE = 1280 * 720, 4401 * 1401
MIB = 2**20


@pytest.fixture(params=["v1", "v2"])
def leave_free(request, tmp_path):
    """Fills a cgroup of 1 GiB, and makes the given MiB of that a cache which the kernel can drop."""
    is_v1 = request.param == "v1"
    folder = tmp_path / "sys/fs/cgroup" / ("memory" if is_v1 else "")
    folder.mkdir(parents=True)
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text("4:memory:/kubepods/pod\n0::/\n" if is_v1 else "0::/\n")
    for name in ("limit_in_bytes", "usage_in_bytes") if is_v1 else ("max", "current"):
        (folder / f"memory.{name}").write_text(f"{1024 * MIB}\n")
    cache = "total_inactive_file" if is_v1 else "inactive_file"
    return lambda mib: (folder / "memory.stat").write_text(f"shmem 4096\n{cache} {mib * MIB}\n")


def test_an_encoder_starts_only_with_room_for_its_area_beside_those_that_are_starting(leave_free, tmp_path):
    budget = Budget(tmp_path)
    leave_free(200)
    assert not budget.claim(LARGE, has_input=True)
    first = budget.claim(SMALL, has_input=True)
    assert first
    assert not budget.claim(SMALL, has_input=True)
    budget.release(first)
    assert budget.claim(SMALL, has_input=True)


@pytest.mark.parametrize(
    ("free", "area", "goes_on"), [(100, SMALL, True), (100, LARGE, False), (30, SMALL, False)]
)
def test_an_encoder_goes_on_only_while_there_is_room(leave_free, tmp_path, free, area, goes_on):
    budget = Budget(tmp_path)
    leave_free(200)
    claim = budget.claim(SMALL, has_input=True)
    claim.pixels_in_use = SMALL
    leave_free(free)
    assert budget.renew(claim, area) == goes_on


def test_guests_who_watch_leave_one_of_three_encoders_for_someone_who_works(tmp_path):
    budget = Budget(tmp_path)
    granted = [bool(budget.claim(SMALL, has_input=works)) for works in (False, False, False, True, True)]
    assert granted == [True, True, False, True, False]
