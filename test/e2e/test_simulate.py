"""cardroomctl simulate."""

from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness.api import Json
from harness.programs import Ran, ctl

NODES = "sn,cpu_milli,memory_mib,gpu,model\n" + "n,64000,262144,4,T4\n" * 5
PODS = "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec\na,1000,1024,1,600,\nb,1000,1024,1,600,T4|A10\n"


def figures(ran: Ran, name: str) -> dict[str, float]:
    policies: list[Json] = ran.json()["policies"]
    return {policy["policy"]: policy[name]["mean"] for policy in policies}


def simulate(folder: Path, *flags: str | Path, nodes: str = NODES, pods: str = PODS) -> Ran:
    (folder / "nodes.csv").write_text(nodes)
    (folder / "pods<&>.csv").write_text(pods)
    return ctl(
        "simulate", "--nodes", folder / "nodes.csv", "--pods", folder / "pods<&>.csv", "--runs", "1", *flags
    )


def test_tight_beats_both_baselines_on_the_generated_workload_and_a_seed_repeats() -> None:
    ran = ctl("simulate", "--runs", "2", "-o", "json")
    allocated = figures(ran, "allocatedAt100")
    assert allocated["tight"] > max(allocated["fgd"], allocated["bestfit"]) > 80
    assert ctl("simulate", "--runs", "2", "-o", "json") == ran


def test_tight_strands_less_mig_room_than_hami_and_allocates_more() -> None:
    ran = ctl("simulate", "--mode", "mig", "--runs", "1", "--hours", "6", "-o", "json")
    stranded, allocated = figures(ran, "strandedPercent"), figures(ran, "allocatedPercent")
    assert 0 < stranded["tight"] < min(stranded["hami"], stranded["hami-binpack"]) * 0.6
    assert allocated["tight"] > max(allocated["hami"], allocated["hami-binpack"])
    assert "needs --mode preemption" in ctl("simulate", "--mode", "mig", "--gangs", "5").err


def test_a_known_answer_as_a_table_and_a_plot(tmp_path: Path) -> None:
    """No two pods share a card, so every policy ends at 60%."""
    ran = simulate(
        tmp_path, "--policies", "tight,binpack,spread,fgd,bestfit", "--plot", tmp_path / "plot.svg"
    )
    rows = [line.split() for line in ran.out.splitlines()[3:8]]
    assert [row[1:] for row in rows] == [["60.00"] * 3] * 5
    assert "no node has the model" in ran.err and "A10" in ran.err
    assert "pods<&>.csv" in "".join(ElementTree.parse(tmp_path / "plot.svg").getroot().itertext())


def test_preemption_over_time(tmp_path: Path) -> None:
    flags = ["--mode", "preemption", "--runs", "1", "--max-nodes", "12", "--hours", "6", "-o", "json"]
    ran = ctl("simulate", *flags, "--load", "130", "--plot", tmp_path / "plot.svg")
    lost = figures(ran, "lostGpuHours")
    assert (
        list(lost) == ["cardroom", "fewest-victims", "lowest-first", "give-back"] and min(lost.values()) > 0
    )
    assert "give-back" in "".join(ElementTree.parse(tmp_path / "plot.svg").getroot().itertext())
    assert set(figures(ctl("simulate", *flags, "--load", "5"), "victims").values()) == {0}


def test_kept_room_shortens_the_wait_of_large_jobs(tmp_path: Path) -> None:
    """One job in a hundred needs a whole node, and the others one card."""
    (tmp_path / "nodes.csv").write_text("gpu\n" + "8\n" * 8)
    (tmp_path / "pods.csv").write_text("num_gpu\n8\n" + "1\n" * 99)
    files: list[str | Path] = ["--nodes", tmp_path / "nodes.csv", "--pods", tmp_path / "pods.csv"]
    flags = ["--one-priority", "--gangs", "0", "--load", "95", "--hours", "96", "--runs", "2", "-o", "json"]
    ran = ctl("simulate", "--mode", "starvation", *files, *flags)
    waits, finished = figures(ran, "largeWaitP99Hours"), figures(ran, "finishedGpuHours")
    assert waits["keep"] < 0.7 * waits["none"] and finished["keep"] >= 0.96 * finished["none"]
    assert figures(ran, "lostGpuHours") == {"none": 0, "keep": 0}
    assert figures(ran, "keptIdleGpuHours")["none"] == 0 < figures(ran, "keptIdleGpuHours")["keep"]
    assert "needs --mode starvation" in ctl("simulate", "--mode", "preemption", "--kept-hours", "1").err


def test_lifetimes_and_checkpoints_change_the_workload() -> None:
    def lost(*flags: str) -> dict[str, float]:
        day = ["--mode", "preemption", "--runs", "2", "--max-nodes", "12", "--hours", "8", "--load", "130"]
        return figures(ctl("simulate", *day, *flags, "-o", "json"), "lostGpuHours")

    usual, saved = lost(), lost("--checkpoint-minutes", "5")
    assert lost("--lifetimes", "lognormal", "--checkpoint-minutes", "0") == usual
    assert all(0 < saved[policy] < usual[policy] / 2 for policy in usual)
    others = [lost("--lifetimes", kind)["cardroom"] for kind in ("exponential", "heavy-tailed", "fixed")]
    assert len({usual["cardroom"], *others}) == 4


@pytest.mark.parametrize(
    "pods, saying",
    [
        (PODS + "c,lots,1,1,100,\n", "csv:4: column cpu_milli"),
        (PODS + "c,1,1,2,500,\n", "csv:4: column gpu_milli: expected 1000"),
        (PODS + 'c,1,1,1,500,"T4\n', "a quote is never closed"),
        (NODES, "no column named num_gpu"),
        ("num_gpu\n0\n", "no pod asks for a GPU"),
    ],
)
def test_bad_input_names_its_place(tmp_path: Path, pods: str, saying: str) -> None:
    ran = simulate(tmp_path, pods=pods)
    assert (ran.code, ran.out) == (2, "") and saying in ran.err


def test_the_plot_never_overwrites_an_input(tmp_path: Path) -> None:
    assert simulate(tmp_path, "--plot", tmp_path / "nodes.csv").code == 2
    assert (tmp_path / "nodes.csv").read_text() == NODES
