"""Which user names `purge` and `doctor` call near matches."""

import pytest

from vdi_operator.policy.user_names import UserNames

ADA = "ada.adams@uni.example"


@pytest.mark.parametrize(
    "other",
    [
        "Ada.Adams@Uni.Example",
        f" {ADA}\u00a0",
        f"\ufeff{ADA}\u200b",
        f"'{ADA}'",
        f"oidc:{ADA}",
        f"mailto:{ADA}",
        "https://login.example/realm#ADA.adams@uni.example",
        "UNI\\ada.adams",
        "ada.adams",
        "ada.a'dams@uni.example",
        "ada_adams@uni.example",
        "\uff41da.adams@uni.example",
    ],
)
def test_another_spelling_of_a_name_is_near_it_both_ways(other):
    names = UserNames([ADA, other, "bob@uni.example"])

    assert (names.near(ADA), names.near(other)) == ([other], [ADA])


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (ADA, "ada.adams@other.example"),
        (ADA, "ada.adams2@uni.example"),
        ("system:serviceaccount:a:ada", "system:serviceaccount:b:ada"),
        ("system:serviceaccount:a:ada", "ada"),
        ("a:", "b:"),
        ("system:serviceaccount:a:bc", "system:serviceaccount:ab:c"),
    ],
)
def test_another_persons_name_is_not_near(one, other):
    assert UserNames([one, other]).near(one) == []
