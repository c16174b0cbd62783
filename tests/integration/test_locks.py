"""What a VDIUserLock does to a person's sessions, and to what they can do with kubectl."""

from vdi_testkit.vdi.locks import locked


def test_a_lock_stops_a_desktop_whatever_the_letter_case_and_unlocking_starts_it(desktops, kube):
    session = desktops.running("lena")

    with locked(kube, "Lena@Example.com"):
        session.reaches("Suspended", "Locked")
        assert session.children("Pod") == []

    session.reaches("Running")
