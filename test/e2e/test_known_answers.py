"""Snapshots whose first line says what is right, and whose second gives the time and the decisions."""

import json
from pathlib import Path

import pytest

from harness.processes import ROOT
from harness.programs import by_pod, ctl

SNAPSHOTS = sorted((ROOT / "test" / "data" / "known-answers").glob("*.yaml"))


@pytest.mark.parametrize("snapshot", SNAPSHOTS, ids=[path.stem for path in SNAPSHOTS])
def test_snapshot(snapshot: Path) -> None:
    case = json.loads(snapshot.read_text().splitlines()[1].removeprefix("#"))
    decisions = by_pod(ctl("plan", "--snapshot", snapshot, "--now", case["now"], "-o", "json"))
    for pod, expected in case["expect"].items():
        assert {key: decisions[pod][key] for key in expected} == expected, decisions[pod]["reason"]
