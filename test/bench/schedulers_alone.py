"""Shows what each scheduler does without Cardroom in the situations of test/e2e/test_live_rules.py.

    PYTHONPATH=test/e2e python3 test/bench/schedulers_alone.py kube volcano volcano-simulating koord

harness/volcano.py and harness/koord_scheduler.py say where those schedulers are found.
"""

import argparse
import contextlib
import tempfile
import time
from pathlib import Path

from harness.control_plane import ControlPlane
from harness.hosts import Host, KoordScheduler, KubeScheduler, Volcano
from harness.kubelet import Kubelet
from harness.processes import Processes
from harness.situations import SITUATIONS, Situation


class SimulatingVolcano(Volcano):
    simulates = True


HOSTS: dict[str, type[Host]] = {
    "kube": KubeScheduler,
    "volcano": Volcano,
    "volcano-simulating": SimulatingVolcano,
    "koord": KoordScheduler,
}


def outcome(host: Host, situation: Situation, seconds: float) -> str:
    host.begin(situation)
    with contextlib.suppress(TimeoutError):
        host.wait_until_started(situation.pending, seconds)
        time.sleep(0.3)  # For an eviction that is still on its way.
    pods = host.pods()
    nodes = [
        node for pod in situation.pending if (node := pods.get(pod.name, {}).get("spec", {}).get("nodeName"))
    ]
    evicted = sorted(pod.name for pod in situation.running if pod.name not in pods)
    wanted = len(situation.pending) if situation.starts else 0
    in_one_rack = len({node[0] for node in nodes}) == 1
    right = (
        len(nodes) == wanted
        and evicted == sorted(situation.victims)
        and (in_one_rack or not situation.in_rack)
    )
    started = f"{len(nodes)} of {len(situation.pending)} started {' '.join(nodes)}".strip()
    return f"{'right' if right else 'WRONG'}: {started}; evicted {', '.join(evicted) or 'nobody'}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("schedulers", nargs="+", choices=HOSTS)
    parser.add_argument("--seconds", type=float, default=6, help="how long the pods may take to start")
    parser.add_argument("--only", default="", help="a part of the situations' names")
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.closing(ControlPlane(Path(folder, "control-plane"))) as cluster,
    ):
        for scheduler in arguments.schedulers:
            for name in (name for name in SITUATIONS if arguments.only in name):
                cluster.wipe()
                with (
                    contextlib.closing(Kubelet(cluster.api)) as kubelet,
                    contextlib.closing(Processes(Path(tempfile.mkdtemp(dir=folder)))) as processes,
                ):
                    host = HOSTS[scheduler](processes, cluster, kubelet, alone=True)
                    result = outcome(host, SITUATIONS[name], arguments.seconds)
                print(scheduler, name, result, sep=" | ", flush=True)


if __name__ == "__main__":
    main()
