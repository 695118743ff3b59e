"""The time from the last victim's exit to the bind, under a real kube-scheduler."""

import tempfile
from pathlib import Path

from figures import spread
from harness.api import Json
from harness.koordinator import annotated_gang
from harness.live import Live, resident, running_live, urgent
from harness.objects import hami_node
from harness.waiting import wait_for

# Long enough for the scheduler to have refused the preemptor and gone to sleep, as with a real grace period.
EXIT_SECONDS = 0.25


def wait_until_bound(live: Live, names: list[str]) -> list[float]:
    """When a watch first showed each pod bound. Waiting makes no request."""
    keys = [f"default/{name}" for name in names]
    wait_for("the pods to be bound", lambda: all(key in live.kubelet.bound_at for key in keys), timeout=600)
    return [live.kubelet.bound_at[key] for key in keys]


def preempt(live: Live, pods: list[Json]) -> float:
    """Seconds from asking the API server to remove the last victim until the last of the pods is bound."""
    live.add(*pods)
    bound = wait_until_bound(live, [body["metadata"]["name"] for body in pods])
    return max(bound) - max(live.kubelet.ended_at.values())


def measure(live: Live, nodes: int = 100, rounds: int = 20) -> None:
    live.kubelet.termination_delay = EXIT_SECONDS
    for index in range(nodes):
        live.add(hami_node(f"n{index}", 1, cpu="8"), resident(f"v{index}", 10, node=f"n{index}", cpu="4"))
    live.start()
    print(
        "exit to bind, cards are short:", spread([preempt(live, [urgent(f"card{n}")]) for n in range(rounds)])
    )
    print(
        "exit to bind, CPU is short too:",
        spread([preempt(live, [urgent(f"cpu{n}", cpu="6")]) for n in range(rounds)]),
    )
    gangs = [[urgent(f"gang{n}-{member}") for member in range(4)] for n in range(rounds // 2)]
    for number, members in enumerate(gangs):
        annotated_gang(f"gang{number}", len(members), members)
    print("exit to bind, a gang of 4:", spread([preempt(live, members) for members in gangs]))
    assert len(live.kubelet.ended_at) == 2 * rounds + 4 * len(gangs), "somebody was evicted needlessly"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, running_live(Path(folder)) as stack:
        measure(stack)
