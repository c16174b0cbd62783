"""The gateway's own evaluation of a label selector agrees with the API server's."""

import pytest

from vdi_operator.kube.label_selector import InvalidSelector, LabelSelector
from vdi_testkit.kube import ApiError

pytestmark = [pytest.mark.api_only, pytest.mark.slow]

YEARS = ["0", "1", "2", "02", "10", "", "two", "1.5", "1_0", "1e1", "0x2", str(2**63 - 1), str(2**63)]


def test_integers_are_compared_and_refused_as_the_api_server_does(kube):
    labels = {f"c{number}": {"year": year} for number, year in enumerate(YEARS)} | {"none": {}}
    for name, own in labels.items():
        kube.create("ConfigMap", name, metadata={"labels": own | {"sample": ""}})

    for text in ("year>1", "year<3", "year > 01 , year<10", "year>0,year!=2", f"year<{2**63 - 1}"):
        listed = {one["metadata"]["name"] for one in kube.list("ConfigMap", labels=f"sample,{text}")}
        assert listed == {name for name, own in labels.items() if LabelSelector.parse(text).matches(own)}

    for text in ("year>", "year>a", "year>1.5", "year>-1", "year>+1", "year>=1", "!year>1", f"year<{2**63}"):
        with pytest.raises(ApiError, match=r"^400"):
            kube.list("ConfigMap", labels=text)
        with pytest.raises(InvalidSelector):
            LabelSelector.parse(text)
