"""Writes that reach the API server after the server has given them up, or after the pod has changed."""

import pytest

from harness.api import PODS
from harness.live import HOLD, Live, deletion, hold_of, is_terminating, resident, urgent
from harness.objects import card_id, hami_node, holds
from harness.waiting import wait_for


@pytest.mark.parametrize("restart", [False, True], ids=["same server", "its successor"])
def test_deletion_that_arrives_after_the_victim_was_spared_is_void(live: Live, restart: bool) -> None:
    deleting = live.tap().delay(deletion(), hangs_up=True)
    live.start(hami_node("n1", 1), resident("a", 10), urgent())
    deleting.wait_until_hit()
    if restart:
        live.server.process.kill()
    live.delete("p")
    if restart:
        live.restart_server()
    live.wait_until("a", "no longer a victim", lambda a: not holds(a, "DisruptionTarget"))
    deleting.lift()
    live.tap().wait_until_answered()
    live.check()


def test_victim_that_keeps_changing_is_evicted_all_the_same(live: Live) -> None:
    """Its owner edits it before each deletion arrives."""
    live.kubelet.termination_delay = None
    tap = live.tap()
    deleting = tap.delay(deletion())
    live.start(hami_node("n1", 1), resident("a", 10), urgent())
    for attempt in range(6):
        deleting.wait_until_hit()
        assert not is_terminating(live.pod("a"))
        live.api.patch(PODS, "a", {"metadata": {"annotations": {"edit": str(attempt)}}})
        waiting, deleting = deleting, tap.delay(deletion())
        waiting.lift()
    live.wait_until_terminating("a")
    assert holds(live.pod("a"), "DisruptionTarget")
    live.kubelet.end("a")
    live.check(evicted=["a"])


def test_hold_that_arrives_after_its_plan_was_dropped_is_removed(live: Live) -> None:
    tap = live.tap()
    storing = tap.delay(f"^PATCH \\S+/pods/p/status .*{card_id('n1', 0)}", hangs_up=True)
    live.start(hami_node("n1", 1), resident("a", 10), urgent())
    storing.wait_until_hit()
    live.cordon("n1")
    wait_for("the hold to be withdrawn", lambda: tap.written(f'"delete".*{HOLD}', answered=True))
    storing.lift()
    tap.wait_until_answered()
    live.check(pending=["p"])


def test_hold_that_arrives_after_the_next_plans_is_replaced(live: Live) -> None:
    """A successor would take it up, and evict a as well."""
    live.kubelet.termination_delay = None
    storing = live.tap().delay(f"^PATCH \\S+/pods/p/status .*{card_id('n1', 0)}", hangs_up=True)
    live.start(
        hami_node("n1", 1), hami_node("n2", 1), resident("a", 10), resident("b", 20, node="n2"), urgent()
    )
    storing.wait_until_hit()
    live.cordon("n1")
    live.wait_until_terminating("b")
    storing.lift()
    live.tap().wait_until_answered()
    live.wait_until(
        "p", "held on n2", lambda p: card_id("n2", 0) in [card["id"] for card in hold_of(p).get("cards", [])]
    )
    live.kubelet.end("b")
    live.check(evicted=["b"])
