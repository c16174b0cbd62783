"""How much the gateway lets through a stream of sound."""

from types import SimpleNamespace

from vdi_operator.gateway.streams.agent import sound


def test_sound_passes_whole_even_after_a_stall_and_a_flood_does_not(monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(sound, "time", clock)
    limit, packet = sound.SoundLimit(16_000), bytes(250)

    def passed(count, after):
        clock.now += after
        return sum(limit.filter(packet) == packet for _ in range(count))

    assert all(passed(1, after=0.02) for _ in range(1000))
    assert passed(250, after=5) == 250
    assert passed(10_000, after=3600) == 320
    assert passed(10_000, after=1) == 64
