"""Times cardroom-server's start on large snapshots, and `cardroomctl plan` on a long backlog.

The files are written to the temporary directory, one at a time. The largest takes 1.3 GB.
"""

import contextlib
import json
import random
import subprocess
import tempfile
import textwrap
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import yaml

from cluster_text import compact, items, pod_template
from figures import memory_mib, scratch
from harness import dialects, objects
from harness.processes import built


def as_json(texts: Iterable[str]) -> Iterator[str]:
    yield '{"apiVersion": "v1", "items": [\n'
    for index, text in enumerate(texts):
        yield ",\n" + text if index else text
    yield '\n], "kind": "List"}\n'


def formats(nodes: int) -> dict[str, Iterable[str]]:
    in_yaml = items(nodes, lambda body: str(yaml.safe_dump([body])))
    return {
        "compact JSON": as_json(items(nodes)),
        "kubectl's JSON": as_json(
            items(nodes, lambda body: textwrap.indent(json.dumps(body, indent=4), " " * 8))
        ),
        "YAML": chain(["apiVersion: v1\nitems:\n"], in_yaml, ["kind: List\n"]),
    }


@contextlib.contextmanager
def written(texts: Iterable[str]) -> Iterator[Path]:
    with tempfile.NamedTemporaryFile("w") as file:
        file.writelines(texts)
        file.flush()
        yield Path(file.name)


def load(snapshot: Path) -> str:
    with scratch() as processes:
        began = time.monotonic()
        command = [built("cardroom-server"), "--snapshot", str(snapshot), "--listen", "127.0.0.1:0"]
        server = processes.start("cardroom-server", command)
        server.wait_for_output("listening on", timeout=300)
        seconds = time.monotonic() - began
        assert "warn" not in server.output(), server.output()
        return f"{seconds:6.2f} s, {memory_mib(server):.0f} MiB at the peak"


def plan_backlog(nodes: int = 5000, pending: int = 10_000) -> None:
    dice = random.Random(2)

    def pod(index: int) -> str:
        gpus, mib = dice.choice([(1, 8000), (1, 40000), (1, 60000), (1, 81920), (2, 81920), (4, 81920)])
        body = objects.pod(f"pending-{index}", gpus=gpus, mib=mib, cpu="4")
        return compact(dialects.stored(body, dice.choice([0, 50, 500, 2000])))

    with written(as_json(chain(items(nodes), map(pod, range(pending))))) as snapshot:
        began = time.monotonic()
        command = [built("cardroomctl"), "plan", "--snapshot", str(snapshot), "-o", "json"]
        decisions = json.loads(subprocess.check_output(command))["decisions"]
        seconds = time.monotonic() - began
    outcomes = dict(Counter(decision["outcome"] for decision in decisions))
    print(f"plan, {nodes} nodes, {len(decisions)} pending pods: {seconds:.1f} s with the load; {outcomes}")


def main() -> None:
    print(f"a pod is {len(compact(pod_template()))} bytes as compact JSON")
    for nodes in (500, 5000):
        for name, texts in formats(nodes).items():
            with written(texts) as snapshot:
                size = snapshot.stat().st_size // 1_000_000
                print(f"{nodes:5} nodes, {name:14} {size:5} MB: {load(snapshot)}")
    plan_backlog()


if __name__ == "__main__":
    main()
