import re

from hypothesis import assume, given
from hypothesis import strategies as st

from vdi_operator.api.names import child_name, host_name

labels = st.text("a1-", max_size=18).map(lambda middle: f"1{middle}z") | st.sampled_from("a1")
session_names = st.lists(labels, min_size=1, max_size=3).map(".".join)
long_names = st.text("a-", min_size=40, max_size=61).map(lambda middle: f"1{middle}z")
users = st.text(min_size=1, max_size=254)


@given(session_names | long_names, users)
def test_every_session_gives_a_valid_service_name_and_host_name(session, user):
    assert re.fullmatch("[a-z]([-a-z0-9]{0,61}[a-z0-9])?", child_name(session, user))
    assert re.fullmatch("[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", host_name(session))


@given(st.tuples(session_names, users), st.tuples(session_names, users))
def test_different_pairs_give_different_names(one, other):
    assume(one != other)
    assert child_name(*one) != child_name(*other)


def test_pairs_that_read_alike_when_joined_stay_apart():
    assert len({child_name("a-b", "c"), child_name("a", "b-c"), child_name("a.b", "c")}) == 3


def test_the_name_of_a_home_never_changes():
    # Homes in users' clusters are found by it.
    assert child_name("alice", "alice@example.com") == "vdi-alice-429f0415beca"
