"""cardroomctl plan --drain, on snapshots. test_live_moves.py compares it with real drains."""

from collections.abc import Sequence

import pytest

from harness import objects
from harness.api import Json
from harness.dialects import DIALECTS, HAMI, Dialect, terminating
from harness.gangs import SPELLINGS, policy
from harness.live import apart_from
from harness.programs import ctl, ctl_on

TWO_NODES = [*HAMI.node("n1", 1), *HAMI.node("n2", 1)]


def drain(bodies: Sequence[Json], *flags: str) -> Json:
    """Of n1, unless there are flags."""
    ran = ctl_on(bodies, "plan", *(flags or ["--drain", "n1"]), "-o", "json")
    assert ran.err == ""
    return dict(ran.json())


def fates(answer: Json) -> dict[str, str]:
    return {p["pod"].removeprefix("default/"): f"{p['fate']} {p['node']}".strip() for p in answer["pods"]}


def every_fate(dialect: Dialect) -> list[Json]:
    return [
        *dialect.node("n1", 2),
        *dialect.node("n2", 2),
        dialect.replica("web", 8000, 100),
        dialect.running("bare", 4000),
        dialect.replica("frozen", 1000),
        dialect.replica("huge", 16000, on="n1#1"),
        dialect.replica("agent", 0, kind="DaemonSet"),
        dialect.replica("low", 4000, on="n2#0"),
        dialect.replica("keep", 6000, 200, on="n2#0"),
        dialect.replica("big", 11000, 200, on="n2#1"),
        objects.budget("cold", {"app": "frozen"}, 0),
    ]


@pytest.mark.parametrize("dialect", DIALECTS, ids=[dialect.name for dialect in DIALECTS])
def test_every_fate_as_json(dialect: Dialect) -> None:
    answer = drain(every_fate(dialect))
    assert [(p["pod"], p["from"], p["fate"], p["node"], p["evictedFor"]) for p in answer["pods"]] == [
        ("default/agent", "n1", "STAYS", "", None),
        ("default/bare", "n1", "NOT_RECREATED", "", None),
        ("default/frozen", "n1", "BLOCKED", "", None),
        ("default/huge", "n1", "NO_PLACE", "", None),
        ("default/low", "n2", "MOVES", "n2", "default/web"),
        ("default/web", "n1", "MOVES", "n2", None),
    ]
    assert all(bool(pod["reason"]) == (pod["fate"] != "MOVES") for pod in answer["pods"])
    assert [(d["pod"], d["outcome"], d["cards"], d["victims"]) for d in answer["decisions"]] == [
        ("default/web", "PREEMPT", ["GPU-n2-0"], ["default/low"]),
        ("default/huge", "UNSCHEDULABLE", [], []),
        ("default/low", "PLACE", ["GPU-n2-1"], []),
    ]
    assert answer["blockingBudgets"] == [
        {"name": "default/cold", "allowedCount": 0, "pods": ["default/frozen"]}
    ]


def test_every_fate_as_a_table() -> None:
    ran = ctl_on(every_fate(HAMI), "plan", "--drain", "n1")
    assert max(map(len, ran.out.splitlines())) <= 100
    said = ran.text()
    assert said.startswith(
        "POD PRIORITY FROM OUTCOME NODE CARDS default/web 100 n1 PREEMPT n2 #0 GPU-n2-0 evict default/low "
    )
    assert "default/low 0 n2 PLACE n2 #1 GPU-n2-1" in said
    assert (
        "2 pods would move, 1 would be left without a place, 1 would be gone for good, "
        "1 could not be evicted, 1 would stay, as a DaemonSet's and mirror pods do. "
        "That includes 1 pod on other nodes, evicted to make room. "
        "kubectl drain evicts pods in no fixed order"
    ) in said
    assert said.endswith(
        "The drain would not end, because of default/cold. Nothing was changed. "
        "Not evicted default/frozen n1 disruption budget default/cold allows no eviction "
        "Left without a place default/huge n1 "
        "Gone for good, which kubectl drain does only with --force "
        "default/bare n1 it has no controller, so nothing creates it again"
    )


@pytest.mark.parametrize(("room", "moved", "blocked"), [(3, 3, 0), (1, 1, 1), (0, 0, 2)])
def test_budget_blocks_once_a_replacement_has_no_place(room: int, moved: int, blocked: int) -> None:
    pods = [HAMI.replica(f"web{card}", 16000, on=f"n1#{card}") for card in range(3)]
    spare = HAMI.node("n2", room) if room else []
    bodies = [*HAMI.node("n1", 3), *spare, *pods, objects.budget("web", {"app": "web"}, 1)]
    answer = drain(bodies)
    lost = ["NO_PLACE"] if blocked else []
    assert list(fates(answer).values()) == ["MOVES n2"] * moved + lost + ["BLOCKED"] * blocked
    assert [(b["allowedCount"], len(b["pods"])) for b in answer["blockingBudgets"]] == [(1, blocked)] * len(
        lost
    )
    verdict = "is used up by evicted pods" if blocked else "No disruption budget would block the drain."
    assert verdict in ctl_on(bodies, "plan", "--drain", "n1").text()


@pytest.mark.parametrize("priority", [50, 200], ids=["behind the replacement", "ahead of it"])
def test_pending_pod_that_loses_its_room_evicts(priority: int) -> None:
    bodies = [*TWO_NODES, *HAMI.node("n3", 1), HAMI.pending("p", 16000, priority)]
    bodies.append(HAMI.running("train", 16000, node="n3"))
    if priority < 100:
        bodies.append(HAMI.replica("web", 16000, 100))
    else:
        bodies[:1] = HAMI.node("n1", 2)
        bodies += [HAMI.replica("web", 1000, 100), HAMI.running("keep", 15000, 300, node="n2")]
    answer = drain(bodies)
    assert fates(answer) == {"web": "MOVES n2"}
    assert [(d["pod"], d["outcomeBefore"], d["victims"]) for d in answer["affected"]] == [
        ("default/p", "PLACE", ["default/train"])
    ]
    assert (
        "1 pending pod would fare otherwise, and evict 1 pod."
        in ctl_on(bodies, "plan", "--drain", "n1").text()
    )


def test_caveats_on_other_namespaces_unknown_controllers_and_pods_that_come_back() -> None:
    spark, agent = HAMI.replica("spark", 1000, kind="SparkApplication"), HAMI.replica("agent", 15000)
    agent["spec"]["tolerations"] = [{"operator": "Exists"}]
    bodies = [*TWO_NODES, spark, agent, HAMI.running("keep", 9000, node="n2")]
    said = ctl_on(bodies, "plan", "--drain", "n1").text()
    assert "would come back to a drained node: default/agent." in said
    assert "so they may be gone for good: default/spark." in said
    assert ctl_on(bodies, "plan", "--drain", "n1", "-n", "lab").text() == (
        "note: This is only the namespace lab, and leaves out 2 pods of others. "
        "The drain would evict no pod of this namespace."
    )


def test_pod_that_two_budgets_select_is_never_evicted() -> None:
    budgets = [objects.budget(name, {"app": "web"}, 5) for name in ("a", "b")]
    answer = drain([*TWO_NODES, HAMI.replica("web", 1000), *budgets])
    assert fates(answer) == {"web": "BLOCKED"} and "several" in answer["pods"][0]["reason"]
    assert [budget["name"] for budget in answer["blockingBudgets"]] == ["default/a", "default/b"]


@pytest.mark.parametrize(("rule", "fate"), [("AlwaysAllow", "MOVES n2"), ("IfHealthyBudget", "BLOCKED")])
def test_pod_that_is_not_ready_goes_as_its_budget_says(rule: str, fate: str) -> None:
    pod, budget = HAMI.replica("web", 1000), objects.budget("web", {"app": "web"}, 0)
    pod["status"]["conditions"] = [{"type": "Ready", "status": "False"}]
    budget["spec"]["unhealthyPodEvictionPolicy"] = rule
    budget["status"]["currentHealthy"] -= 1
    assert fates(drain([*TWO_NODES, pod, budget])) == {"web": fate}


@pytest.mark.parametrize(
    "flags", [["--drain", "n1", "--drain", "n2"], ["--drain", "n2,n1,n1"], ["--drain", "node/n1", "node/n2"]]
)
def test_no_pod_moves_to_another_drained_node(flags: list[str]) -> None:
    bodies = [*TWO_NODES, *HAMI.node("n3", 1), HAMI.replica("a", 4000), HAMI.replica("b", 12000, on="n2#0")]
    assert fates(drain(bodies)) == {"a": "MOVES n2"}
    assert fates(drain(bodies, *flags)) == {"a": "MOVES n3", "b": "MOVES n3"}


@pytest.mark.parametrize(
    ("spec", "fate"),
    [
        ({}, "MOVES n2"),
        ({"nodeSelector": {"kubernetes.io/hostname": "n1"}}, "NO_PLACE"),
        ({"affinity": apart_from("other", "kubernetes.io/hostname")}, "NO_PLACE"),
        ({"affinity": apart_from("web", "kubernetes.io/hostname")}, "MOVES n2"),
    ],
)
def test_replacement_keeps_the_rules_of_its_pod(spec: Json, fate: str) -> None:
    pod = HAMI.replica("web", 1000)
    pod["spec"] |= spec
    assert fates(drain([*TWO_NODES, pod, HAMI.running("other", 1000, node="n2")])) == {"web": fate}


@pytest.mark.parametrize(("priority", "fate"), [(200, "NO_PLACE"), (100, "NO_PLACE"), (50, "MOVES n2")])
def test_pod_that_is_pending_already_has_its_turn(priority: int, fate: str) -> None:
    bodies = [*TWO_NODES, HAMI.replica("web", 16000, 100), HAMI.pending("early", 16000, priority)]
    assert fates(drain(bodies)) == {"web": fate}


def test_victim_without_a_place_or_a_controller() -> None:
    victims = [HAMI.replica("low", 8000, on="n2#0"), HAMI.running("bare", 8000, node="n2")]
    bodies = [*TWO_NODES, HAMI.replica("web", 16000, 100), *victims]
    assert fates(drain(bodies)) == {"bare": "NOT_RECREATED", "low": "NO_PLACE", "web": "MOVES n2"}
    said = ctl_on(bodies, "plan", "--drain", "n1").text()
    assert "default/low n2 it is evicted for default/web " in said
    assert "default/bare n2 it is evicted for default/web, and it has no controller" in said
    assert fates(drain([*bodies, policy(mode="Never")])) == {"web": "NO_PLACE"}


def test_pod_without_a_gpu_moves_too() -> None:
    bodies = [*HAMI.node("n1", 1), objects.plain_node("c1"), HAMI.replica("web", 0)]
    assert fates(drain(bodies)) == {"web": "MOVES c1"}
    assert "its scheduler may choose another node" in ctl_on(bodies, "plan", "--drain", "n1").text()


def test_gang_that_loses_a_member_is_named() -> None:
    members = [HAMI.replica(f"w{index}", 16000, on=f"n{index}#0") for index in (1, 2)]
    SPELLINGS["koordinator-annotations"]("train", 2, members)
    bodies = [*TWO_NODES, *members]
    assert [(p["pod"], p["brokenGroup"]) for p in drain(bodies)["pods"]] == [("default/w1", "default/train")]
    assert "cannot do without: default/train." in ctl_on(bodies, "plan", "--drain", "n1").text()


def test_selector_narrows_the_drain_and_namespace_only_the_answer() -> None:
    theirs = HAMI.replica("theirs", 8000, 10)
    theirs["metadata"]["namespace"] = "lab"
    bodies = [*TWO_NODES, HAMI.replica("ours", 8000), theirs, HAMI.running("keep", 8000, 50, node="n2")]
    assert fates(drain(bodies, "--drain=n1", "-l", "app=ours")) == {"ours": "MOVES n2"}
    assert fates(drain(bodies, "--drain=n1", "-n", "default")) == {"ours": "NO_PLACE"}
    bodies.append(objects.budget("cold", {"app": "ours"}, 0))
    assert fates(drain(bodies, "--drain=n1", "-n", "lab")) == {"lab/theirs": "MOVES n2", "ours": "BLOCKED"}


def test_pods_that_have_ended_or_are_leaving_need_no_place() -> None:
    done = HAMI.replica("done", 1000, kind="Job")
    done["status"]["phase"] = "Succeeded"
    bodies = [*TWO_NODES, done, terminating(HAMI.replica("leaving", 1000))]
    assert drain(bodies) == {"decisions": [], "pods": [], "affected": [], "blockingBudgets": []}
    assert ctl_on(bodies, "plan", "--drain", "n1").text() == "The drain would evict no pod."


def test_long_lists_are_shortened() -> None:
    bodies = [*TWO_NODES, *(HAMI.running(f"bare{index:02}", 0) for index in range(15))]
    assert ctl_on(bodies, "plan", "--drain", "n1").text().endswith("and 3 more; --all lists them")
    assert ctl_on(bodies, "plan", "--drain", "n1", "--all").text().count("default/bare") == 15


@pytest.mark.parametrize(
    ("flags", "code", "said"),
    [
        (["--drain", "n1", "--drain", "nowhere"], 1, 'there is no node "nowhere"'),
        (["--drain", "n1", "-f", "job.yaml"], 2, "excludes"),
        (["--drain", "n1", "-l", "a=b=c"], 2, "--selector"),
    ],
)
def test_mistakes(flags: list[str], code: int, said: str) -> None:
    ran = ctl_on(TWO_NODES, "plan", *flags)
    assert (ran.code, ran.out) == (code, "") and said in ran.err


def test_server_is_no_source_for_a_drain() -> None:
    ran = ctl("plan", "--drain", "n1", "--server", "unix:/nonexistent")
    assert (ran.code, ran.out) == (2, "") and "leave --server out" in ran.err
