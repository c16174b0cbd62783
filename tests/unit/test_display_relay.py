"""When the agent sends video, how it paces it, and what it leaves on the screen."""

from random import Random
from statistics import median

import pytest
import rfb_streams as rfb
from display_simulation import BEST_FRAME_BYTES, FLOOR_FRAME_BYTES, Simulation

from vdi_agent.display import changes, client_messages
from vdi_agent.display.geometry import Rect, tiles
from vdi_agent.display.rate_control import RateControl
from vdi_agent.display.relay import Relay

SCREEN, WINDOW, ELSEWHERE = Rect(0, 0, 1280, 800), Rect(160, 160, 640, 480), Rect(960, 640, 1120, 800)
SLOW_LINK = {"mbit": 5, "round_trip": 0.05}


def steady(simulation, seconds=3, warm_up=3):
    """Plays a video, and returns its frames a second, the greatest age of a frame, and the usual length."""
    simulation.run(warm_up, SCREEN)
    simulation.frames.clear()
    simulation.run(seconds, SCREEN)
    _, ages, lengths, _ = zip(*simulation.frames, strict=True)
    return len(ages) / seconds, max(ages), median(lengths)


def test_typing_passes_unchanged_even_when_it_moves_a_paragraph():
    simulation = Simulation()
    for _ in range(30):
        simulation.type(echo=WINDOW)
        simulation.run(0.08)
    assert not simulation.encoder_runs
    assert simulation.client_bytes == simulation.server_bytes


def test_a_client_that_does_not_offer_h264_gets_only_the_servers_bytes():
    simulation = Simulation(encodings=[e for e in rfb.NOVNC_ENCODINGS if e != rfb.H264])
    simulation.run(1, WINDOW)
    assert not simulation.encoder_runs
    assert simulation.client_bytes == simulation.server_bytes


@pytest.mark.parametrize("handshake", [{"result": 1}, {"security": 1}])
def test_no_video_goes_to_a_client_that_has_not_passed_vnc_authentication(handshake):
    simulation = Simulation(**handshake)
    simulation.run(1, WINDOW)
    assert not simulation.encoder_runs
    assert not simulation.frames


def test_without_an_encoder_every_byte_passes_at_once():
    relay = Relay(None)
    relay.from_client(
        sent := rfb.CLIENT_HANDSHAKE + client_messages.set_encodings(rfb.NOVNC_ENCODINGS)[:-1], 0
    )
    relay.from_server(b"RFB", 0)
    assert (relay.to_server, relay.to_client) == (sent, b"RFB")


@pytest.mark.parametrize("link", [{}, SLOW_LINK])
def test_the_picture_is_exact_within_a_second_of_rest_and_the_encoder_then_ends(link):
    simulation = Simulation(**link)
    simulation.run(3, SCREEN)
    assert simulation.frames
    simulation.run(1)
    assert not simulation.quality()
    simulation.run(10)
    assert not simulation.encoder_runs


def test_motion_that_ends_before_the_encoder_has_started_is_made_exact_too():
    simulation = Simulation()
    simulation.run(0.15, SCREEN)
    simulation.run(1)
    assert (simulation.frames, simulation.quality()) == ([], set())


def test_an_encoder_that_is_slow_to_start_on_a_busy_desktop_is_waited_for():
    simulation = Simulation()
    simulation.start_seconds = 12
    simulation.run(13, WINDOW)
    assert simulation.frames


def test_a_video_in_a_window_leaves_the_rest_of_the_screen_to_the_server():
    simulation = Simulation()
    simulation.run(1, WINDOW)
    simulation.type(echo=ELSEWHERE)
    simulation.run(0.1, WINDOW)
    assert {area for *_, area in simulation.frames} == {WINDOW}
    assert simulation.shown[6, 4] == (simulation.content[6, 4], "jpeg")


def test_the_video_follows_motion_that_grows_and_shrinks():
    simulation = Simulation()
    for moving in (WINDOW, SCREEN, WINDOW):
        simulation.run(1, moving)
        assert simulation.frames[-1][3] == moving
    assert simulation.shown[6, 4] == (simulation.content[6, 4], "exact")


def test_a_fast_viewer_gets_every_frame_at_the_best_quality():
    rate, age, length = steady(Simulation(round_trip=0.1))
    assert (rate, age, length) == (
        pytest.approx(30, abs=1),
        pytest.approx(0.07, abs=0.02),
        pytest.approx(BEST_FRAME_BYTES, 0.01),
    )


def test_a_slow_link_gets_smaller_frames_and_stays_close_behind():
    rate, age, length = steady(Simulation(**SLOW_LINK))
    assert rate >= 28
    assert age < 0.15
    assert rate * length * 8e-6 > 4


def test_a_very_slow_link_gets_fewer_frames_once_quality_is_at_its_floor():
    rate, age, length = steady(Simulation(mbit=1, round_trip=0.05), warm_up=8)
    assert (rate, length) == (pytest.approx(14, abs=2), pytest.approx(FLOOR_FRAME_BYTES, 0.01))
    assert age < 0.25


def test_a_video_gets_a_ceiling_until_its_link_proves_fast_and_for_good_once_its_frames_keep_overrunning():
    rate = RateControl(SCREEN, 20_000)
    assert rate.needs_ceiling
    for length in (20_000, 500_000, 20_000, 300_000, 300_000):
        rate.frame_encoded(length, 200_000)
    assert not rate.needs_ceiling
    rate.frame_encoded(20_000, 10_000)
    rate.frame_encoded(20_000, 200_000)
    assert rate.needs_ceiling


def test_a_slow_client_gets_fewer_frames_of_the_same_quality():
    rate, age, length = steady(Simulation(draw_seconds=0.1))
    assert (rate, length) == (pytest.approx(10, abs=1), pytest.approx(BEST_FRAME_BYTES, 0.01))
    assert age < 0.25


def test_a_link_that_slows_down_and_recovers_is_followed():
    simulation = Simulation(round_trip=0.05)
    steady(simulation, seconds=1)
    simulation.mbit = 5
    assert steady(simulation, seconds=1)[1] < 0.15
    simulation.mbit = 100
    assert steady(simulation, seconds=1)[2] >= BEST_FRAME_BYTES


def test_a_frozen_client_builds_no_backlog_and_loses_its_encoder_until_it_wakes():
    simulation = Simulation()
    simulation.run(1, WINDOW)
    simulation.frames.clear()
    simulation.freeze_client(10)
    simulation.run(9, WINDOW)
    assert len(simulation.frames) < 5
    assert not simulation.encoder_runs
    simulation.run(3, WINDOW)
    assert len(simulation.frames) > 30


def test_video_gives_way_while_memory_is_short():
    simulation = Simulation()
    simulation.room = WINDOW.pixels
    simulation.run(1, WINDOW)
    simulation.run(1, SCREEN)
    assert {area for *_, area in simulation.frames} == {WINDOW}
    assert not simulation.encoder_runs
    simulation.run(2, WINDOW)
    assert simulation.encoder_runs
    simulation.run(1)
    simulation.room = -1
    simulation.run(0.25)
    assert not simulation.encoder_runs
    assert simulation.quality() <= {"jpeg"}


def test_a_viewer_gets_the_reserved_encoder_once_it_has_sent_input():
    simulation = Simulation()
    simulation.serves_watchers = False
    simulation.run(1, WINDOW)
    assert not simulation.frames
    simulation.type(echo=ELSEWHERE)
    simulation.run(1, WINDOW)
    assert simulation.frames


def test_whatever_happens_no_stale_or_video_pixels_are_left_at_rest():
    for seed in range(20):
        random = Random(seed)
        simulation = Simulation(**random.choice([{}, SLOW_LINK]))
        for _ in range(8):
            simulation.run(
                random.uniform(0, 0.8), random.choice([SCREEN, WINDOW, Rect(480, 0, 1120, 320), None])
            )
            match random.randrange(8):
                case 0:
                    simulation.resize(*random.choice([(1280, 800), (800, 480), (1440, 800)]))
                case 1 if simulation.encoder_runs:
                    simulation.crash_encoder()
                case 2:
                    simulation.freeze_client(random.random())
                case 3:
                    simulation.ask_for_a_pixel()
        simulation.run(4)
        # JPEG that was not motion is TigerVNC's own to refresh.
        assert simulation.quality() <= {"jpeg"}, seed
        before = simulation.client_bytes - simulation.server_bytes
        simulation.type(echo=WINDOW)
        simulation.run(1)
        assert simulation.quality() <= {"jpeg"}, seed
        assert simulation.client_bytes - simulation.server_bytes == before, seed


@pytest.mark.parametrize("size", [(65, 65), (1281, 721), (2049, 1281), (3840, 2160), (7681, 4321)])
def test_tiles_cover_a_screen_of_any_size_within_a_decoders_limits(size):
    found = tiles(Rect(0, 0, *size), 2048, 1280)
    assert sum(tile.pixels for tile in found) == size[0] * size[1]
    assert all(64 <= tile.width <= 2048 and 64 <= tile.height <= 1280 for tile in found)


@pytest.mark.parametrize(
    ("drawn", "moved"),
    [
        ([Rect(300, 100, 302, 120)], Rect()),
        ([Rect(0, 100, 640, 120)], Rect()),
        ([Rect(0, 0, 16, 16), Rect(600, 300, 616, 316)], Rect()),
        ([Rect(130, 100, 300, 200)], Rect(128, 96, 320, 200)),
    ],
    ids=["caret", "line", "two spinners", "picture"],
)
def test_only_a_change_to_a_sizeable_area_keeps_the_video_going(drawn, moved):
    area = Rect(0, 0, 640, 360)
    pixels = bytearray(4 * area.pixels)
    before = changes.sample(memoryview(pixels), area)
    for rect in drawn:
        for row in range(rect.top, rect.bottom):
            pixels[4 * (row * 640 + rect.left) : 4 * (row * 640 + rect.right)] = b"\1" * 4 * rect.width
    assert changes.moved_area(before, changes.sample(memoryview(pixels), area), area) == moved


@pytest.mark.parametrize("size", [(64, 64), (64, 72), (80, 64)])
def test_the_smallest_video_keeps_going_while_all_of_it_changes(size):
    area = Rect(0, 0, *size)
    before, after = (changes.sample(memoryview(byte * 4 * area.pixels), area) for byte in (b"\0", b"\1"))
    assert changes.moved_area(before, after, area) == area
