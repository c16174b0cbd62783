"""The shipped XFCE image hibernates and is restored with its windows open, through kubectl and a real kubelet."""

from vdi_testkit.kube import uid
from vdi_testkit.vdi.hibernation import FOLDER, GUEST_TIMEOUT, STORE, store_of
from vdi_testkit.waiting import eventually


def node_of(person):
    return person.session.pod()["spec"]["nodeName"]


def begin_work(person, colour):
    assert person.reaches("Running", "DesktopReady")["lastStart"]["reason"] == "NoCheckpoint"
    person.open_terminal()
    person.remember(colour)


def test_two_desktops_hibernate_at_once_twice_on_their_nodes_and_leave_nothing(
    start, guests, kube, checkpoints
):
    people = {"ff8000": start("alice", "full", agent={"enabled": True}), "0080ff": start("bob", "full")}
    for colour, person in people.items():
        begin_work(person, colour)
    nodes = [node_of(person) for person in people.values()]
    pods = [uid(person.session.pod()) for person in people.values()]

    for _ in range(2):
        for person in people.values():
            person.ask_for("Hibernated")
        for person in people.values():
            assert person.hibernate()["checkpoint"]["size"] > 2**25
        assert sum(len(checkpoints(guest)) for guest in guests) == 2
        for guest in guests:
            assert guest.run(f"stat --format=%U:%a {STORE} {STORE}/*_* 2>/dev/null | sort -u") == "root:700"
            assert guest.run("pgrep -c Xtigervnc || true") == "0"

        for person in people.values():
            person.ask_for("Running")
        for colour, person in people.items():
            assert person.resume()["reason"] == "Restored"
            person.recalls(colour)
            pods.append(uid(person.session.pod()))
        assert [node_of(person) for person in people.values()] == nodes
        assert [checkpoints(guest) for guest in guests] == [[], []]

    people["ff8000"].hibernate()
    kube.delete_all("VDISession")
    for guest in guests:
        eventually(
            lambda guest=guest: (
                checkpoints(guest)
                + guest.run(
                    f"cd {FOLDER}; find held restored pods -mindepth 1; pgrep Xtigervnc || true"
                ).split()
            ),
            lambda left: not left,
            what=f"nothing to be left on {guest.name}",
            timeout=GUEST_TIMEOUT,
        )
    assert len(set(pods)) == 6


def test_a_desktop_moves_to_another_node_and_back_through_a_shared_store(
    start, guests, kube, kubectl, changed, checkpoints
):
    mount, unmount = f"mount --bind {guests[0].shared_folder} {STORE}", f"umount --lazy {STORE}"
    with changed(guests[0], mount, unmount), changed(guests[1], mount, unmount):
        assert store_of(kube, guests[0]) == store_of(kube, guests[1])
        person = start(image="full")
        begin_work(person, "ff8000")

        for _ in range(2):
            left = node_of(person)
            person.hibernate()
            kubectl("cordon", left)
            try:
                assert person.resume()["reason"] == "Restored"
            finally:
                kubectl("uncordon", left)
            assert node_of(person) != left
            person.recalls("ff8000")

        person.hibernate()
        assert len(checkpoints(guests[0])) == 1
        person.session.delete()
        eventually(lambda: not checkpoints(guests[0]), what="the checkpoint to go", timeout=GUEST_TIMEOUT)
    assert store_of(kube, guests[0]) != store_of(kube, guests[1])
