"""Tenants who edit their pods, or are slow to leave, on a real API server."""

import json

import pytest

from harness.api import PODS, Json
from harness.live import Live, hold_of, is_terminating, resident, urgent
from harness.objects import HAMI_ALLOCATED, annotations_of, card_id, condition, hami_node, plain_node, pod
from harness.programs import as_list, by_pod, ctl

ALLOCATION = "cardroom.io/Allocation"


def wait_until_kept(live: Live, name: str) -> Json:
    stored = live.wait_until(name, "given its allocation", lambda p: condition(p, ALLOCATION))
    return dict(json.loads((condition(stored, ALLOCATION) or {})["message"]))


def annotate(live: Live, name: str, key: str, value: str | None) -> None:
    live.api.patch(PODS, name, {"metadata": {"annotations": {key: value}}})


@pytest.mark.parametrize("edit", [f"{card_id('n1', 0)},NVIDIA,16000,0:;", ";", "junk", None], ids=repr)
@pytest.mark.parametrize("from_before", [True, False], ids=["from-before", "bound-by-us"])
def test_edited_record_changes_nothing_after_a_restart(
    live: Live, from_before: bool, edit: str | None
) -> None:
    """The neighbour has half of card 0, and the tenant all of card 1."""
    before = [resident("t", 200, card=1)] if from_before else []
    live.start(hami_node("n1", 2), resident("neighbour", 200, mib=8000), *before)
    if not from_before:
        live.add(pod("t", mib=16000, priority=200))
        live.node_of("t")
    assert [card["id"] for card in wait_until_kept(live, "t")["cards"]] == [card_id("n1", 1)]
    live.server.process.kill()
    annotate(live, "t", HAMI_ALLOCATED, edit)
    live.restart_server()

    live.add(urgent("whole"))
    live.wait_until_refused("whole")
    snapshot = as_list(
        [hami_node("n1", 2), *map(live.pod, ("neighbour", "t", "whole")), pod("half", mib=8000)]
    )
    decisions = by_pod(ctl("plan", "--snapshot", "-", "-o", "json", stdin=snapshot))
    assert decisions["default/whole"]["outcome"] == "UNSCHEDULABLE"
    assert decisions["default/half"]["cards"] == [card_id("n1", 0)]


def test_pod_that_is_deleted_with_force_during_a_restart_has_exited_before_the_next_starts(
    live: Live,
) -> None:
    live.start(hami_node("n1", 2), resident("a", 200), resident("b", 200, card=1))
    wait_until_kept(live, "b")
    live.server.process.kill()
    live.delete("a")
    live.restart_server()
    live.add(urgent())
    live.node_of("p")
    live.check()
    assert live.kubelet.violations == []


def test_forged_record_does_not_close_a_plain_node(live: Live) -> None:
    live.start(plain_node("n1", 3))
    live.add(pod("t", gpus=1, annotations={HAMI_ALLOCATED: "GPU-x,NVIDIA,1,0:;"}))
    live.node_of("t")
    live.add(pod("next", gpus=1))
    live.node_of("next")
    wait_until_kept(live, "t")
    live.restart_server()
    live.add(pod("last", gpus=1))
    live.node_of("last")


def test_administrator_can_mend_the_record_of_a_pod_whose_cards_are_unknown(live: Live) -> None:
    unknown = resident("a", 200)
    record = annotations_of(unknown)[HAMI_ALLOCATED]
    del unknown["metadata"]["annotations"][HAMI_ALLOCATED]
    live.start(hami_node("n1", 2), unknown)
    wait_until_kept(live, "a")
    annotate(live, "a", HAMI_ALLOCATED, record)
    live.add(urgent())
    live.wait_until_refused("p", "are unknown")
    removal = {"status": {"conditions": [{"type": ALLOCATION, "$patch": "delete"}]}}
    live.api.patch(PODS, "a", removal, subresource="status", strategic=True)
    live.node_of("p")
    assert [card["id"] for card in wait_until_kept(live, "a")["cards"]] == [card_id("n1", 0)]


def test_nobody_goes_on_waiting_for_a_slow_victim_once_there_is_another_plan(live: Live) -> None:
    slow = resident("slow", 0)
    slow["spec"]["terminationGracePeriodSeconds"] = 31536000
    live.kubelet.termination_delay = None
    live.start(hami_node("n1", 1), slow, config={"preemption": {"maxWait": "2s"}})
    live.add(urgent())
    live.wait_until_terminating("slow")
    quick = resident("other", 50, node="n2")
    quick["spec"]["terminationGracePeriodSeconds"] = 2
    live.add(quick, hami_node("n2", 1))
    live.wait_until("p", "held on n2", lambda p: hold_of(p).get("node") == "n2")
    live.wait_until_terminating("other")
    live.kubelet.end("other")
    assert live.node_of("p") == "n2"
    assert is_terminating(live.pod("slow"))
    assert live.pod("slow")["metadata"]["deletionGracePeriodSeconds"] == 31536000
