"""cardroomctl usage. Cards have 16000 MiB, so 4000 MiB are 250 thousandths of one."""

from collections.abc import Sequence

import pytest

from harness import objects
from harness.api import Json
from harness.dialects import DIALECTS, HAMI, Dialect, stored, terminating
from harness.processes import Processes
from harness.programs import Server, ctl, ctl_on, plan

MIB = 1 << 20
NOTHING = (0, 0, 0, 0)
every_dialect = pytest.mark.parametrize("dialect", DIALECTS, ids=[dialect.name for dialect in DIALECTS])


def usage(bodies: Sequence[Json], *flags: str) -> Json:
    ran = ctl_on(bodies, "usage", *flags, "-o", "json")
    assert ran.err == ""
    return dict(ran.json())


def amount(row: Json, state: str = "running") -> tuple[int, int, float, int]:
    """Pods, thousandths of a card, MiB and cores."""
    of = row[state]
    return of["podCount"], of["gpuShareMillis"], of["memoryBytes"] / MIB, of["coresPercent"]


def in_lab(pod: Json) -> Json:
    pod["metadata"]["namespace"] = "lab"
    return pod


def on_cards(name: str, cards: Sequence[int], mib: int, cores: int = 0, node: str = "n1") -> Json:
    return objects.running(stored(objects.pod(name, gpus=len(cards), mib=mib, cores=cores)), node, cards)


def shared(dialect: Dialect = HAMI) -> list[Json]:
    gated = in_lab(dialect.pending("gated", 4000, 10))
    gated["spec"]["schedulingGates"] = [{"name": "example.com/quota"}]
    done = dialect.running("done", 8000, node="n2")
    done["status"]["phase"] = "Succeeded"
    return [
        *dialect.node("n1", 2),
        *dialect.node("n2", 2),
        dialect.running("web0", 4000, 100),
        terminating(dialect.running("web1", 4000, 100)),
        in_lab(dialect.running("train", 12000, 10, card=1)),
        in_lab(dialect.running("tune", 4000, 100, node="n2")),
        dialect.running("cpu", 0),
        done,
        dialect.pending("waiting", 8000, 10),
        dialect.pending("cpu-waiting", 0),
        gated,
    ]


@every_dialect
def test_amounts_by_namespace_priority_and_model(dialect: Dialect) -> None:
    answer = usage(shared(dialect))
    assert [amount(answer["total"], state) for state in ("running", "held", "pending")] == [
        (4, 1500, 24000, 0),
        NOTHING,
        (2, 750, 12000, 0),
    ]
    assert [(row["name"], amount(row), amount(row, "pending")) for row in answer["namespaces"]] == [
        ("lab", (2, 1000, 16000, 0), (1, 250, 4000, 0)),
        ("default", (2, 500, 8000, 0), (1, 500, 8000, 0)),
    ]
    assert [(row["priority"], amount(row), amount(row, "pending")) for row in answer["priorities"]] == [
        (100, (3, 750, 12000, 0), NOTHING),
        (10, (1, 750, 12000, 0), (2, 750, 12000, 0)),
    ]
    assert [(amount(row), amount(row, "pending")) for row in answer["models"]] == [
        ((4, 1500, 24000, 0), NOTHING)
    ]
    (room,) = answer["room"]
    counts = [room[f"{name}Count"] for name in ("card", "idle", "unusable", "node", "freeNode")]
    assert (counts, room["stranded"]) == ([4, 1, 0, 2, 0], [])
    assert (room["partlyFreeShareMillis"], room["partlyFreeMemoryBytes"]) == (1500, 24000 * MIB)


def test_tables() -> None:
    assert ctl_on(shared(), "usage").text() == (
        "NAMESPACE PODS CARDS MEMORY CORES HELD PENDING "
        "lab 2 1.00 15.6 GiB 0% - 0.25 (1 pod) "
        "default 2 0.50 7.8 GiB 0% - 0.50 (1 pod) "
        "all 4 1.50 23.4 GiB 0% - 0.75 (2 pods) "
        "PRIORITY PODS CARDS MEMORY CORES HELD PENDING "
        "100 3 0.75 11.7 GiB 0% - - "
        "10 1 0.75 11.7 GiB 0% - 0.75 (2 pods) "
        "MODEL PODS CARDS MEMORY CORES HELD "
        "NVIDIA L40S 4 1.50 23.4 GiB 0% - "
        "What is left, in cards MODEL CARDS IDLE PARTLY FREE STRANDED UNUSABLE FREE NODES "
        "NVIDIA L40S 4 1 1.50 0.00 0 0 of 2 "
        "The largest requests that would fit now "
        "NVIDIA L40S 1 whole card on n2, with 64 CPUs and 512.0 GiB of memory "
        "12000 MiB and 99% of the cores of a shared card on n2, with 64 CPUs and 512.0 GiB of memory"
    )
    assert "0.75 (2 pods, 11.7 GiB, 0%)" in ctl_on(shared(), "usage", "-o", "wide").text()
    assert (
        ctl_on([objects.plain_node("c1")], "usage").text() == "No pod uses or wants a GPU. No node has GPUs."
    )


def test_share_is_the_larger_of_memory_and_cores_on_each_card() -> None:
    running = [on_cards("cores", [0], 1600, 50), on_cards("pair", [1, 2], 8000, 10)]
    waiting = [
        stored(objects.pod("a", mib=1600, cores=50)),
        stored(objects.pod("b", gpus=2, mib=8000, cores=10)),
    ]
    total = usage([*HAMI.node("n1", 3), *running, *waiting])["total"]
    assert amount(total) == amount(total, "pending") == (2, 500 + 2 * 500, 1600 + 2 * 8000, 50 + 2 * 10)


def test_plain_gpus_go_by_their_product_label() -> None:
    nodes = [objects.plain_node(name, 4, labels={"nvidia.com/gpu.product": "H100"}) for name in ("p1", "p2")]
    pods = [objects.running(stored(objects.pod("a", gpus=3)), "p1"), stored(objects.pod("b", gpus=2))]
    answer = usage([*nodes, *pods])
    assert (amount(answer["total"]), amount(answer["total"], "pending")) == (
        (1, 3000, 0, 300),
        (1, 2000, 0, 200),
    )
    (room,) = answer["room"]
    assert [room[name] for name in ("model", "cardCount", "idleCount", "freeNodeCount")] == ["H100", 8, 4, 1]
    assert [(part["cause"], part["gpuShareMillis"]) for part in room["stranded"]] == [("TOO_FEW_CARDS", 1000)]
    assert (room["wholeCards"]["node"], room["wholeCards"]["cardCount"]) == ("p2", 4)
    assert "default 1 3.00 ? 300%" in ctl_on([*nodes, *pods], "usage").text()


def test_server_also_knows_what_is_held(processes: Processes) -> None:
    server = Server(processes)
    server.apply(*shared())
    for flags in (["-A"], ["-n", "lab"], ["-l", "app=web"], ["--node-selector", "kubernetes.io/hostname=n2"]):
        assert ctl("usage", *flags, "--server", server.address, "-o", "json").json() == usage(
            shared(), *flags
        )
    server.call("Scheduler/Reserve", {"pod": {"name": "waiting"}})
    answer = ctl("usage", "--server", server.address, "-o", "json").json()
    assert amount(answer["total"], "held") == amount(answer["models"][0], "held") == (1, 500, 8000, 0)
    assert amount(answer["total"], "pending") == (1, 250, 4000, 0)
    assert answer["room"][0]["partlyFreeShareMillis"] == 1500 - 500


def limited(allocatable: Json) -> list[Json]:
    """A node with so little beside its card, and a pod that leaves three quarters of the card."""
    node, pod = objects.hami_node("n1", 1), HAMI.running("a", 4000, cpu="4")
    node["status"]["allocatable"] |= allocatable
    pod["spec"]["containers"][0]["resources"]["limits"]["memory"] = "4Gi"
    return [node, pod]


STRANDED = {
    "CARD_MEMORY": ([objects.hami_node("n1", 1), on_cards("a", [0], 12000)], 0, 4000),
    "CARD_CORES": ([objects.hami_node("n1", 1), on_cards("a", [0], 4000, 60)], 0, 12000),
    "CARD_SLOTS": ([objects.hami_node("n1", 1, slots=1), on_cards("a", [0], 4000)], 0, 12000),
    "TOO_FEW_CARDS": ([objects.hami_node("n1", 3), on_cards("a", [0, 1], 16000)], 2, 16000),
    "CPU": (limited({"cpu": "7"}), 0, 12000),
    "MEMORY": (limited({"memory": "7Gi"}), 0, 12000),
    "POD_COUNT": (limited({"pods": "1"}), 0, 12000),
}


@pytest.mark.parametrize("cause", STRANDED)
def test_each_cause_of_stranding(cause: str) -> None:
    bodies, card, mib = STRANDED[cause]
    answer = usage(bodies, "--all")
    (room,) = answer["room"]
    (part,) = room["stranded"]
    assert (part["cause"], part["gpuShareMillis"], part["memoryBytes"]) == (cause, mib // 16, mib * MIB)
    assert (room["idleCount"], room["partlyFreeShareMillis"]) == (0, 0)
    assert answer["strandedCards"] == [{"node": "n1", "index": card, "stranded": part, "cardId": ""}]
    assert f"{mib / 16000:.2f} stranded, because {part['reason']}" in ctl_on(bodies, "usage").text()


def test_room_that_just_fits_another_such_pod_is_not_stranded() -> None:
    assert usage(limited({"cpu": "8", "memory": "8Gi", "pods": "2"}))["room"][0]["stranded"] == []


@pytest.mark.parametrize(("small", "stranded"), [(1, True), (3, False)])
def test_room_is_stranded_unless_a_tenth_of_the_pods_could_use_it(small: int, stranded: bool) -> None:
    waiting = [HAMI.pending(f"p{index}", 4000 if index < small else 12000) for index in range(19)]
    (room,) = usage([*HAMI.node("n1", 1), HAMI.running("a", 12000), *waiting])["room"]
    assert bool(room["stranded"]) == stranded


@pytest.mark.parametrize(
    "spec",
    [
        {"unschedulable": True},
        {"taints": [{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}]},
        {"taints": [{"key": "node.kubernetes.io/unreachable", "effect": "NoExecute"}]},
    ],
)
def test_cards_of_a_closed_node_are_not_idle(spec: Json) -> None:
    closed = [objects.hami_node("n1", 2) | {"spec": spec}, objects.plain_node("p1", 4) | {"spec": spec}]
    bodies = [*closed, HAMI.running("a", 4000)]
    answer = usage(bodies)
    assert amount(answer["total"]) == (1, 250, 4000, 0)
    for room in answer["room"]:
        assert room["unusableCount"] == room["cardCount"] > 0
        assert (room["idleCount"], room["freeNodeCount"], room["partlyFreeShareMillis"]) == (0, 0, 0)
        assert (room["wholeCards"], room["partOfCard"]) == (None, None)
    assert ctl_on(bodies, "cards", "--only", "idle", "-o", "json").json()["nodes"] == []
    assert len(ctl_on(bodies, "cards", "--only", "unusable", "-o", "json").json()["nodes"]) == 2


def test_unhealthy_card_is_unusable_and_a_taint_is_named() -> None:
    node = objects.hami_node("n1", 3, unhealthy=[1])
    node["spec"]["taints"] = [{"key": "dedicated", "effect": "NoSchedule"}]
    (room,) = usage([node])["room"]
    assert (room["idleCount"], room["unusableCount"], room["wholeCards"]["cardCount"]) == (2, 1, 2)
    assert ctl_on([node], "usage").text().endswith("for a pod that tolerates dedicated")


def outcome(bodies: Sequence[Json], pod: Json) -> tuple[str, str]:
    decision = plan(*bodies, stored(pod))["default/p"]
    return decision["outcome"], decision["node"]


@every_dialect
def test_largest_part_of_a_card_fits_and_no_more(dialect: Dialect) -> None:
    pods = [
        dialect.running("a", 4000),
        dialect.running("b", 9000, card=1),
        dialect.running("c", 6000, node="n2"),
    ]
    bodies = [*dialect.node("n1", 2), *dialect.node("n2", 1), *pods]
    (room,) = usage(bodies)["room"]
    assert (room["wholeCards"], room["partOfCard"]["memoryBytes"]) == (None, 12000 * MIB)
    assert outcome(bodies, dialect.pending("p", 12000)) == ("PLACE", room["partOfCard"]["node"])
    assert outcome(bodies, dialect.pending("p", 12001)) == ("UNSCHEDULABLE", "")


def test_all_cores_of_a_card_in_use_are_not_offered() -> None:
    bodies = [*HAMI.node("n1", 1), HAMI.running("a", 4000)]
    assert usage(bodies)["room"][0]["partOfCard"]["coresPercent"] == 99
    assert outcome(bodies, objects.pod("p", mib=12000, cores=99))[0] == "PLACE"
    assert outcome(bodies, objects.pod("p", mib=12000, cores=100))[0] == "UNSCHEDULABLE"


def test_largest_requests_fit_with_their_cores_and_cpu_and_no_more() -> None:
    running = [
        on_cards("a", [0], 5000, 30),
        on_cards("b", [0, 1], 9000, node="n2"),
        HAMI.running("c", 0, cpu="3"),
    ]
    bodies = [*HAMI.node("n1", 4, "10"), *HAMI.node("n2", 4, "4"), *running]
    (room,) = usage(bodies)["room"]
    fields = ("node", "cardCount", "memoryBytes", "coresPercent", "nodeCpuMillis")
    assert [room["wholeCards"][field] for field in fields] == ["n1", 3, 16000 * MIB, 100, 7000]
    assert [room["partOfCard"][field] for field in fields] == ["n1", 1, 11000 * MIB, 70, 7000]
    assert outcome(bodies, objects.pod("p", gpus=3, mib=16000, cores=100, cpu="7")) == ("PLACE", "n1")
    assert outcome(bodies, objects.pod("p", gpus=4, mib=16000))[0] == "UNSCHEDULABLE"
    assert outcome(bodies, objects.pod("p", gpus=3, mib=16000, cpu="7001m"))[0] == "UNSCHEDULABLE"
    # With four cards, a pod needs the shared one too.
    assert outcome(bodies, objects.pod("p", gpus=4, mib=11000, cores=70, cpu="7")) == ("PLACE", "n1")
    assert outcome(bodies, objects.pod("p", gpus=4, mib=11000, cores=71))[0] == "UNSCHEDULABLE"


@pytest.mark.parametrize(
    ("flags", "running", "pending", "cards"),
    [
        (["-n", "lab"], 1000, 250, 4),
        (["-n", "lab", "-A"], 1500, 750, 4),
        (["-l", "app=web"], 500, 0, 4),
        (["-l", "app!=web", "-n", "default"], 0, 500, 4),
        (["--node-selector", "kubernetes.io/hostname=n2"], 250, 750, 2),
    ],
)
def test_filters(flags: list[str], running: int, pending: int, cards: int) -> None:
    answer = usage(shared(), *flags)
    assert (amount(answer["total"])[1], amount(answer["total"], "pending")[1]) == (running, pending)
    assert answer["room"][0]["cardCount"] == cards


def test_filters_that_leave_nothing_and_long_lists() -> None:
    said = ctl_on(shared(), "usage", "-n", "none", "--node-selector", "pool=none").text()
    assert said == "No GPU pod passes the filters. No GPU node has those labels."
    bodies = [*HAMI.node("n1", 1), *(HAMI.pending(f"p{index}", 1600, index) for index in range(15))]
    assert "and 3 more; --all lists them" in ctl_on(bodies, "usage").text()
    assert ctl_on(bodies, "usage", "--all").text().count("0.10 (1 pod)") == 15
    ran = ctl_on(bodies, "usage", "--node-selector", "a=b=c")
    assert (ran.code, ran.out) == (2, "") and "--node-selector" in ran.err
