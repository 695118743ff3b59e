"""Times each of cardroomctl's questions on a snapshot of 5,000 nodes, beyond the time that loading takes.

The load is what `cards --summary` takes. Each time is the least of a few runs, which take turns.
"""

import argparse
import random
import subprocess
import time
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

from cluster_text import CARD_MIB, CARDS, compact, items, node_name
from harness import dialects, objects
from harness.processes import built
from load_snapshot import as_json, written

NODES = 5000
PENDING = 200

Questions = dict[str, tuple[list[str], str]]  # The arguments and the standard input of each.


def pending_pods() -> Iterator[str]:
    """Some fit, some need victims, and some can have none."""
    dice = random.Random(2)
    for index in range(PENDING):
        gpus, mib = dice.choice([(1, 8000), (1, 60000), (1, CARD_MIB), (2, CARD_MIB), (4, CARD_MIB)])
        body = objects.pod(f"pending-{index}", gpus=gpus, mib=mib, cpu="4")
        yield compact(dialects.stored(body, dice.choice([0, 50, 500, 2000])))
    yield compact(dialects.stored(objects.pod("large", gpus=8, mib=CARD_MIB, cpu="4"), 0))
    yield compact(objects.priority_class("urgent", 5000))


def deployment(replicas: int, mib: int) -> str:
    labels = {"app": "new"}
    spec = objects.pod("new", mib=mib)["spec"] | {"priorityClassName": "urgent"}
    template = {"metadata": {"labels": labels}, "spec": spec}
    body = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
    return compact({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "new"}, "spec": body})


def seconds(snapshot: Path, arguments: list[str], stdin: str) -> float:
    command = [built("cardroomctl"), *arguments, "--snapshot", str(snapshot), "--now", "2026-03-02T09:00:00Z"]
    began = time.monotonic()
    subprocess.run(command, input=stdin.encode(), stdout=subprocess.DEVNULL, check=True)
    return time.monotonic() - began


def questions() -> Questions:
    ten_nodes = ",".join(node_name(index) for index in range(10))
    plain = [
        "plan",
        f"plan --drain {node_name(0)}",
        "explain default/large",
        "defrag --cards 1",
        "defrag --cards 8",
        "defrag --for default/large",
        "usage",
        "snapshot",
        "snapshot --anonymize",
        "report",
    ]
    return {words: (words.split(), "") for words in plain} | {
        "plan --drain, 10 nodes": (["plan", "--drain", ten_nodes], ""),
        "plan -f, 100 pods that need victims": (["plan", "-f", "-"], deployment(100, CARD_MIB)),
        "plan -f, 1,000 pods that fit": (["plan", "-f", "-"], deployment(1000, 8000)),
    }


def time_questions(title: str, texts: Iterable[str], asked: Questions, runs: int) -> None:
    asked = {"load": (["cards", "--summary"], "")} | asked
    with written(as_json(texts)) as snapshot:
        rounds = [[seconds(snapshot, *question) for question in asked.values()] for _ in range(runs)]
    least = {name: min(times[i] for times in rounds) for i, name in enumerate(asked)}
    load = least.pop("load")
    print(f"{NODES} nodes, {title}: the load takes {load:.2f} s")
    for name, taken in least.items():
        print(f"  {name:40} {taken - load:+.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    runs = parser.parse_args().runs
    time_questions(f"{PENDING} pending pods", chain(items(NODES), pending_pods()), questions(), runs)
    # Any one pod could move, but no two, so the search goes on to its limit.
    halves = items(NODES, pods_per_node=2 * CARDS, sizes=[CARD_MIB // 2])
    all_but_one = islice(halves, NODES + NODES * 2 * CARDS - 1)
    time_questions("half a card free", all_but_one, {"defrag --cards 1": (["defrag", "--cards=1"], "")}, runs)


if __name__ == "__main__":
    main()
