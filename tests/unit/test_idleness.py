"""When `vdi restart --when-idle` takes a desktop for idle."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from click.testing import CliRunner

from vdi_operator.api.session import read_session
from vdi_operator.api.template import TemplateSpec
from vdi_operator.cli.main import main
from vdi_operator.cli.rollout.idleness import LOSS_CHECKS, USE_CHECKS, IdleInputs
from vdi_operator.policy.chain import first_finding

NOW = datetime(2027, 1, 4, 12, tzinfo=UTC)
BUSY_CPU = {"agent": {"enabled": True}, "lifecycle": {"idleTimeout": "8h", "busyCpu": "0.5"}}
STALLED = {"type": "Stalled", "status": "True", "reason": "X", "message": "Too big.", "observedGeneration": 1}


def ago(hours):
    return NOW - timedelta(hours=hours)


def inputs(spec=None, template=None, status=None, **changes):
    metadata = {"name": "ada", "uid": "1", "resourceVersion": "1", "creationTimestamp": ago(99).isoformat()}
    session = {
        "metadata": metadata,
        "spec": {"user": "ada", "template": "xfce"} | (spec or {}),
        "status": {"phase": "Running", "startTime": ago(9).isoformat()} | (status or {}),
    }
    idle = IdleInputs(
        session=read_session(session),
        template=TemplateSpec.model_validate({"image": "desktop"} | (template or {})),
        has_scratch_home=False,
        now=NOW,
        idle_for=timedelta(hours=1),
        unconnected_since=ago(1),
    )
    return replace(idle, **changes)


def reported(**hours):
    return {name: ago(count).isoformat() for name, count in hours.items()}


@pytest.mark.parametrize(
    "idle",
    [
        inputs(),
        inputs(gateway_reports=False),
        inputs(status=reported(lastActivityTime=1)),
        inputs({"keepAwakeUntil": NOW.isoformat()}),
        inputs({"schedule": {"start": "0 9 * * *", "keepFor": "2h"}}),
        inputs(template=BUSY_CPU, status=reported(lastBusyTime=4)),
    ],
)
def test_a_desktop_that_nothing_uses_is_idle(idle):
    assert first_finding((*LOSS_CHECKS, *USE_CHECKS), idle) is None


@pytest.mark.parametrize(
    ("used", "why"),
    [
        (inputs(unconnected_since=None), "is open"),
        (inputs(unconnected_since=ago(0.9)), "idle for 1h"),
        (inputs(status=reported(lastActivityTime=0.9)), "idle for 1h"),
        (inputs(status=reported(startTime=0.9)), "idle for 1h"),
        (inputs({"keepAwakeUntil": ago(-1).isoformat()}), "kept awake until 2027-01-04T13:00:00Z"),
        (inputs({"schedule": {"start": "0 9 * * *", "keepFor": "5h"}}), "kept awake until 2027-01-04T14"),
        (inputs(status={"reason": "Busy"}), "A program is working"),
        (inputs(template=BUSY_CPU, status=reported(lastActivityTime=3)), "may be working"),
        (inputs(template=BUSY_CPU, status=reported(lastBusyTime=3)), "may be working"),
        (inputs(template=BUSY_CPU, gateway_reports=False), "No gateway is measuring"),
        (inputs(gateway_fault="Stale."), "Stale."),
    ],
)
def test_any_sign_of_use_makes_the_restart_wait(used, why):
    assert first_finding(LOSS_CHECKS, used) is None
    assert why in first_finding(USE_CHECKS, used)


@pytest.mark.parametrize(
    ("fragile", "why"),
    [
        (inputs({"persistence": {"enabled": False}}), "temporary"),
        (inputs(idle_for=None), "no idleTimeout"),
        (inputs(has_scratch_home=True), "scratch space"),
        (inputs(status={"canHibernate": True}), "can hibernate"),
        (replace(inputs(), template=None), "cannot be read"),
        (inputs(status={"conditions": [STALLED | reported(lastTransitionTime=1)]}), "Too big."),
    ],
)
def test_a_desktop_that_a_restart_would_harm_is_never_restarted(fragile, why):
    assert why in first_finding(LOSS_CHECKS, fragile)


@pytest.mark.parametrize(("idle_timeout", "hours"), [("8h", 8), ("10m", 1)])
def test_by_default_programs_are_kept_for_the_idle_timeout_and_at_least_an_hour(idle_timeout, hours):
    def finding(since):
        template = {"lifecycle": {"idleTimeout": idle_timeout}}
        idle = inputs(template=template, idle_for=None, unconnected_since=ago(since))
        return first_finding((*LOSS_CHECKS, *USE_CHECKS), idle)

    assert f"idle for {hours}h" in finding(hours - 0.1)
    assert finding(hours) is None


@pytest.mark.parametrize("chosen", ["-lcourse=cs101", "--outdated", "ada --when-idle"])
def test_a_rollout_refuses_not_to_wait(chosen):
    done = CliRunner().invoke(main, f"restart --no-wait {chosen}")
    assert (done.exit_code, "--no-wait takes only SESSION" in done.stderr) == (2, True)
