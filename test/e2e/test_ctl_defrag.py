"""cardroomctl defrag, on snapshots. test_live_moves.py makes its moves on a real cluster."""

import re
import shlex
from collections.abc import Sequence

import pytest

from harness import objects
from harness.api import Json
from harness.dialects import DIALECTS, HAMI, Dialect, stored
from harness.gangs import SPELLINGS
from harness.programs import ctl_on


def defrag(bodies: Sequence[Json], *flags: str) -> Json:
    ran = ctl_on(bodies, "defrag", *flags, "-o", "json")
    assert ran.err == ""
    return dict(ran.json())


def moved(answer: Json) -> list[str]:
    return [move["pod"].removeprefix("default/") for move in answer["moves"]]


def commands(bodies: Sequence[Json], *flags: str) -> list[str]:
    return re.findall(r"^  (kubectl .*|# .*)", ctl_on(bodies, "defrag", *flags).out, re.MULTILINE)


def scattered(dialect: Dialect = HAMI) -> list[Json]:
    """Only n1 can be emptied, and each of its pods fits beside one of n2's."""
    return [
        *dialect.node("n1", 2),
        *dialect.node("n2", 2),
        dialect.replica("small", 4000, 10),
        dialect.replica("large", 6000, 500, on="n1#1", kind="StatefulSet"),
        dialect.running("bare0", 10000, node="n2"),
        dialect.running("bare1", 12000, node="n2", card=1),
    ]


@pytest.mark.parametrize("dialect", DIALECTS, ids=[dialect.name for dialect in DIALECTS])
def test_moves_as_json(dialect: Dialect) -> None:
    answer = defrag(scattered(dialect), "--cards", "2")
    assert (answer["outcome"], answer["node"], answer["cards"]) == ("MOVE", "n1", ["GPU-n1-0", "GPU-n1-1"])
    fields = ("step", "pod", "priority", "gpuShareMillis", "from", "fromCards", "node", "cards")
    assert [tuple(move[field] for field in fields) for move in answer["moves"]] == [
        (1, "default/large", 500, 375, "n1", ["GPU-n1-1"], "n2", ["GPU-n2-0"]),
        (2, "default/small", 10, 250, "n1", ["GPU-n1-0"], "n2", ["GPU-n2-1"]),
    ]
    assert (answer["cordonedNodes"], answer["provenOptimal"], answer["fixedPods"]) == (["n1"], True, [])
    assert (answer["cost"]["victimCount"], answer["cost"]["gpuShareMillis"]) == (2, 625)
    assert moved(defrag(scattered(dialect), "--cards", "1")) == ["small"]


def test_moves_as_a_table_with_their_commands() -> None:
    said = ctl_on(scattered(), "defrag", "--cards", "2").text()
    assert re.match(
        r"2 moves would free 2 whole cards on n1 \(#0 GPU-n1-0, #1 GPU-n1-1\)\. "
        r"STEP POD PRIORITY AT RISK FROM TO CARDS "
        r"1 default/large 500 [\d.]+ GPU-hours n1 n2 #0 GPU-n2-0 "
        r"2 default/small 10 [\d.]+ GPU-hours n1 n2 #1 GPU-n2-1 "
        r"cost 2 moves, 0.625 cards, [\d.]+ GPU-hours at risk; proven cheapest .* Nothing was changed\.$",
        said,
    )
    assert commands(scattered(), "--cards", "2") == [
        "kubectl cordon n1",
        "kubectl delete pod --wait=false -n default large",
        "# Wait until what replaces it runs.",
        "kubectl delete pod --wait=false -n default small",
        "# Wait until what replaces it runs.",
        "kubectl uncordon n1",
    ]


def test_names_in_commands_stay_one_word() -> None:
    bodies = scattered()
    bodies[2]["metadata"]["name"] = name = "it's $(a); b"
    deletion = shlex.split(commands(bodies, "--cards", "1")[1], comments=True)
    assert deletion == ["kubectl", "delete", "pod", "--wait=false", "-n", "default", name]


def test_room_for_a_pod_and_a_rival_for_it() -> None:
    bodies = [*scattered(), HAMI.pending("p", 16000)]
    answer = defrag(bodies, "--for", "p")
    assert (moved(answer), answer["node"], answer["cards"]) == (["small"], "n1", ["GPU-n1-0"])
    said = ctl_on(bodies, "defrag", "--for", "default/p").text()
    assert said.startswith("1 move would make room for default/p on n1 (#0 GPU-n1-0).")
    assert "RIVAL" not in [reason["code"] for reason in answer["reasons"]]
    said = ctl_on([*bodies, HAMI.pending("first", 16000, 5)], "defrag", "--for", "p").text()
    assert "note the pending pod default/first would take room there first" in said


def test_rival_that_evicts_for_the_rest_and_one_for_room_that_is_free() -> None:
    bodies = [
        *HAMI.node("n1", 1),
        *HAMI.node("n2", 1),
        HAMI.replica("small", 4000),
        HAMI.running("bare", 6000),
        HAMI.running("keep", 11000, 100, node="n2"),
        HAMI.pending("p", 9000),
        HAMI.pending("first", 16000, 50),
    ]
    assert "default/first would take room there first" in ctl_on(bodies, "defrag", "--for", "p").text()
    said = ctl_on([*HAMI.node("n1", 1), HAMI.pending("first", 100)], "defrag", "--cards", "1").text()
    assert said.startswith("No move is needed") and "default/first would take room there first" in said


def test_room_for_a_gang() -> None:
    members = [HAMI.pending(f"w{index}", 16000) for index in range(2)]
    SPELLINGS["koordinator-annotations"]("train", 2, members)
    answer = defrag([*scattered(), *members], "--for", "w1")
    assert (answer["gang"], moved(answer)) == ("default/train", ["large", "small"])
    assert sorted(placement["pod"] for placement in answer["placements"]) == ["default/w0", "default/w1"]


def test_gang_moves_whole_and_in_one_step() -> None:
    bodies = scattered()
    SPELLINGS["koordinator-annotations"]("train", 2, bodies[2:4])
    answer = defrag(bodies, "--cards", "1")
    assert [(move["step"], move["group"]) for move in answer["moves"]] == [(1, "default/train")] * 2
    assert [
        line.split()[1] for line in commands(bodies, "--cards", "1")
    ] == "cordon delete delete Wait uncordon".split()


def test_move_within_a_node_lifts_the_cordon_once_the_pod_is_gone() -> None:
    bodies = [*HAMI.node("n1", 2), HAMI.replica("a", 4000), HAMI.running("b", 6000, card=1)]
    assert commands(bodies, "--cards", "1") == [
        "kubectl cordon n1",
        "kubectl delete pod --wait=false -n default a",
        "# Wait until that is gone. What replaces it needs the node.",
        "kubectl uncordon n1",
        "# Wait until what replaces it runs.",
    ]


@pytest.mark.parametrize(("priority", "moves"), [(0, []), (100, ["a"])])
def test_no_replacement_may_preempt_while_its_node_is_cordoned(priority: int, moves: list[str]) -> None:
    on_n1 = [HAMI.replica("a", 4000, 100), HAMI.running("b", 6000, 100, card=1)]
    bodies = [*HAMI.node("n1", 2), *HAMI.node("n2", 1), *on_n1, HAMI.running("c", 16000, priority, node="n2")]
    assert moved(defrag(bodies, "--cards", "1")) == moves


def test_no_move_is_needed() -> None:
    bodies = [*scattered(), *HAMI.node("n3", 1)]
    answer = defrag(bodies, "--cards", "1")
    assert (answer["outcome"], answer["node"], answer["moves"]) == ("PLACE", "n3", [])
    said = ctl_on(bodies, "defrag", "--cards", "1").text()
    assert said.startswith("No move is needed for 1 whole card on n3") and "kubectl" not in said


@pytest.mark.parametrize(
    ("in_the_way", "why"),
    [
        ([HAMI.running("a", 4000)], "it has no controller"),
        ([HAMI.replica("a", 4000, kind="Workflow")], "its controller is not known to replace"),
        ([HAMI.replica("a", 9000)], "no node has free room for it"),
        ([HAMI.replica("a", 4000), objects.budget("cold", {"app": "a"}, 0)], "budget default/cold"),
        ([HAMI.replica("a", 5000), HAMI.replica("b", 5000)], "do not all find a place"),
    ],
)
def test_what_is_in_the_way_is_named(in_the_way: list[Json], why: str) -> None:
    bodies = [*HAMI.node("n1", 1), *HAMI.node("n2", 1), HAMI.running("z", 8000, 900, node="n2"), *in_the_way]
    flags = ["--cards", "1", "-l", "kubernetes.io/hostname=n1"]
    answer = defrag(bodies, *flags)
    assert (answer["outcome"], answer["moves"], answer["provenOptimal"]) == ("UNSCHEDULABLE", [], True)
    assert (
        answer["fixedPods"][0]["pod"] in ("default/a", "default/b")
        and why in answer["fixedPods"][0]["reason"]
    )
    said = ctl_on(bodies, "defrag", *flags).text()
    assert re.match(f"No moves would make room for 1 whole card: .* In the way, .* n1 .*{why}", said)


def test_more_cards_than_any_node_has() -> None:
    answer = defrag(scattered(), "--cards", "3")
    assert (answer["outcome"], answer["provenOptimal"], answer["fixedPods"]) == ("UNSCHEDULABLE", True, [])


def test_model_and_selector_choose_the_node() -> None:
    plain = objects.plain_node("p1", 1, labels={"nvidia.com/gpu.product": "NVIDIA-H100"})
    bodies = [*scattered(), objects.hami_node("t1", 1, model="NVIDIA-Tesla T4"), plain]
    for flags, node, moves in (
        (["--model", "t4"], "t1", []),
        (["--model", "h100"], "p1", []),
        (["--model", "l40s"], "n1", ["small"]),
        (["--model", "a100"], "", []),
        (["-l", "kubernetes.io/hostname notin (t1,p1)"], "n1", ["small"]),
    ):
        answer = defrag(bodies, "--cards", "1", *flags)
        assert (answer["node"], moved(answer)) == (node, moves), flags


def test_cordoned_node_neither_is_the_room_nor_takes_a_pod() -> None:
    bodies = scattered()
    bodies[1]["spec"]["unschedulable"] = True
    spare = objects.hami_node("n3", 2) | {"spec": {"unschedulable": True}}
    assert defrag([*bodies, spare], "--cards", "2")["outcome"] == "UNSCHEDULABLE"


def test_plain_gpus() -> None:
    def on(node: str, name: str, gpus: int) -> Json:
        return objects.owned_by(objects.running(stored(objects.pod(name, gpus=gpus)), node), "Job")

    bodies = [
        objects.plain_node("p1", 4),
        objects.plain_node("p2", 4),
        on("p1", "one", 1),
        on("p2", "two", 2),
    ]
    answer = defrag(bodies, "--cards", "4")
    assert (answer["node"], answer["placements"][0]["wholeGpuCount"], moved(answer)) == ("p1", 4, ["one"])


def test_pod_without_a_gpu_moves_to_free_cpu() -> None:
    hog = objects.owned_by(HAMI.running("hog", 0, cpu="6"), "ReplicaSet")
    bodies = [*HAMI.node("n1", 1, "8"), objects.plain_node("c1"), hog, HAMI.pending("p", 8000, cpu="4")]
    answer = defrag(bodies, "--for", "p")
    assert (moved(answer), answer["moves"][0]["node"], answer["cordonedNodes"]) == (["hog"], "c1", ["n1"])


@pytest.mark.parametrize(
    ("flags", "code", "said"),
    [
        ([], 2, "--cards N or --for POD"),
        (["--cards", "0"], 2, "--cards"),
        (["--cards", "-1"], 2, "--cards"),
        (["--cards", "two"], 2, "--cards"),
        (["--cards", "1", "--for", "p"], 2, "excludes"),
        (["--for", "p", "--model", "t4"], 2, "--model requires --cards"),
        (["--for", "nobody"], 1, "default/nobody"),
        (["--for", "small"], 1, "n1"),
    ],
)
def test_mistakes(flags: list[str], code: int, said: str) -> None:
    ran = ctl_on(scattered(), "defrag", *flags)
    assert (ran.code, ran.out) == (code, "") and said in ran.err
