"""What `plan --drain` and `defrag` predict comes true with a real kubectl, controllers and schedulers.

Volcano and koord-scheduler are skipped unless the harness finds them. CARDROOM_SEEDS sets the number of
random clusters.
"""

import contextlib
import os
import random
import re
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pytest

from harness import controllers, objects
from harness.api import NODES, PODS, ApiError, Json
from harness.control_plane import ControlPlane
from harness.dialects import CARD_MIB
from harness.hosts import Host, KoordScheduler, KubeScheduler, Volcano
from harness.kubelet import Kubelet
from harness.moves import PENDING, App, Stage, app_of, place, place_of
from harness.processes import Process, Processes, tool
from harness.programs import Ran, ctl
from harness.waiting import TIMEOUT

HOSTS: dict[str, type[Host]] = {"kube": KubeScheduler, "volcano": Volcano, "koord": KoordScheduler}
SEEDS = range(int(os.environ.get("CARDROOM_SEEDS", 2)))
under_every_scheduler = pytest.mark.parametrize("stage", HOSTS, indirect=True)


@pytest.fixture
def stage(
    request: pytest.FixtureRequest,
    processes: Processes,
    cluster: ControlPlane,
    kubelet: Kubelet,
    monkeypatch: pytest.MonkeyPatch,
    tmp_path: Path,
) -> Iterator[Stage]:
    monkeypatch.setenv("KUBECACHEDIR", str(tmp_path / "kubectl"))
    monkeypatch.setenv("PATH", f"{Path(tool('kubectl')).parent}:{os.environ['PATH']}")
    with contextlib.closing(HOSTS[getattr(request, "param", "kube")](processes, cluster, kubelet)) as host:
        yield Stage(host, processes)


def ask(stage: Stage, *arguments: str) -> Ran:
    ran = ctl(*arguments, "--kubeconfig", stage.host.cluster.kubeconfig)
    assert (ran.code, ran.err) == (0, "")
    return ran


def unchanged(pods: dict[str, Json]) -> dict[str, str]:
    """As `Stage.seen` would have them, by "namespace/name"."""
    return {
        name: f"{app_of(pod)} " + (f"stays on {place_of(pod)}" if pod["spec"].get("nodeName") else PENDING)
        for name, pod in pods.items()
    }


def changes(lines: Sequence[str]) -> list[str]:
    return sorted(line for line in lines if " stays on " not in line)


def predict_drain(stage: Stage, *nodes: str) -> tuple[Json, list[str]]:
    """The answer, and what it means for each pod."""
    pods = stage.remember()
    answer = ask(stage, "plan", *(f"--drain={node}" for node in nodes), "-o", "json").json()
    lines = unchanged(pods)
    decisions = {decision["pod"]: decision for decision in answer["decisions"]}
    for pod in answer["pods"]:
        name, app = pod["pod"], app_of(pods[pod["pod"]])
        if pod["fate"] == "MOVES":
            lines[name] = f"{app} moves to {place(pod['node'], decisions[name]['cards'])}"
        elif pod["fate"] == "NO_PLACE":
            lines[name] = f"{app} {PENDING}"
        elif pod["fate"] == "NOT_RECREATED":
            del lines[name]
    return answer, list(lines.values())


def start_drain(stage: Stage, processes: Processes, *nodes: str) -> Process:
    flags = [f"--kubeconfig={stage.host.cluster.kubeconfig}", "--ignore-daemonsets", "--force"]
    return processes.start("kubectl", ["kubectl", "drain", *nodes, *flags])


def fates(answer: Json) -> dict[str, str]:
    return {pod["pod"].removeprefix("default/"): pod["fate"] for pod in answer["pods"]}


@under_every_scheduler
def test_drain_with_a_victim_a_bare_pod_and_one_without_a_place(stage: Stage, processes: Processes) -> None:
    apps = [
        App("web", ["n1#0"], 8000, 100),
        App("bare", ["n1#0"], 4000, kind=""),
        App("huge", ["n1#1"], 16000, kind="StatefulSet"),
        App("low", ["n2#0"], 4000),
        App("keep", ["n2#0"], 6000, 200),
        App("big", ["n2#1"], 11000, 200),
    ]
    stage.begin(stage.nodes(n1=2, n2=2), apps)
    answer, lines = predict_drain(stage, "n1")
    assert changes(lines) == ["huge is pending", "low moves to n2#1", "web moves to n2#0"]
    assert fates(answer)["bare-0"] == "NOT_RECREATED"
    assert [(pod["pod"], pod["evictedFor"]) for pod in answer["pods"] if pod["evictedFor"]] == [
        ("default/low-0", "default/web-0")
    ]
    assert start_drain(stage, processes, "n1").wait() == 0
    stage.expect(lines)


def test_drain_of_several_nodes(stage: Stage, processes: Processes) -> None:
    """Drained alone, n1 would send its pod to n2."""
    apps = [
        App("first", ["n1#0"], 12000),
        App("second", ["n2#0"], 4000, kind="StatefulSet"),
        App("whole", ["p1"], gpus=3, kind="StatefulSet"),
        App("keep", ["n3#0"], 12000, 200),
        App("small", ["n3#1"], 1000, 200),
        App("agent", ["n1"], kind=""),
    ]
    plain = [objects.plain_node("p1", 4), objects.plain_node("p2", 4)]
    stage.begin([*stage.nodes(n1=1, n2=1, n3=2), *plain], apps)
    daemons = controllers.deployment(objects.pod("agent"))
    daemons["kind"] = "DaemonSet"
    del daemons["spec"]["replicas"]
    uid = stage.api.create(daemons)["metadata"]["uid"]
    owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent", "uid": uid, "controller": True}
    stage.api.patch(PODS, "agent-0", {"metadata": {"ownerReferences": [owner]}})

    assert changes(predict_drain(stage, "n1")[1]) == ["first moves to n2#0"]
    answer, lines = predict_drain(stage, "n1", "n2", "p1")
    assert changes(lines) == ["first moves to n3#1", "second moves to n3#0", "whole moves to p2"]
    assert fates(answer)["agent-0"] == "STAYS"
    assert start_drain(stage, processes, "n1", "n2", "p1").wait() == 0
    stage.expect(lines)


def test_budgets_that_block_a_drain_and_one_that_slows_it(stage: Stage, processes: Processes) -> None:
    """These pods are created by their controllers, and placed by Cardroom while n1 is the only node."""
    stage.begin([objects.hami_node("n1", 1, card_mib=40000)])
    workloads = [
        controllers.deployment(objects.pod("frozen", mib=1000)),
        controllers.deployment(objects.pod("stuck", mib=17000), 2),
        controllers.deployment(objects.pod("slow", mib=1000), 2),
        controllers.job(objects.pod("batch", mib=1000)),
    ]
    stage.host.submit(*workloads)
    controllers.wait_until_running(stage.api, workloads)
    stage.host.given(*stage.nodes(n2=1))
    for app, healthy, allowed in (("frozen", 1, 0), ("stuck", 2, 1), ("slow", 2, 1)):
        stage.host.submit(controllers.kept_budget(app, {"app": app}, minAvailable=healthy - allowed))
        controllers.wait_until_counted(stage.api, app, healthy)

    answer, lines = predict_drain(stage, "n1")
    assert changes(lines) == ["batch moves to n2#0", *["slow moves to n2#0"] * 2, "stuck is pending"]
    assert [(budget["name"], budget["allowedCount"]) for budget in answer["blockingBudgets"]] == [
        ("default/frozen", 0),
        ("default/stuck", 1),
    ]
    stage.host.kubelet.hold_starts()
    drain = start_drain(stage, processes, "n1")
    drain.wait_for_output(r'error when evicting pods/"slow-.*disruption budget')
    stage.host.kubelet.resume_starts()
    stage.expect(lines)
    left = [pod["metadata"]["name"] for pod in stage.api.list(PODS, fieldSelector="spec.nodeName=n1")]
    assert drain.running and len(left) == 2
    for name in left:
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        with pytest.raises(ApiError, match="429.*disruption budget"):
            stage.api.call("POST", PODS.path("default", name, "eviction"), eviction)


def random_cluster(dice: random.Random, fullest: int, priorities: Sequence[int]) -> tuple[Json, list[App]]:
    """The nodes' numbers of cards, and apps of one pod that fill each card to at most `fullest` MiB."""
    nodes = {f"n{index}": dice.randint(2, 3) for index in range(dice.randint(3, 4))}
    apps: list[App] = []
    ages = dice.sample(range(600, 36000, 300), 100)
    for node, card in ((node, card) for node, count in nodes.items() for card in range(count)):
        free = fullest
        for _ in range(dice.randint(1, 3)):
            mib = dice.choice([size for size in (0, 2000, 3000, 4000, 6000, 8000) if size <= free][-5:])
            free -= mib
            kind = dice.choices(["ReplicaSet", "StatefulSet", ""], [5, 4, 1])[0]
            more: Json = {"kind": kind, "cores": dice.choice([0, 0, 20]), "age_seconds": ages.pop()}
            if mib:
                apps.append(
                    App(f"app{len(apps):02}", [f"{node}#{card}"], mib, dice.choice(priorities), **more)
                )
    return nodes, apps


@pytest.mark.parametrize("seed", SEEDS)
def test_random_drain(stage: Stage, processes: Processes, seed: int) -> None:
    """kubectl evicts a node's pods at once, so their replacements come in any order, and the earlier one has
    the first choice. Here a gate lets them through in the order of the prediction.
    """
    dice = random.Random(seed)
    nodes, apps = random_cluster(dice, CARD_MIB, [0, 0, 10, 100])
    drained = dice.sample(sorted(nodes), len(nodes) - 2)
    apps = [replace(app, priority=200) if app.places[0].startswith(drained[0]) else app for app in apps]
    stage.begin(stage.nodes(**nodes), apps, gated=True)
    answer, lines = predict_drain(stage, *drained)
    assert changes(lines)
    assert start_drain(stage, processes, *drained).wait() == 0
    for decision in answer["decisions"]:
        stage.take_turn(re.sub(r"^default/|-0$", "", decision["pod"]), starts=bool(decision["node"]))
    stage.expect(lines)


def defrag(stage: Stage, *goal: str) -> tuple[Json, list[str]]:
    """Runs the commands that it prints. Returns its answer and what changed, once that is as predicted."""
    pods = stage.remember()
    answer = ask(stage, "defrag", *goal, "-o", "json").json()
    assert answer["outcome"] == "MOVE"
    lines = unchanged(pods)
    for move in answer["moves"]:
        assert place(move["from"], move["fromCards"]) == place_of(pods[move["pod"]])
        lines[move["pod"]] = f"{app_of(pods[move['pod']])} moves to {place(move['node'], move['cards'])}"
    for room in answer["placements"] if goal[0] == "--for" else []:
        lines[room["pod"]] = f"{app_of(pods[room['pod']])} moves to {place(room['node'], room['cardIds'])}"

    for line in re.findall(r"^  (kubectl .*|# .*)", ask(stage, "defrag", *goal).out, re.MULTILINE):
        subprocess.run(["sh", "-c", line], check=True, timeout=TIMEOUT)
        if line.startswith("# Wait until that is gone"):
            stage.wait_until_gone()
        elif line.startswith("#"):
            stage.wait_until_replaced()
    stage.expect(list(lines.values()))
    assert not any(node["spec"].get("unschedulable") for node in stage.api.list(NODES))
    return answer, changes(list(lines.values()))


def free_cards(stage: Stage, count: int) -> tuple[Json, list[str]]:
    """As `defrag`, and then a pod of so many whole cards gets the room, and evicts nobody."""
    answer, changed = defrag(stage, "--cards", str(count))
    lines = list(unchanged(stage.remember()).values())
    whole = App("proof", [], CARD_MIB if answer["cards"] else 0, gpus=count)
    stage.host.submit(stage.pending(whole))
    stage.expect([*lines, f"proof moves to {place(answer['node'], answer['cards'])}"])
    return answer, changed


def add_refused(stage: Stage, app: App) -> None:
    stage.host.submit(stage.pending(app))
    stage.host.wait_until(app.name, "refused", lambda pod: objects.condition(pod, "PodScheduled"))


@under_every_scheduler
def test_defrag_for_a_pod(stage: Stage) -> None:
    apps = [
        App("web", ["n1#0"], 6000),
        App("db", ["n1#0"], 4000, kind="StatefulSet"),
        App("bare", ["n2#0"], 10000, kind=""),
        App("other", ["n2#1"], 12000, kind=""),
    ]
    stage.begin(stage.nodes(n1=1, n2=2), apps)
    add_refused(stage, App("large", [], CARD_MIB))
    _, changed = defrag(stage, "--for", "large")
    assert changed == ["db moves to n2#1", "large moves to n1#0", "web moves to n2#0"]


@under_every_scheduler
@pytest.mark.parametrize("kind", ["ReplicaSet", "StatefulSet"])
def test_defrag_within_one_node(stage: Stage, kind: str) -> None:
    """A ReplicaSet replaces a pod while it terminates, and a StatefulSet once it is gone."""
    stage.begin(stage.nodes(n1=2), [App("a", ["n1#0"], 4000, kind=kind), App("b", ["n1#1"], 6000, kind="")])
    stage.host.kubelet.termination_delay = 0.3
    answer, changed = free_cards(stage, 1)
    assert changed == ["a moves to n1#1"] and answer["moves"][0]["needsUncordon"]


def test_defrag_moves_a_gang_whole(stage: Stage) -> None:
    apps = [
        App("train", ["n1#0", "n2#0"], 6000, kind="StatefulSet", gang=True),
        App("bare", ["n2#1", "n3#0"], 9000, kind=""),
    ]
    stage.begin(stage.nodes(n1=1, n2=2, n3=1), apps)
    answer, changed = free_cards(stage, 1)
    assert [move["step"] for move in answer["moves"]] == [1, 1] and len(changed) == 2


def test_defrag_on_plain_nodes(stage: Stage) -> None:
    apps = [App("one", ["p1"], gpus=1), App("two", ["p2"], gpus=2), App("bare", ["p3"], gpus=3, kind="")]
    stage.begin([objects.plain_node(name, 4) for name in ("p1", "p2", "p3")], apps)
    answer, changed = free_cards(stage, 4)
    assert (answer["node"], changed) == ("p1", ["one moves to p3"])


@pytest.mark.parametrize("seed", SEEDS)
def test_random_defrag(stage: Stage, seed: int) -> None:
    """For as many cards as can be freed: with an odd seed, for a pod that wants them."""
    nodes, apps = random_cluster(random.Random(seed), 11000, [0, 10, 100])
    stage.begin(stage.nodes(**nodes), apps)
    count = next(
        count for count in (3, 2, 1) if ask(stage, "defrag", f"--cards={count}", "-o", "json").json()["moves"]
    )
    if seed % 2:
        add_refused(stage, App("large", [], CARD_MIB, gpus=count))
        defrag(stage, "--for", "large")
    else:
        free_cards(stage, count)
