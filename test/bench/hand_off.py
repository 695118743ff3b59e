"""The hand-off to HAMi's own device plugin on a real kubelet, under Cardroom and under HAMi's scheduler.

A burst of 10 pods goes to one node during a fault:

holder      the kubelet lags, and the first pod to be bound is force-deleted
outage      the plugin is killed, and returns once the node's allocatable has fallen

CARDROOM_HAMI_PLUGIN and CARDROOM_HAMI_SCHEDULER are HAMi's programs. Without the first, the tests' own
plugin takes its place.
"""

import argparse
import contextlib
import math
import os

from figures import scratch
from harness import hami_scheduler
from harness.control_plane import ControlPlane
from harness.processes import MissingTool, Processes, path_from
from harness.real_node import peer_plugin
from harness.real_node.cluster import RealCluster
from harness.real_node.node import DEFAULT_STATUS_SECONDS, RealNode
from harness.real_node.trials import Outcome, plugin_outage, vanished_holder

# Seconds. HAMi's scheduler waits five minutes for the lock of a pod that the kubelet rejected.
PATIENCE = 400

# The trials, each with the moment from which its time counts.
TRIALS = {"holder": "the delete", "outage": "the plugin's return"}


def add_node(real: RealCluster) -> RealNode:
    (node,) = real.add_nodes("n1", status_seconds=DEFAULT_STATUS_SECONDS)
    return node


def under_cardroom(real: RealCluster, _: Processes) -> RealNode:
    real.start()
    return add_node(real)


def under_hami(real: RealCluster, processes: Processes) -> RealNode:
    path_from("CARDROOM_HAMI_SCHEDULER")
    node = add_node(real)
    real.start_scheduler(hami_scheduler.as_extender(processes, real.cluster))
    return node


SCHEDULERS = {"Cardroom": under_cardroom, "HAMi": under_hami}


def run(cluster: ControlPlane, trial: str, who: str, lag_seconds: float) -> Outcome:
    cluster.wipe()
    with scratch() as processes, contextlib.closing(RealCluster(processes, cluster)) as real:
        node = SCHEDULERS[who](real, processes)
        if trial == "holder":
            return vanished_holder(real, node, lag_seconds, patience=PATIENCE)
        return plugin_outage(real, node, patience=PATIENCE)


def summary(outcome: Outcome, trial: str) -> str:
    counts = {
        "on their own cards": outcome.own,
        "on wrong cards": outcome.wrong,
        "lost": outcome.lost,
        "still waiting": outcome.waiting,
    }
    seconds = outcome.seconds_to_resume
    resumed = "none started" if math.isinf(seconds) else f"first start {seconds:.1f} s after {TRIALS[trial]}"
    return ", ".join(f"{len(pods)} {what}" for what, pods in counts.items()) + f"; {resumed}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--trial", choices=TRIALS, help="only this one")
    parser.add_argument("--scheduler", choices=SCHEDULERS, help="only this one")
    parser.add_argument("--lag", type=float, default=4, help="seconds from the delete to the lag's end")
    parser.add_argument("--rounds", type=int, default=1)
    options = parser.parse_args()
    print("device plugin:", "HAMi's" if os.environ.get(peer_plugin.VARIABLE) else "the tests' own")
    with scratch() as processes, contextlib.closing(ControlPlane(processes.folder / "plane")) as cluster:
        for trial in [options.trial] if options.trial else TRIALS:
            for who in [options.scheduler] if options.scheduler else SCHEDULERS:
                try:
                    for _ in range(options.rounds):
                        print(f"{trial}, {who}: {summary(run(cluster, trial, who, options.lag), trial)}")
                except MissingTool as missing:
                    print(f"{trial}, {who} is skipped: {missing}")


if __name__ == "__main__":
    main()
