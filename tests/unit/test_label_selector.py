"""The gateway reads a label selector as the API server does."""

import pytest

from vdi_operator.kube.label_selector import InvalidSelector, LabelSelector

LABELS = {"vdi-operator.dev/roster": "cs101", "year": "2", "audited": "", "room": "1_0", "id": str(2**63)}


@pytest.mark.parametrize(
    ("text", "matches"),
    [
        (" ", True),
        ("vdi-operator.dev/roster=cs101", True),
        ("vdi-operator.dev/roster=CS101", False),
        ("roster=cs101", False),
        (" year == 2 , audited ", True),
        ("year=2,tutor", False),
        ("year!=2", False),
        ("tutor!=ada", True),
        ("audited=", True),
        ("year=", False),
        ("tutor=", False),
        ("year in (1, 2),!tutor", True),
        ("year in(1,3)", False),
        ("year notin (1,2)", False),
        ("tutor notin (ada)", True),
        ("!audited", False),
        ("year>1, year < 10", True),
        ("year>01", True),
        ("year>2", False),
        ("year<2", False),
        ("tutor<1", False),
        ("audited<1", False),
        ("room>1", False),
        ("id>1", False),
    ],
)
def test_a_selector_matches_what_kubectl_would(text, matches):
    assert LabelSelector.parse(text).matches(LABELS) is matches


@pytest.mark.parametrize(
    "fault",
    [
        *("", "=2", "year=2 3", "year in 2", "year in (1", "yearin(2)", "!year=2", "a/b/c", "é=1", "x" * 64),
        *("year>", "year>a", "year>1.5", "year>-1", "year>=1", "!year>1", f"year<{2**63}"),
    ],
)
def test_an_invalid_selector_is_refused_with_the_part_that_is_wrong(fault):
    with pytest.raises(InvalidSelector) as refusal:
        LabelSelector.parse(f"audited,{fault}")

    assert refusal.value.requirement == fault
