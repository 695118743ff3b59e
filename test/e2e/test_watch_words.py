"""What `cardroomctl watch` says of a live server."""

import re

from harness.evictions import told
from harness.koordinator import annotated_gang
from harness.live import Live, resident, urgent
from harness.objects import hami_node
from harness.waiting import wait_for

CHEAPEST = "which loses 0 GPU-hours of work (the cheapest way)"


def lines_until(live: Live, word: str) -> list[str]:
    """Without their times, once one has that word for its kind."""

    def shown() -> list[str]:
        return re.sub(
            r"(?m)^\S+Z  ", "", live.ctl("watch", "--no-follow", "--recent", "100").out
        ).splitlines()

    wait_for(word, lambda: any(line.startswith(word) for line in shown()), describe=shown)
    return shown()


def test_a_gang_from_its_proposal_to_its_start(live: Live) -> None:
    members, victims = [urgent("g0"), urgent("g1")], [resident("a", 10), resident("b", 10, card=1)]
    annotated_gang("g", 2, members)
    annotated_gang("low", 2, victims)
    live.add(hami_node("n1"), *victims, *members)
    live.start(config={"preemption": {"mode": "OnApproval"}})
    plan = live.plan_for("a", "b")
    assert live.ctl("reject", plan, "--reason", "not today").code == 0
    assert live.ctl("approve", plan).code == 0
    means = f"room on n1 by evicting default/a, default/b, {CHEAPEST}."
    note = "Note: all of default/low must go together."
    evicted = (
        "evicted    default/{} (priority 10) was evicted from n1, with the rest of default/low, "
        "to make room for gang default/g. It is shutting down, and loses 0 GPU-hours of work."
    )
    assert sorted(lines_until(live, "scheduled")) == sorted(
        [
            f"proposed   gang default/g could get {means} "
            f"Nobody is evicted until someone runs `cardroomctl approve {plan}`. {note}",
            f"rejected   plan {plan} was rejected: not today. "
            "It will not evict default/a, default/b, and gang default/g stays pending.",
            f"approved   plan {plan} was approved, "
            "so default/a, default/b will be evicted for gang default/g.",
            f"planned    gang default/g gets {means} It is scheduled once the room is free. {note}",
            *map(evicted.format, "ab"),
            "room free  the room for gang default/g is free now. It is scheduled next.",
            "scheduled  gang default/g is scheduled, and can start.",
        ]
    )
    assert told(live.api, "default", "g0", "Preempting").count("an operator has approved this") == 1


def test_a_refused_eviction_and_a_pod_without_room(live: Live) -> None:
    live.tap().fail("^PATCH .*DisruptionTarget", 403)
    live.start(hami_node("n1", 1), resident("a", 10), urgent())
    planned, failed, cancelled, pending = lines_until(live, "pending")[:4]
    assert planned == (
        f"planned    default/p gets room on n1 by evicting default/a, {CHEAPEST}. "
        "It is scheduled once the room is free."
    )
    assert re.fullmatch(
        r"failed     making room for default/p failed: cannot evict default/a: .+\. "
        r"The server tries again, or looks for another way\.",
        failed,
    )
    assert re.fullmatch(
        r"cancelled  room is no longer kept for default/p on n1: cannot evict default/a: .+\. "
        r"If it is still pending, it is planned again\.",
        cancelled,
    )
    assert re.fullmatch(
        r"pending    default/p cannot be scheduled: no node has room .+\. "
        r"It is tried again as the cluster changes\.",
        pending,
    )


def test_a_dry_run_asks_for_no_approval(live: Live) -> None:
    live.add(hami_node("n1", 1), resident("a", 10), urgent())
    live.start_server("--dry-run")
    assert lines_until(live, "proposed") == [
        f"proposed   default/p could get room on n1 by evicting default/a, {CHEAPEST}. "
        "Nothing is done, because the server is in a dry run."
    ]


def test_room_that_comes_sooner_cancels_nothing(live: Live) -> None:
    live.kubelet.termination_delay = None
    live.start(hami_node("n1", 1), resident("a", 10), urgent())
    lines_until(live, "evicted")
    live.add(hami_node("n2", 1))
    lines = lines_until(live, "scheduled")
    assert "room free  there is enough room for default/p now, so it waits no longer." in lines
    assert not any(line.startswith("cancelled") for line in lines)
