"""cardroomctl's commands, as a user runs them."""

import contextlib
import json
import os
import pty
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

import pytest

from harness import objects
from harness.api import PODS
from harness.control_plane import ControlPlane
from harness.dialects import HAMI
from harness.processes import ROOT, Processes, bare_environment, built
from harness.programs import Ran, Server, as_list, by_pod, ctl
from harness.waiting import TIMEOUT, wait_for

HAMI_FILE = ROOT / "test/data/hami-cluster.yaml"
SAMPLE = ["--snapshot", str(HAMI_FILE), "--now", "2026-12-25T06:30:00Z"]
EXAMPLE = ["--snapshot", str(ROOT / "examples/cluster.yaml"), "--now", "2026-03-02T09:00:00Z"]


def drawn(ran: Ran) -> list[str]:
    """The nodes that `cards` drew."""
    assert ran.code == 0, ran.err
    return re.findall(r"^(\S+)  \d+ (?:x |whole GPU)", ran.out, re.MULTILINE)


def test_stuck_pods_of_the_hami_sample_get_their_cheapest_victims() -> None:
    decisions = by_pod(ctl("plan", *SAMPLE, "-o", "json"))
    assert [(pod, d["outcome"], d["node"], d["victims"]) for pod, d in decisions.items()] == [
        # Two cards with 60000 free. On gpu-a100-2 that takes 12000 from card 1 and 24000 from card 2;
        # cards 0 and 3 would each lose 30000, and gpu-a100-1 a pod of priority 100.
        ("research/deadline-0", "PREEMPT", "gpu-a100-2", ["research/sweep-3", "research/sweep-4"]),
        # 20000: card 0 has 12068 free and one lab pod of 10000; card 1 has 2068 and would lose two.
        ("serving/rerank-0", "PREEMPT", "gpu-l40s-1", ["notebooks/lab-1"]),
        # 8000: each T4 has 5264 free and a pod of 4096. Of those two, class-3 started later.
        ("serving/speech-0", "PREEMPT", "gpu-t4-1", ["notebooks/class-3"]),
        # It has the lowest priority there is.
        ("notebooks/lab-9", "UNSCHEDULABLE", "", []),
    ]
    cards = [sorted(card[:12] for card in decision["cards"]) for decision in decisions.values()]
    assert cards == [["GPU-8d116ece", "GPU-90c192cf"], ["GPU-0fd630f1"], ["GPU-6b4cb242"], []]
    # 147 + 293, 218 and 267: each pod's memory in thousandths of its card, rounded up.
    assert [decision["cost"]["gpuShareMillis"] for decision in decisions.values()] == [440, 218, 267, 0]
    assert all(decision["provenOptimal"] is True and decision["reason"] for decision in decisions.values())
    assert all(decision["reasons"][0]["code"].isupper() for decision in decisions.values())


def test_cards_flags_the_two_that_hami_over_committed() -> None:
    listed = ctl("cards", *SAMPLE, "-o", "json").json()
    flagged = [
        (node["node"], card["index"], card["used"]["memoryBytes"] >> 20)
        for node in listed["nodes"]
        for card in node["cards"]
        if card["overCommitted"]
    ]
    assert flagged == [("gpu-a100-1", 0, 112000), ("gpu-a100-1", 1, 112000)]
    ran = ctl("cards", *SAMPLE)
    assert len(re.findall(r"\[[A-D]{24}! +112000 +of 81920 MiB .* OVER-COMMITTED", ran.out)) == 2
    assert ran.out.count("OVER-COMMITTED") == 2
    assert "2 cards are over-committed on gpu-a100-1" in ran.text()


def test_example_shows_each_outcome() -> None:
    decisions = by_pod(ctl("plan", *EXAMPLE, "-o", "json"))
    assert {pod: (d["outcome"], d["victims"]) for pod, d in decisions.items()} == {
        "shop/checkout-0": ("PREEMPT", ["lab/sweep-0", "lab/sweep-1"]),
        "lab/release-0": ("PREEMPT", ["lab/distill-0"]),
        "shop/ocr-1": ("WAIT", []),
        "lab/notebook-1": ("PLACE", []),
        "lab/sweep-2": ("UNSCHEDULABLE", []),
    }
    table = ctl("plan", *EXAMPLE).text()
    assert "shop/checkout-0 1000 PREEMPT a100-1 #1 GPU-a1" in table
    assert "evict lab/sweep-0 priority 10, 0.147 cards, running for 30m" in table
    assert "2 victims, 0.343 cards, 0.2 GPU-hours at risk, highest priority 10; proven cheapest" in table
    assert "beats evicting lab/tune-0 on a100-1" in table
    assert "5 pending pods: 1 PLACE, 1 WAIT, 2 PREEMPT, 1 UNSCHEDULABLE." in table
    assert list(by_pod(ctl("plan", *EXAMPLE, "-n", "shop", "-o", "json"))) == [
        "shop/checkout-0",
        "shop/ocr-1",
    ]


def test_now_and_config_change_the_plan(tmp_path: Path) -> None:
    later = by_pod(ctl("plan", *EXAMPLE[:2], "--now", "2026-03-02T11:00:00+01:00", "-o", "json"))
    assert later["shop/ocr-1"]["victims"] == ["shop/speech-0"], "an overdue pod is not waited for"
    config = tmp_path / "config.yaml"
    config.write_text("preemption: {fewestVictimsFirst: true}\n")
    fewest = by_pod(ctl("plan", *EXAMPLE, "--config", config, "-o", "json"))
    assert fewest["shop/checkout-0"]["victims"] == ["lab/tune-0"]
    config.write_text("preemption: {fewestVictims: true}\n")
    ran = ctl("plan", *EXAMPLE, "--config", config)
    assert (ran.code, ran.out) == (2, "") and "preemption.fewestVictims" in ran.err


def test_explain() -> None:
    said = ctl("explain", "shop/checkout-0", *EXAMPLE).text()
    assert said.startswith("shop/checkout-0, priority 1000: PREEMPT")
    assert re.search(r"Nearest miss a100-1: needs 20000 MiB.* 8960", said)
    assert re.search(r"Plan place .* evict lab/sweep-0 .* Runner-up .* evict lab/tune-0 .* work lost", said)
    assert re.search(r"Protected pods.* shop/ranker-0 a100-1 .*budget", said)
    explained = ctl("explain", "-n", "shop", "checkout-0", *EXAMPLE, "-o", "json").json()
    assert (explained["pod"], explained["decision"]["outcome"]) == ("shop/checkout-0", "PREEMPT")
    assert [victim["pod"] for victim in explained["runnerUp"]["victims"]] == ["lab/tune-0"]
    assert ctl("explain", "lab/notebook-1", *EXAMPLE, "-o", "json").json()["runnerUp"] is None


@pytest.mark.parametrize(
    ("filters", "nodes"),
    [
        ([], ["a100-1", "h100-1", "l4-1"]),
        (["l4-1", "a100-1"], ["a100-1", "l4-1"]),
        (["--model", "l4"], ["l4-1"]),
        (["-l", "pool=h100"], ["h100-1"]),
        (["-l", "pool==h100"], ["h100-1"]),
        (["-l", "pool!=l4"], ["a100-1", "h100-1"]),
        (["-l", "pool!=l4", "-l", "pool!=h100"], ["a100-1"]),
        (["-n", "shop"], ["a100-1", "l4-1"]),
        (["--only", "terminating,over-committed"], ["l4-1"]),
        (["--only", "over-committed"], []),
        (["--summary"], []),
    ],
)
def test_cards_filters(filters: list[str], nodes: list[str]) -> None:
    assert drawn(ctl("cards", *filters, *EXAMPLE)) == nodes


def test_cards_draws_running_terminating_and_held(processes: Processes) -> None:
    server = Server(processes)
    leaving = HAMI.running("t", 4000)
    leaving["metadata"]["deletionTimestamp"] = objects.timestamp(-3600)
    server.apply(*HAMI.node("n1", 1), HAMI.running("a", 6000), leaving, HAMI.pending("p", 2000))
    server.call("Scheduler/Reserve", {"pod": {"name": "p"}})
    said = ctl("cards", "--server", server.address).text()
    assert "[AAAAAAAAA~~~~~~+++......] 10000 of 16000 MiB" in said
    assert "~ default/t 4000 MiB priority 0, terminating" in said
    assert "+ default/p 2000 MiB priority 0, held" in said


@pytest.fixture(scope="module")
def large(tmp_path_factory: pytest.TempPathFactory) -> list[str]:
    """5,000 nodes of two cards, of which one card of n4321 is over-committed."""
    nodes = [objects.hami_node(f"n{index:04}") for index in range(5000)]
    pods = [HAMI.running(name, 10000, node="n4321") for name in ("a", "b")]
    path = tmp_path_factory.mktemp("large") / "cluster.json"
    path.write_text(as_list([*nodes, *pods, HAMI.pending("huge", 17000)]))
    return ["--snapshot", str(path)]


def test_large_cluster_gets_short_answers(large: list[str]) -> None:
    summary = ctl("cards", *large)
    assert drawn(summary) == [] and len(summary.out.splitlines()) < 10
    assert "NVIDIA L40S 5000 10000 9999 1 " in summary.text()
    assert "1 card is over-committed on n4321" in summary.text()
    assert drawn(ctl("cards", *large, "--only", "used")) == ["n4321"]
    idle = ctl("cards", *large, "--only", "idle")
    assert len(drawn(idle)) == 20 and "4980 nodes not drawn" in idle.out
    assert len(drawn(ctl("cards", *large, "--all"))) == 5000
    assert len(ctl("explain", "huge", *large).out.splitlines()) < 25


def test_reader_that_leaves_early_is_no_error(large: list[str]) -> None:
    script = '"$0" "$@" | head -1'
    command = ["bash", "-o", "pipefail", "-c", script, built("cardroomctl"), "cards", "--all", *large]
    done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT)
    assert (done.returncode, done.stderr, done.stdout[:5]) == (0, "", "n0000")


def test_output_that_cannot_be_written_is_an_error() -> None:
    with open("/dev/full", "w") as full:
        command = [built("cardroomctl"), "plan", *EXAMPLE]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, timeout=TIMEOUT)
    assert (done.returncode, done.stderr) == (1, "error: cannot write the output\n")


def test_server_and_snapshot_give_the_same_answers(processes: Processes) -> None:
    server = Server(processes, "--snapshot", HAMI_FILE)
    for command in (["plan"], ["cards"], ["explain", "serving/speech-0"]):
        remote = ctl(*command, "--server", server.address, "-o", "json")
        local = ctl(*command, "--snapshot", HAMI_FILE, "-o", "json")
        by_the_clock = '"lostTime.*|running time lost.*'
        assert remote.json() and re.sub(by_the_clock, "", remote.out) == re.sub(by_the_clock, "", local.out)
    assert server.reservations() == []


def test_kubeconfig_reads_a_real_cluster_and_changes_nothing(cluster: ControlPlane) -> None:
    running = objects.running(objects.pod("a", mib=16000, priority=10), "n1", [0])
    added = cluster.add(objects.hami_node("n1", 1), running, objects.pod("p", mib=8000, priority=100))
    source: list[str | Path] = ["--kubeconfig", cluster.kubeconfig]
    assert by_pod(ctl("plan", *source, "-o", "json"))["default/p"]["victims"] == ["default/a"]
    assert drawn(ctl("cards", *source)) == ["n1"]
    assert "evict default/a" in ctl("explain", "p", *source).text()
    assert [cluster.api.get(PODS, name) for name in ("a", "p")] == added[1:]
    assert ctl("plan", "--kubeconfig", cluster.write_kubeconfig(user={"token": "wrong"})).code == 3


def test_watch_shows_past_events_then_follows(processes: Processes) -> None:
    server = Server(processes)
    server.apply(*HAMI.node("n1", 1), HAMI.pending("p", 8000))
    server.call("Scheduler/Reserve", {"pod": {"name": "p"}})
    watch = processes.start("watch", [built("cardroomctl"), "watch", "--server", server.address])
    watch.wait_for_output(r"^\S+Z  planned +default/p fits on n1")
    server.call("Scheduler/Bind", {"pod": "p", "node": "n1"})
    watch.wait_for_output(r"scheduled +default/p is scheduled on n1")

    past = ["watch", "--server", server.address, "--no-follow", "-o", "json"]
    events = [json.loads(line) for line in ctl(*past).out.splitlines()]
    assert [(event["kind"], event["pod"]) for event in events] == [
        ("RESERVED", "default/p"),
        ("BOUND", "default/p"),
    ]
    assert ctl(*past, "-n", "other") == Ran(0, "", "")
    server.process.stop()
    assert watch.wait() == 3


def test_plans_approve_and_reject(processes: Processes) -> None:
    server = Server(processes)
    at = ["--server", server.address]
    policy = {"kind": "PreemptionPolicy", "metadata": {"name": "ask"}, "spec": {"mode": "OnApproval"}}
    server.apply(policy, *HAMI.node("n1", 1), HAMI.running("a", 16000, 10), HAMI.pending("p", 8000, 100))
    assert ctl("plans", *at).text() == "No plan awaits approval."

    def proposed() -> str:
        server.call("Scheduler/Reserve", {"pod": {"name": "p"}, "allow_preemption": True})
        (plan,) = ctl("plans", *at, "-o", "json").json()["plans"]
        assert plan["state"] == "AWAITING_APPROVAL" and server.reservations() == []
        return str(plan["id"])

    first = proposed()
    assert re.search(
        f"{first} AWAITING_APPROVAL 100 .* default/p .* evict default/a ", ctl("plans", *at).text()
    )
    server.delete(HAMI.running("a", 16000, 10))
    server.apply(HAMI.running("b", 16000, 10))
    stale = ctl("approve", first, *at)
    assert (stale.code, stale.out, server.reservations()) == (1, "", [])

    assert "default/p stays pending" in ctl("reject", proposed(), "--reason", "not today", *at).text()
    assert "not today" in ctl("watch", "--no-follow", *at).out
    server.apply(*HAMI.node("n2", 1), HAMI.running("c", 16000, 5, node="n2"))
    assert "evict default/c" in ctl("approve", proposed(), *at).text()
    assert len(server.reservations()) == 1
    assert ctl("approve", "no-such-plan", *at).code == 1


def test_gang_members_share_one_plan() -> None:
    members = [HAMI.pending(f"w{index}", 16000, 100) for index in range(2)]
    for member in members:
        member["metadata"]["annotations"] = {
            "gang.scheduling.koordinator.sh/name": "job",
            "gang.scheduling.koordinator.sh/min-available": "2",
        }
    snapshot = as_list([*HAMI.node("n1", 1), *HAMI.node("n2", 1), HAMI.running("a", 16000), *members])
    decisions = by_pod(ctl("plan", "--snapshot", "-", "-o", "json", stdin=snapshot)).values()
    assert [(d["outcome"], d["victims"], d["gang"]) for d in decisions] == [
        ("PREEMPT", ["default/a"], "default/job")
    ] * 2
    assert sorted(decision["node"] for decision in decisions) == ["n1", "n2"]
    table = ctl("plan", "--snapshot", "-", stdin=snapshot).text()
    assert "default/job: one decision for 2 members" in table and table.count("evict") == 1


def test_table_says_what_was_not_checked() -> None:
    pod = HAMI.pending("p", 1000)
    pod["spec"]["volumes"] = [{"name": "data", "iscsi": {"lun": 0}}]
    table = ctl("plan", "--snapshot", "-", stdin=as_list([*HAMI.node("n1", 1), pod])).text()
    assert re.search("PLACE n1 .* note not checked", table)


def on_terminal(arguments: Sequence[str], **env: str) -> str:
    """What cardroomctl writes to a terminal."""
    ours, theirs = pty.openpty()
    command = [built("cardroomctl"), *arguments]
    with subprocess.Popen(command, stdout=theirs, env=bare_environment(TERM="xterm") | env):
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):
            while chunk := os.read(ours, 65536):
                shown += chunk
    os.close(ours)
    return shown.decode().replace("\r\n", "\n")


@pytest.mark.parametrize("command", [["plan"], ["cards"], ["explain", "research/deadline-0"]])
def test_colour_only_on_a_terminal_and_only_as_decoration(command: list[str]) -> None:
    piped = ctl(*command, *SAMPLE).out
    assert "\x1b" not in piped
    assert max(map(len, piped.splitlines())) <= 100
    coloured = on_terminal([*command, *SAMPLE])
    assert coloured != piped and re.sub(r"\x1b\[[0-9;]*m", "", coloured) == piped
    assert on_terminal([*command, *SAMPLE], NO_COLOR="1") == piped
    assert on_terminal([*command, *SAMPLE], TERM="dumb") == piped
    assert "\x1b" not in on_terminal([*command, *SAMPLE, "-o", "json"])


def test_long_load_shows_progress_only_on_a_terminal() -> None:
    """The snapshot comes through a pipe that is fed until the progress shows."""
    ours, theirs = pty.openpty()
    os.set_blocking(ours, False)
    command = [built("cardroomctl"), "plan", "--snapshot", "-"]
    children = [
        subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=err,
            env=bare_environment(TERM="xterm"),
        )
        for err in (subprocess.PIPE, theirs)
    ]
    filler = json.dumps(objects.hami_node("n1") | {"padding": "x" * (1 << 20)}).encode()

    def feed() -> bool:
        for child in children:
            assert child.stdin
            child.stdin.write(filler)
        with contextlib.suppress(BlockingIOError):
            return b"Reading: " in os.read(ours, 65536)
        return False

    wait_for("progress", feed)
    results = [child.communicate(timeout=TIMEOUT) for child in children]
    assert results == [(b"No GPU pod is pending.\n", b""), (b"No GPU pod is pending.\n", None)]
    os.close(ours)
    os.close(theirs)


def test_users_text_cannot_drive_the_terminal() -> None:
    nasty = "\x1b[2J\x9b\u202e\r\n"
    node = objects.hami_node("n1", 1, model=f"NVIDIA{nasty}")
    snapshot = as_list([node, HAMI.running(f"a{nasty}", 16000), HAMI.pending(f"p{nasty}", 8000, 10)])
    for command in (
        ["plan"],
        ["cards"],
        ["explain", f"p{nasty}"],
        ["explain", f"none{nasty}"],
        [f"--{nasty}"],
    ):
        for output in ("table", "json"):
            ran = ctl(*command, "--snapshot", "-", "-o", output, stdin=snapshot)
            assert "[2J" in ran.out + ran.err
            assert not set(ran.out + ran.err) & set("\x1b\x9b\u202e\r"), command
    assert list(by_pod(ctl("plan", "--snapshot", "-", "-o", "json", stdin=snapshot))) == [f"default/p{nasty}"]


@pytest.mark.parametrize(
    ("arguments", "code", "said"),
    [
        ([], 2, "Exit codes"),
        (["plna"], 2, "plna"),
        (["plan"], 2, "no kubeconfig at /nonexistent/kubeconfig"),
        (["plan", *EXAMPLE, "--kubeconfig", "x"], 2, "at most one of --snapshot"),
        (["plan", *EXAMPLE, "--context", "x"], 2, "--context is for a kubeconfig"),
        (["plan", *EXAMPLE, "-o", "xml"], 2, "json"),
        (["plan", *EXAMPLE[:2], "--now", "noon"], 2, "such as 2026-"),
        (["plan", "--snapshot", "missing.yaml"], 2, "missing.yaml"),
        (["plan", "--kubeconfig", "missing.yaml"], 2, "missing.yaml"),
        (["cards", *EXAMPLE, "-l", "pool=a=l4"], 2, "expected a selector such as"),
        (["cards", *EXAMPLE, "--only", "busy"], 2, "over-committed"),
        (["cards", *EXAMPLE, "nowhere"], 1, "nowhere"),
        (["explain", *EXAMPLE], 2, "POD is required"),
        (["explain", *EXAMPLE, "shop/nobody"], 1, "shop/nobody"),
        (["explain", *EXAMPLE, "shop/ranker-0"], 1, "a100-1"),
    ],
)
def test_mistakes(arguments: list[str], code: int, said: str) -> None:
    ran = ctl(*arguments)
    assert (ran.code, ran.out) == (code, "") and said in ran.err


def test_server_that_is_not_there(processes: Processes) -> None:
    address = processes.port().address
    for command in (["plan"], ["watch"], ["approve", "1"]):
        ran = ctl(*command, "--server", address)
        assert (ran.code, ran.out) == (3, "") and f"cardroom-server at {address}" in ran.err
    assert ctl("plan", "--server", address, "--now", EXAMPLE[-1]).code == 2


def test_help_and_version() -> None:
    assert re.fullmatch(r"cardroomctl \d+\.\d+\.\d+\n", ctl("--version").out)
    pages = ("cardroomctl", "manifests", "moves", "snapshots")
    manual = "".join((ROOT / "docs" / f"{page}.md").read_text() for page in pages)
    commands = re.findall(r"^  ([a-z]+)  ", ctl("--help").out, re.MULTILINE)
    assert {"plan", "cards", "explain", "watch", "plans", "approve", "reject"} <= set(commands)
    for command in commands:
        shown = ctl(command, "--help").out
        assert "Examples:" in shown and max(map(len, shown.splitlines())) <= 100
        assert [flag for flag in re.findall(r"--[a-z-]+", shown) if flag not in manual] == []
