import contextlib

import pytest

from vdi_testkit.kube import name_of

FINALIZER = "example.com/held-by-a-test"


@pytest.fixture
def held(kube):
    """`with held(obj):` keeps a deleted object from going away, as another controller's finalizer would."""

    def patch(obj, metadata):
        # A strategic patch leaves the other finalizers alone.
        strategic = {"Content-Type": "application/strategic-merge-patch+json"}
        kube.request("PATCH", kube.path(obj["kind"], name_of(obj)), {"metadata": metadata}, strategic)

    @contextlib.contextmanager
    def hold(obj):
        patch(obj, {"finalizers": [FINALIZER]})
        try:
            yield
        finally:
            patch(obj, {"$deleteFromPrimitiveList/finalizers": [FINALIZER]})

    return hold
