"""Victims are priced by the work that they lose: their share, times a restart and their unsaved minutes."""

import json
import re
from operator import attrgetter
from pathlib import Path

import pytest

from harness.api import EVENTS, PODS, Json
from harness.dialects import DIALECTS, HAMI, Dialect
from harness.live import Live, resident, urgent
from harness.objects import CHECKPOINT, condition, hami_node, owned_by, running_status, timestamp
from harness.programs import as_list, ctl, plan, victims_of
from harness.replicas import metrics
from harness.waiting import wait_for

NOW = ["--now", "2026-03-02T12:00:00Z"]
APPROVAL = "cardroom.io/Approval"


def started(pod: Json, time: str) -> Json:
    pod["status"]["startTime"] = time
    return pod


def only_victim(checkpoint: str | None = None, start: str = "2026-03-02T09:00:00Z") -> list[Json]:
    """Half a card, which comes last."""
    victim = started(HAMI.running("v", 8000, 10), start)
    if checkpoint is not None:
        victim["metadata"]["annotations"][CHECKPOINT] = checkpoint
    return [*HAMI.node("n1", 1), HAMI.pending("p", 16000, 100), victim]


def explain(bodies: list[Json]) -> Json:
    ran = ctl("explain", "default/p", "--snapshot", "-", "-o", "json", *NOW, stdin=as_list(bodies))
    return dict(ran.json())


def expect_minutes(bodies: list[Json], minutes: int) -> None:
    decision = explain(bodies)["decision"]
    hours = pytest.approx(0.5 * minutes / 60)
    assert decision["cost"]["lostWork"] == 500 * (15 + minutes)
    assert decision["cost"]["gpuHoursAtRisk"] == hours
    (victim,) = decision["victims"]
    assert (victim["workAtRisk"], victim["gpuHoursAtRisk"]) == (f"{60 * minutes}s", hours)


@pytest.mark.parametrize(
    "start, minutes",
    [
        ("2026-03-02T11:59:01Z", 0),
        ("2026-03-02T11:59:00Z", 1),
        ("2026-03-02T09:00:01Z", 179),
        ("2026-02-20T00:00:00Z", 24 * 60),
        ("2026-03-02T12:30:00Z", 0),
    ],
)
def test_work_at_risk_is_whole_minutes_up_to_a_day(start: str, minutes: int) -> None:
    expect_minutes(only_victim(start=start), minutes)


@pytest.mark.parametrize(
    "checkpoint, minutes, complaint",
    [
        ("2026-03-02T11:30:00Z", 30, ""),
        ("2026-03-02T12:00:00Z", 0, ""),
        ("2026-03-02T12:00:00.500Z", 0, ""),
        ("2026-03-02 11:30:00+00:00", 30, ""),
        ("2026-03-02T13:30:00+02:00", 30, ""),
        ("2026-03-02T11:29:59.500000+00:00", 30, ""),
        ("2026-03-01T00:00:00Z", 180, ""),
        ("0001-01-01T00:00:00Z", 180, ""),
        ("2026-03-02T12:00:01Z", 180, "in the future"),
        ("9999-12-31T23:59:59Z", 180, "in the future"),
        ("2026-03-02T11:30:00", 180, "no RFC 3339 time"),
        ("1772451000", 180, "no RFC 3339 time"),
        ("infinite-past", 180, "no RFC 3339 time"),
        ("", 180, "no RFC 3339 time"),
    ],
)
def test_a_checkpoint_only_makes_its_pod_cheaper(checkpoint: str, minutes: int, complaint: str) -> None:
    expect_minutes(only_victim(checkpoint), minutes)
    ignored = explain(only_victim(checkpoint))["ignoredCheckpoints"]
    assert [entry["pod"] for entry in ignored] == (["default/v"] if complaint else [])
    assert all(complaint in entry["reason"] for entry in ignored)


@pytest.mark.parametrize("kind, minutes", [("ReplicaSet", 0), ("StatefulSet", 180), ("Job", 180)])
def test_a_replica_has_no_work_at_risk(kind: str, minutes: int) -> None:
    bodies = only_victim()
    owned_by(bodies[-1], kind)
    expect_minutes(bodies, minutes)


def test_a_pod_that_has_not_started_has_no_work_at_risk() -> None:
    bodies = only_victim()
    bodies[-1]["status"] = {"phase": "Pending", "startTime": "2026-03-02T09:00:00Z"}
    expect_minutes(bodies, 0)


@pytest.mark.parametrize(
    "preemption, victim",
    [
        ({}, "notebook"),
        ({"restartCost": 0}, "notebook"),
        ({"maxWorkAtRisk": 0}, "training"),
        ({"maxWorkAtRisk": 0, "restartCost": 0}, "training"),
        ({"maxWorkAtRisk": "30m", "restartCost": "24h"}, "training"),
    ],
)
@pytest.mark.parametrize("d", DIALECTS, ids=attrgetter("name"))
def test_a_long_run_is_spared_for_a_larger_notebook(
    d: Dialect, preemption: Json, victim: str, tmp_path: Path
) -> None:
    config = tmp_path / "config.json"
    config.write_text(json.dumps({"preemption": preemption}))
    decisions = plan(
        *d.node("n1", 2),
        started(d.running("training", 8000, 10), "2026-02-27T12:00:00Z"),
        started(d.running("notebook", 8800, 10, card=1), "2026-03-02T11:55:00Z"),
        d.pending("p", 12000, 100),
        arguments=[*NOW, "--config", config],
    )
    assert victims_of(decisions["default/p"]) == [victim] and decisions["default/p"]["provenOptimal"]


def aged(body: Json, minutes: int) -> Json:
    body["status"] = running_status(body, 60 * minutes)
    return body


def test_a_checkpoint_that_a_running_pod_reports_decides_and_is_shown(live: Live) -> None:
    live.add(hami_node("n1"), aged(resident("a", 10), 180), aged(resident("b", 10, card=1), 600))
    live.start_server("--metrics-listen", "127.0.0.1:0", config={"preemption": {"mode": "OnApproval"}})
    live.start_scheduler()
    live.add(urgent())
    live.plan_for("a")
    live.api.patch(PODS, "b", {"metadata": {"annotations": {CHECKPOINT: timestamp(90 * 60)}}})
    assert live.ctl("approve", live.plan_for("b")).code == 0
    live.check(evicted=["b"])

    hours = pytest.approx(1.5, abs=0.04)
    (audit,) = map(json.loads, re.findall(r'^\{"audit".*', live.server.process.output(), re.MULTILINE))
    assert audit["victim"]["gpuHoursAtRisk"] == hours
    assert metrics(live.server, "")["cardroom_evicted_gpu_hours_total"] == hours

    def told() -> set[str]:
        shown = r"1\.5\d? GPU-hours at risk"
        return {event["reason"] for event in live.api.list(EVENTS) if re.search(shown, event["message"])}

    wait_for("both events", lambda: told() >= {"Preempting", "Preempted"}, describe=told)


def test_a_rejected_plan_stays_through_a_restart_although_its_victim_has_aged(live: Live) -> None:
    config = {"preemption": {"mode": "OnApproval"}}
    live.add(hami_node("n1"), resident("a", 10, mib=8000), owned_by(resident("b", 10, card=1), "ReplicaSet"))
    live.start_server(config=config)
    live.start_scheduler()
    live.add(urgent())
    rejected = live.plan_for("a")
    assert live.ctl("reject", rejected, "--reason", "not now").code == 0
    live.wait_until("p", "marked", lambda body: condition(body, APPROVAL))
    live.server.process.stop()

    # As if three hours had passed, which make b the cheaper victim.
    mark = condition(live.pod("p"), APPROVAL) or {}
    record = json.loads(mark["message"])
    record["plans"][rejected]["pricedAt"] -= 3 * 3600
    conditions = [{**mark, "message": json.dumps(record)}]
    live.api.patch(PODS, "p", {"status": {"conditions": conditions}}, subresource="status")
    live.api.patch(PODS, "a", {"status": {"startTime": timestamp(3 * 3600)}}, subresource="status")
    live.restart_server()
    assert live.plan_for("a") == rejected
    (listed,) = live.ctl("plans", "-o", "json").json()["plans"]
    assert listed["state"] == "REJECTED" and "KEPT" in {r["code"] for r in listed["decision"]["reasons"]}
