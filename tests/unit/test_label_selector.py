"""The gateway reads a label selector as the API server does."""

import pytest

from vdi_operator.kube.label_selector import InvalidSelector, LabelSelector

LABELS = {"vdi-operator.dev/roster": "cs101", "year": "2", "audited": ""}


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
    ],
)
def test_a_selector_matches_what_kubectl_would(text, matches):
    assert LabelSelector.parse(text).matches(LABELS) is matches


@pytest.mark.parametrize(
    "fault",
    ["", "=2", "year=2 3", "year in 2", "year in (1", "yearin(2)", "!year=2", "a/b/c", "é=1", "x" * 64],
)
def test_an_invalid_selector_is_refused_with_the_part_that_is_wrong(fault):
    with pytest.raises(InvalidSelector) as refusal:
        LabelSelector.parse(f"audited,{fault}")

    assert refusal.value.requirement == fault
