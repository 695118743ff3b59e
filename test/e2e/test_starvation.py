"""Room that is kept for starved jobs: offline, and live under a stock kube-scheduler."""

import contextlib
import json
from pathlib import Path

import pytest

from harness.api import Json
from harness.koordinator import annotated_gang
from harness.live import Live, refusal_of
from harness.objects import condition, hami_node, plain_node, pod, running, timestamp
from harness.processes import ROOT, Processes
from harness.programs import by_pod, ctl
from harness.replicas import Replicas, metrics
from harness.waiting import wait_for

KEPT = "cardroom.io/Kept"
SNAPSHOT = ROOT / "test" / "data" / "known-answers" / "starved.yaml"
ENDS = {"restartPolicy": "Never"}


def keep_of(body: Json) -> Json:
    return dict(json.loads((condition(body, KEPT) or {}).get("message", "{}")))


def wait_for_the_next_second(live: Live, name: str) -> None:
    """Creation times are whole seconds, so only after this is a new pod the younger one."""
    created = str(live.pod(name)["metadata"]["creationTimestamp"])
    wait_for("the next second", lambda: timestamp() > created)


def offline(tmp_path: Path, *arguments: str, record: str = "", after: str = "30m") -> list[str | Path]:
    """The flags for the snapshot in which d/big starves, with `record` stored on that pod."""
    text = SNAPSHOT.read_text()
    if record:
        status = {"phase": "Pending", "conditions": [{"type": KEPT, "status": "True", "message": record}]}
        text = text.replace('{"phase": "Pending"}', json.dumps(status), 1)
    (tmp_path / "cluster.yaml").write_text(text)
    (tmp_path / "config.json").write_text(
        json.dumps({"placement": {"holdForStarvedAfter": after, "maxKeptTime": "6h"}})
    )
    files: list[str | Path] = ["--snapshot", tmp_path / "cluster.yaml", "--config", tmp_path / "config.json"]
    return [*arguments, *files, "--now", "2026-03-02T09:00:00Z"]


def test_explain_names_the_job(tmp_path: Path) -> None:
    assert "kept for job d/big" in " ".join(ctl(*offline(tmp_path, "explain", "d/small")).out.split())
    assert "room is kept for it" in " ".join(ctl(*offline(tmp_path, "explain", "d/big")).out.split())
    assert by_pod(ctl(*offline(tmp_path, "plan", "-o", "json", after="0s")))["d/small"]["outcome"] == "PLACE"


@pytest.mark.parametrize(
    "fields, saying",
    [
        ({}, "until 2026-03-02T10:00:00Z"),
        ({"expires": 2**62}, "until 2026-03-02T14:00:00Z"),
        ({"expires": 1772441400000}, "fits now"),
        ({"uid": "another"}, "until 2026-03-02T15:00:00Z"),
        ({"nodes": 7}, "until 2026-03-02T15:00:00Z"),
    ],
)
def test_a_stored_keep_goes_on_within_the_config(tmp_path: Path, fields: Json, saying: str) -> None:
    """It began at 08:00."""
    stored = {"version": 1, "uid": "d-big", "created": 1772438400000, "expires": 1772445600000}
    record = json.dumps(stored | {"nodes": ["n0", "gone"]} | fields)
    assert saying in by_pod(ctl(*offline(tmp_path, "plan", "-o", "json", record=record)))["d/small"]["reason"]


def test_a_starved_pod_gets_its_plain_node(live: Live) -> None:
    """The scheduler counts a plain plugin's GPUs itself, so it asks only about pods that fit or may evict."""
    first = running(pod("first", gpus=1, spec=ENDS), "n1")
    live.start(plain_node("n1", 2), first, config={"placement": {"holdForStarvedAfter": "1s"}})
    live.add(pod("big", gpus=2, spec=ENDS))
    live.wait_until_refused("big")
    wait_for_the_next_second(live, "big")
    live.add(pod("second", gpus=1, spec=ENDS))
    live.node_of("second")
    live.wait_for_event("big", "room on n1 is kept for job default/big")
    live.delete("first", grace=30)
    live.add(pod("third", gpus=1, spec=ENDS))
    live.wait_until_refused("third", "kept for job default/big")
    live.add(pod("urgent", gpus=1, priority=100, spec=ENDS))
    live.node_of("urgent")
    live.delete("urgent", grace=30)
    live.delete("second", grace=30)
    live.check(pending=["third"])
    live.wait_until("big", "rid of its record", lambda body: not condition(body, KEPT))


def test_a_gangs_room_outlasts_its_leader(live: Live, processes: Processes) -> None:
    def batch(name: str, namespace: str = "default") -> Json:
        return pod(name, mib=16000, namespace=namespace, spec=ENDS)

    live.add(*(hami_node(node, 2) for node in ("n1", "n2")))
    live.add(running(batch("a"), "n1", [0]), running(batch("b"), "n2", [0]))
    config = {"kubernetes": {"leaseTime": "5s"}, "placement": {"holdForStarvedAfter": "1s"}}
    with contextlib.closing(Replicas(live, processes, config)) as replicas:
        live.start_scheduler()
        members = [pod(name, gpus=2, mib=16000, spec=ENDS) for name in ("g0", "g1")]
        annotated_gang("g", 2, members)
        live.add(*members)
        live.wait_until_refused("g1")
        wait_for_the_next_second(live, "g1")
        live.add(batch("younger"))
        live.node_of("younger")
        stored = keep_of(live.wait_until("g0", "marked", keep_of))
        assert stored["nodes"] == ["n1", "n2"]

        # No younger pod runs from here on, so only the record tells the successor that the gang starves.
        live.delete("younger", grace=30)
        leader = replicas.leader()
        leader.server.process.stop()
        live.add(batch("stranger", "other"))
        live.wait_until_refused("stranger", "kept for a job of another namespace")
        assert "default/g" not in refusal_of(live.pod("stranger"))
        gauges = metrics(replicas.other(leader).server)
        assert [gauges[f"cardroom_kept_{name}"] for name in ("jobs", "cards", "idle_cards")] == [1, 4, 2]
        assert keep_of(live.pod("g0")) == stored
        live.delete("a", grace=30)
        live.delete("b", grace=30)
        live.check(pending=["stranger"])
