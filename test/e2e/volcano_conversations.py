"""Situations whose calls are recorded from a real vc-scheduler, and replayed where there is none.

To record them anew, run test_volcano_scheduler.py -k conversation with CARDROOM_RECORD set to the release.
"""

import json
import lzma
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.api import Json
from harness.processes import ROOT
from harness.volcano_objects import gang, job, pod_group, queue, vgpu_node, vgpu_pod

FOLDER = ROOT / "test" / "data" / "volcano-calls"

Round = list[Json]


@dataclass(frozen=True)
class Situation:
    running: Sequence[Json]
    pending: Sequence[Json]
    victims: Sequence[str] = ()
    starts: Sequence[str] = ()


def _with_impossible_launcher() -> list[Json]:
    """Volcano never asks about a pod without a GPU, so it takes back a plan that Cardroom finds good."""
    launcher = vgpu_pod(
        "p-task-1", "p", 0, cpu="100", priority=100, annotations={"volcano.sh/task-spec": "launcher"}
    )
    return [vgpu_pod("p-task-0", "p", 8000, priority=100), launcher, pod_group("p", 2, priority=100)]


def _fragmented() -> list[Json]:
    return [
        vgpu_node("n1"),
        *job("a", 4000, 10, ("n1", 0)),
        *job("x", 12000, 200, ("n1", 0)),
        *job("b", 4000, 10, ("n1", 1)),
        *job("c", 4000, 20, ("n1", 1)),
        *job("y", 8000, 200, ("n1", 1)),
    ]


def _half_full() -> list[Json]:
    return [vgpu_node("n1"), *job("a", 10000, 10, ("n1", 0)), *job("b", 10000, 20, ("n1", 1))]


SITUATIONS = {
    "no-card-fits": Situation(_fragmented(), job("p", 8000, 100), ["b", "c"], ["p"]),
    # Volcano sees no reason to evict anybody.
    "sums-fit": Situation(_half_full(), job("p", 8000, 100), ["a"], ["p"]),
    "victim-gang": Situation(
        [vgpu_node("n1", 2), vgpu_node("n2", 2), *gang("low", 16000, 10, [("n1", 0), ("n1", 1), ("n2", 0)])],
        gang("p", 16000, 100, 2),
        ["low-0", "low-1", "low-2"],
        ["p-0", "p-1"],
    ),
    "preemption-taken-back": Situation(_half_full(), _with_impossible_launcher()),
    "allocation-taken-back": Situation([vgpu_node("n1")], _with_impossible_launcher()),
    "reclaim": Situation(
        [
            queue("greedy", capability={"volcano.sh/vgpu-number": "0", "volcano.sh/vgpu-memory": "0"}),
            vgpu_node("n1", 1),
            *job("a", 16000, 200, ("n1", 0), queue="greedy"),
        ],
        job("p", 16000, 10),
        ["a"],
        ["p"],
    ),
}


def path_of(situation: str, release: str) -> Path:
    return FOLDER / f"{situation}.{release}.json.xz"


def save(path: Path, rounds: Sequence[Round], uids: dict[str, str]) -> None:
    """Each pod's UID becomes "uid-of-NAME;"."""
    text = json.dumps(rounds, separators=(",", ":"))
    for name, uid in uids.items():
        text = text.replace(uid, f"uid-of-{name};")
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(lzma.compress(text.encode()))


def load(path: Path, uids: dict[str, str]) -> list[Round]:
    text = lzma.decompress(path.read_bytes()).decode()
    for name, uid in uids.items():
        text = text.replace(f"uid-of-{name};", uid)
    return list(json.loads(text))


def accepts(call: Json, status: int) -> bool:
    return (
        call["verb"] == "allocate" and not call["reply"] and bool(call["request"]["task"]["Status"] == status)
    )
