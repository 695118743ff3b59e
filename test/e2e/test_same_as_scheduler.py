"""For random pods in random clusters, Cardroom's Filter passes exactly the nodes that kube-scheduler's do.

CARDROOM_PODS sets the number of pods, which is rounded up to whole clusters, and CARDROOM_SEED the seed of
the first cluster. To repeat one cluster, give its seed and CARDROOM_PODS=1.
"""

import json
import os
import re
from collections import Counter
from collections.abc import Iterator

from harness.control_plane import ControlPlane
from harness.passed_nodes import Verdict, by_cardroom, by_scheduler, key_of, store
from harness.processes import Processes
from harness.programs import as_list
from harness.random_rules import SPREAD_OPTIONS, TERM_OPTIONS, RandomCluster

DEFAULT_PODS = 480
PODS = int(os.environ.get("CARDROOM_PODS", DEFAULT_PODS))
FIRST_SEED = int(os.environ.get("CARDROOM_SEED", 0))
PODS_PER_CLUSTER = 60

# What the generator must keep reaching, in kube-scheduler's words. Each of these must, for some pods with the
# trait, be the reason why some nodes fail while others pass.
NARROWING = {
    "untolerated taint": ["any pod"],
    "existing pods anti-affinity": ["any pod"],
    "Pod's node affinity/selector": ["nodeSelector", "nodeAffinity"],
    "match pod affinity": ["podAffinity", "podAffinity of several terms", "affinity to its own job"],
    "match pod anti-affinity": ["podAntiAffinity", "podAntiAffinity of several terms"],
    "match pod (anti-)?affinity": [
        "term for its own app",
        "term with an empty selector",
        "term with an empty namespaceSelector",
    ],
    r"spread constraints \(missing": ["spread", "spread without a selector", "spread with an empty selector"],
    "spread constraints[,.]": [
        "spread",
        "spread of several constraints",
    ],
    "PersistentVolume's node affinity": ["volume with node affinity"],
    "no available volume zone": ["volume in a zone", "volume in several zones", "volume with a beta label"],
    "persistent volumes to bind": [
        "allowedTopologies",
        "static volume",
        "several static volumes",
        "selected node",
        "ephemeral volume",
    ],
    "max volume count": ["shared volume", "volume attached already", "ReadWriteOncePod", "ephemeral volume"],
}
# And these why no node passes.
REFUSING = {
    "match pod affinity": ["term without a selector"],
    "not found|waiting for ephemeral": ["claim missing"],
    "unbound immediate": ["claim unbound", "claim half bound"],
    "is being deleted": ["claim being deleted"],
    "non-existent persistentvolume": ["claim lost"],
    "not found|non-existent pv": ["claim without its volume"],
    "was not created for pod": ["claim not its own"],
    "ReadWriteOncePod": ["ReadWriteOncePod in use"],
}
# And leaving each of these out must change kube-scheduler's answer.
DECIDING = {"term": list(TERM_OPTIONS), "spread": list(SPREAD_OPTIONS)}
AT_LEAST = 2


def goals(table: dict[str, list[str]]) -> list[tuple[str, str]]:
    return [(reason, trait) for reason, traits in table.items() for trait in traits]


def goals_reached(traits: set[str], verdict: Verdict) -> Iterator[tuple[str, str]]:
    for reason, trait in goals(NARROWING if verdict.passed else REFUSING):
        if trait in traits and re.search(reason, verdict.why_not):
            yield reason, trait


def test_the_same_nodes_pass(cluster: ControlPlane, processes: Processes) -> None:
    differences: list[str] = []
    reached: Counter[tuple[str, str]] = Counter()
    for seed, _ in enumerate(range(0, PODS, PODS_PER_CLUSTER), FIRST_SEED):
        cluster.wipe()
        case = RandomCluster(seed, PODS_PER_CLUSTER)
        stored = store(cluster, case.objects)
        snapshot = processes.folder / f"seed-{seed}.json"
        snapshot.write_text(as_list(stored))
        theirs = by_scheduler(processes, cluster)
        ours = by_cardroom(processes, cluster, list(case.traits))
        reached.update(
            (t.rule, t.option) for t in case.twins if theirs[t.pod].passed != theirs[t.twin].passed
        )
        pods = {key_of(body): body for body in stored if body["kind"] == "Pod"}
        for pod, traits in case.traits.items():
            reached.update(goals_reached(traits, theirs[pod]))
            if ours[pod].passed != theirs[pod].passed:
                differences.append(
                    f"seed {seed}, pod {pod} in {snapshot}\n"
                    f"  kube-scheduler: {theirs[pod]}\n"
                    f"  Cardroom:       {ours[pod]}\n"
                    f"  {json.dumps(pods[pod])}"
                )
    print(*differences, sep="\n")
    # Other seeds, or fewer pods, may miss a goal by chance.
    wanted = (
        goals(NARROWING) + goals(REFUSING) + goals(DECIDING)
        if PODS >= DEFAULT_PODS and FIRST_SEED == 0
        else []
    )
    rare = [f"{goal}: {reached[goal]}" for goal in wanted if reached[goal] < AT_LEAST]
    assert not rare, "the generator seldom reaches:\n" + "\n".join(rare)
    count = len(differences)
    assert count == 0, "the pods that differ are in the captured output"
