"""Cardroom beside HAMi's real scheduler, for MIG and HAMi's other vendors. Skipped without that program.

Random pods go through each one's webhook and are offered one node, which fills up with the records of both.
The two must admit, edit, place and record a pod alike, but for what hami_differences.py explains.

CARDROOM_PODS sets the number of pods for each kind of cluster, and CARDROOM_SEED the seed.
"""

import contextlib
import os
import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import pytest

from hami_differences import DIFFERENCES, IDLE, reason_for
from harness import vendors
from harness.api import Json, ignoring
from harness.comparison import Case, Way
from harness.control_plane import ControlPlane
from harness.hami_plugin import decode, use_of
from harness.processes import Processes, path_from
from harness.random_vendors import RandomVendors
from harness.side_by_side import CARDROOM, HAMI, Answer, SideBySide
from harness.vendors import AMD, ASCEND, ASCEND_310P, ASCEND_910C, ASCEND_SOFT, BIREN, HYGON, ILUVATAR
from harness.vendors import MIG, NVIDIA, VASTAI, Vendor

DEFAULT_PODS = 120
PODS = int(os.environ.get("CARDROOM_PODS", DEFAULT_PODS))
SEED = int(os.environ.get("CARDROOM_SEED", 0))
PODS_PER_NODE = 10


def renamed(vendor: Vendor) -> Vendor:
    prefix = f"example.com/{vendor.name}"
    memory, cores = (f"{prefix}-memory", f"{prefix}-cores") if vendor.memory else ("", "")
    return replace(vendor, count=prefix, memory=memory, cores=cores)


NEW_CHIP = vendors.ascend("Ascend777", 48000, {"small": 6000, "half": 24000}, runtimeClassName="npu")
RUNTIME_CLASS = {
    "apiVersion": "node.k8s.io/v1",
    "kind": "RuntimeClass",
    "metadata": {"name": "npu"},
    "handler": "npu",
}
RECONFIGURED = [
    renamed(NEW_CHIP),
    renamed(replace(ASCEND, templates={"third": 21000})),
    renamed(replace(HYGON, unit_mib=4, settings={"memoryFactor": 4})),
    renamed(vendors.iluvatar("QQ-V7")),
    renamed(AMD),
    renamed(BIREN),
    renamed(VASTAI),
]
# The vendors of each kind of cluster, and how many of them share a node.
CLUSTERS: dict[str, tuple[Sequence[Vendor], int]] = {
    **{
        v.name: ([v], 1)
        for v in (NVIDIA, MIG, ASCEND, ASCEND_310P, ASCEND_910C, HYGON, ILUVATAR, AMD, BIREN, VASTAI)
    },
    "ascend-soft": ([ASCEND_SOFT, ASCEND_SOFT, ASCEND], 1),
    "mixed": ([NVIDIA, MIG, ASCEND, ASCEND_310P, HYGON, ILUVATAR, AMD, BIREN, VASTAI], 3),
    "reconfigured": (RECONFIGURED, 2),
}


def could_run_with_hamis_record(case: Case) -> bool:
    """And HAMi would count it, which it does not if it has left out the entry of an init container."""
    if not case.answers[HAMI] or any("over-committed" in fault for fault in case.faults(HAMI)):
        return False
    return all(init["name"] in case.shares(HAMI) for init in case.pod["spec"]["initContainers"])


@pytest.mark.parametrize("kind", CLUSTERS)
def test_random_pods(cluster: ControlPlane, processes: Processes, kind: str) -> None:
    path_from("CARDROOM_HAMI_SCHEDULER")
    offered, per_node = CLUSTERS[kind]
    world = RandomVendors(f"{kind} {SEED}", offered, per_node, max(PODS // PODS_PER_NODE, 1))
    devices, dice = vendors.device_config(offered), random.Random(SEED)
    if offered is RECONFIGURED:
        with ignoring(409):  # No wipe removes the class.
            cluster.add(vendors.device_config_map(devices), RUNTIME_CLASS)
    cluster.add(*world.nodes.values(), *world.quotas.values())
    running: dict[str, list[Json]] = {name: [] for name in world.nodes}
    tally: Counter[str] = Counter()
    compared: Counter[str] = Counter()  # By vendor: the records of the same cards.
    unexplained = []

    with contextlib.closing(SideBySide(processes, cluster, devices, list(world.nodes))) as both:
        for _ in range(PODS_PER_NODE):
            for name, node in world.nodes.items():
                case = Case(both, offered, node, world.pod(name), list(running[name]), world.quotas.get(name))
                reasons = {way: reason_for(case, way) for way in case.compare()}
                if problems := case.faults() + [way.value for way in reasons if not reasons[way]]:
                    unexplained.append(f"{'; '.join(problems)}\n  {case}")
                    continue
                tally.update(
                    list(reasons.values()) or ["placed alike" if case.answers[HAMI] else "refused alike"]
                )
                if case.on_same_cards:
                    compared[case.vendor.word] += 1
                if case.answers[CARDROOM] and dice.random() < 0.8:
                    by = HAMI if dice.random() < 0.5 and could_run_with_hamis_record(case) else CARDROOM
                    running[name].append(both.settle(case.edited(by), name, case.answers[by].record))
                    tally[f"left running by {by}"] += 1
            both.catch_up()
        print(*unexplained, f"{kind}: {dict(tally)}; records compared: {dict(compared)}", sep="\n")
        counted = both.counted_by_hami()

    count = len(unexplained)
    assert count == 0, "the pods that differ are in the captured output"
    # Other seeds, or fewer pods, may miss a vendor by chance.
    assert SEED or PODS < DEFAULT_PODS or compared.keys() == {vendor.word for vendor in offered}
    recorded: Counter[tuple[str, str]] = Counter()
    for pod in (pod for pods in running.values() for pod in pods):
        recorded.update({key: n for key, n in use_of(pod, offered).items() if key[1] != "devcore"})
    assert counted == +recorded


def test_each_difference_is_real(cluster: ControlPlane, processes: Processes) -> None:
    path_from("CARDROOM_HAMI_SCHEDULER")
    examples = {f"n{index}": known for index, known in enumerate(DIFFERENCES)}
    nodes, quotas = {}, {}
    for name, known in examples.items():
        nodes[name] = known.example.node(name)
        quotas[name] = vendors.quota(known.example.quota, name)
    cluster.add(*nodes.values(), *quotas.values())
    missed = []
    with contextlib.closing(SideBySide(processes, cluster, vendors.device_config(), list(nodes))) as both:
        for name, known in examples.items():
            running = []
            for index, earlier in enumerate(known.example.before):
                pod = earlier.pod(f"earlier{index}", name)
                running.append(both.settle(pod, name, both.ask_hami(pod, name).record))
                both.catch_up()
            case = Case(
                both, vendors.VENDORS, nodes[name], known.example.pod("p", name), running, quotas[name]
            )
            if known.way not in case.compare() or reason_for(case, known.way) != known.name or case.faults():
                missed.append(f"{known.name}\n  {case}")
    assert not missed, "\n".join(missed)


def test_ascends_settings(cluster: ControlPlane, processes: Processes) -> None:
    path_from("CARDROOM_HAMI_SCHEDULER")
    hiding = replace(ASCEND_310P, settings=ASCEND_310P.settings | {"overwriteEnv": True})
    scaled = replace(NEW_CHIP, settings={"memoryFactor": 2})
    offered = hiding, scaled, ASCEND
    devices = vendors.device_config(offered)
    devices["vnpus"]["hamiVnpuCore"] = True
    node = hiding.add_to(scaled.add_to(replace(ASCEND, card_cores=100).node("n1", 1), 1), 1)
    cluster.add(node, vendors.device_config_map(devices))

    def memory(answer: Answer, vendor: Vendor) -> int:
        return decode(answer.record[vendor.allocated])[0][0].mib

    with contextlib.closing(SideBySide(processes, cluster, devices, [])) as both:
        with_idle = {"containers": [hiding.container(mib=100), IDLE | {"name": "idle"}]}
        case = Case(both, offered, node, hiding.pod("hiding", spec=with_idle))
        assert case.compare() == [Way.KEYS] and case.edited(CARDROOM)["spec"]["containers"][1]["env"], case

        # The node has no annotation for soft splits. HAMi hides the chips of one kind even from a container
        # that asks for another kind, by the variable that all kinds share.
        case = Case(both, offered, node, ASCEND_SOFT.pod("soft", mib=100, cores=10))
        assert case.compare() == [Way.EDITS, Way.KEYS], case
        theirs = case.edited(HAMI)
        assert theirs["spec"]["containers"][0].pop("env") == [{"name": "ASCEND_VISIBLE_DEVICES"}]
        assert theirs == case.edited(CARDROOM)

        # HAMi rounds to a template before it applies the factor, and so charges a size that no template has.
        case = Case(both, offered, node, scaled.pod("scaled", mib=100))
        case.compare()
        assert [memory(case.answers[by], scaled) for by in (HAMI, CARDROOM)] == [12000, 6000]

        # Only HAMi's webhook rounds. Without it, HAMi charges less than the template that it hands out.
        unseen = ASCEND.pod("unseen", mib=100)
        answers = both.ask_hami(unseen, "n1"), both.ask_cardroom(unseen, "n1")
        assert [memory(answer, ASCEND) for answer in answers] == [100, 16384]
        assert all("vir05_1c_16g" in answer.record[ASCEND.chip_list] for answer in answers)
