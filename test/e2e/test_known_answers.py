"""Snapshots whose first line says what is right, and whose second gives time, config and decisions."""

import json
from pathlib import Path

import pytest

from harness.processes import ROOT
from harness.programs import by_pod, ctl

SNAPSHOTS = sorted((ROOT / "test" / "data" / "known-answers").glob("*.yaml"))


@pytest.mark.parametrize("snapshot", SNAPSHOTS, ids=[path.stem for path in SNAPSHOTS])
def test_snapshot(snapshot: Path, tmp_path: Path) -> None:
    case = json.loads(snapshot.read_text().splitlines()[1].removeprefix("#"))
    config = tmp_path / "config.json"
    config.write_text(json.dumps(case.get("config", {})))
    ran = ctl("plan", "--snapshot", snapshot, "--config", config, "--now", case["now"], "-o", "json")
    decisions = by_pod(ran)
    for pod, expected in case["expect"].items():
        assert {key: decisions[pod][key] for key in expected} == expected, decisions[pod]["reason"]
