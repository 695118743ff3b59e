"""Binding: HAMi's node lock, the undo, and how long the room stays held."""

import pytest

from harness.api import NODES, Json
from harness.live import Live, resident, urgent
from harness.objects import HAMI_LOCK, HAMI_NODE, annotations_of, container, hami_node, pod, timestamp

SHORT_WAIT = {"kubernetes": {"lockWait": "200ms"}}


def lock_of(live: Live, node: str = "n1") -> str | None:
    return annotations_of(live.api.get(NODES, node)).get(HAMI_LOCK)


def is_bound(body: Json) -> bool:
    return bool(body["spec"].get("nodeName"))


def test_burst_takes_turns_at_the_lock_and_fills_the_card_exactly(live: Live) -> None:
    live.add(hami_node("n1", 1), *(pod(f"p{index}", mib=2000) for index in range(9)))
    live.start()
    live.wait_until_refused("p8")
    live.check(pending=["p8"])


def test_race_for_two_halves_has_two_winners(live: Live) -> None:
    """No bind gets through until all three have been filtered."""
    binding = live.tap().delay("/binding")
    live.start(hami_node("n1", 1))
    live.add(*(pod(name, mib=8000) for name in "pqr"))
    live.wait_until_refused("r")
    binding.lift()
    live.check(pending=["r"])


def test_each_container_gets_its_slot(live: Live) -> None:
    containers = [container("two", gpus=2, mib=6144, cores=25), container("cpu"), container("one", mib=2048)]
    live.start(
        hami_node("n1"), pod("p", spec={"initContainers": [container("init")], "containers": containers})
    )
    live.add(pod("init-only", spec={"initContainers": [container("init", mib=1000)]}))
    live.check()


def test_lock_of_a_starting_pod_is_respected(live: Live) -> None:
    live.kubelet.hold_starts()
    live.start(hami_node("n1"), pod("first", mib=8000), config=SHORT_WAIT)
    live.wait_until("first", "bound", is_bound)
    live.add(pod("second", mib=8000))
    live.wait_until_refused("second", "the node is locked by pod default/first")
    assert str(lock_of(live)).endswith(",default,first")
    live.kubelet.resume_starts()
    live.check()


def test_only_the_first_in_line_looks_at_the_lock(live: Live) -> None:
    """Its look is held up, so any other would be a second pod's."""
    looking = live.tap().delay("^GET /api/v1/nodes/n1")
    live.add(hami_node("n1", 1), *(pod(f"p{index}", mib=2000) for index in range(9)))
    live.start()
    live.wait_until_refused("p8")
    looking.wait_until_hit()
    assert looking.hits == 1
    looking.lift()
    live.check(pending=["p8"])


def test_locks_that_nobody_will_release_are_taken_over(live: Live) -> None:
    locks = {
        "stale": f"{timestamp(301)},default,starting",
        "future": f"{timestamp(-3600)},default,starting",
        "two-parts": f"{timestamp()},default",
        "four-parts": f"{timestamp()},default,starting,x",
        "bad-time": "yesterday,default,starting",
        "empty": "",
        "odd-name": f"{timestamp()},default,../nodes?x",
        "gone": f"{timestamp()},default,nobody",
        "gone-long-ago": f"{timestamp(301)},default,nobody",
        "failed": f"{timestamp()},default,failed",
        "succeeded": f"{timestamp()},default,succeeded",
        "elsewhere": f"{timestamp()},default,starting",
        "abandoned": f"{timestamp(60)},default,unbound",
        "own": f"{timestamp()},default,for-own",
    }
    for node, lock in locks.items():
        live.add(hami_node(node, 1))
        live.annotate_node(node, HAMI_LOCK, lock)
    live.add(resident("starting", 0, node="stale", mib=1000), pod("unbound", spec={"schedulerName": "dead"}))
    for phase in ("Failed", "Succeeded"):
        live.add(resident(phase.lower(), 0, node=phase.lower()))
        live.kubelet.finish(phase.lower(), phase=phase)
    live.start(
        *(pod(f"for-{n}", mib=8000, spec={"nodeSelector": {"kubernetes.io/hostname": n}}) for n in locks),
        config={"kubernetes": {"kubeletLag": "1s"}},
    )
    live.check(pending=["unbound"])
    assert "cannot bind" not in live.server.process.output()


def test_fresh_locks_of_another_scheduler_are_respected(live: Live) -> None:
    locks = {"n1": f"{timestamp()},default,theirs", "n2": timestamp()}
    live.add(pod("theirs", spec={"schedulerName": "other"}))
    live.start(*(hami_node(node, 1) for node in locks), config=SHORT_WAIT)
    for node, lock in locks.items():
        live.annotate_node(node, HAMI_LOCK, lock)
        live.add(pod(f"for-{node}", mib=8000, spec={"nodeSelector": {"kubernetes.io/hostname": node}}))
        live.wait_until_refused(f"for-{node}", "the node is locked by")
        assert lock_of(live, node) == lock
        live.annotate_node(node, HAMI_LOCK, None)
    live.check(pending=["theirs"])


def test_lock_that_is_taken_between_reading_and_writing_is_not_overwritten(live: Live) -> None:
    locking = live.tap().delay("^PATCH /api/v1/nodes/")
    live.start(
        hami_node("n1", 1), pod("theirs", spec={"schedulerName": "other"}), urgent(), config=SHORT_WAIT
    )
    locking.wait_until_hit()
    live.annotate_node("n1", HAMI_LOCK, f"{timestamp()},default,theirs")
    locking.lift()
    live.wait_until_refused("p", "the node is locked by pod default/theirs")
    live.annotate_node("n1", HAMI_LOCK, None)
    live.check(pending=["theirs"])


STEPS = {
    "lock": '^PATCH /api/v1/nodes/.*,default,p"',
    "label": f'^PATCH .*"{HAMI_NODE}":"n1"',
    "binding": "/binding",
}


@pytest.mark.parametrize(
    ("step", "takes_effect"), [("lock", True), ("label", False), ("label", True), ("binding", False)]
)
def test_failed_step_is_undone(live: Live, step: str, takes_effect: bool) -> None:
    """The test makes the scheduler's calls, so that no second attempt hides what the first left."""
    failing = live.tap().fail(STEPS[step], 500, takes_effect=takes_effect)
    live.add(hami_node("n1", 1), urgent())
    live.start_server()
    before = live.pod("p")["metadata"]
    assert live.filter("p", "n1") == ["n1"]
    assert "cannot bind default/p to n1" in live.bind("p", "n1")
    after = live.pod("p")["metadata"]
    assert (lock_of(live), after.get("labels")) == (None, before.get("labels"))
    # A change of that annotation voids a Binding that may still be on its way.
    assert set(after.get("annotations", {})) <= {"cardroom.io/wake"}
    failing.lift()
    assert live.bind("p", "n1") == ""
    live.check()


def test_binding_whose_reply_is_lost_keeps_its_lock(live: Live) -> None:
    live.kubelet.hold_starts()
    live.tap().fail("/binding", 500, takes_effect=True)
    live.start(hami_node("n1", 1), urgent())
    live.wait_for_event("p", "Scheduled: ")
    assert str(lock_of(live)).endswith(",default,p")
    live.kubelet.resume_starts()
    live.check()


def test_second_bind_succeeds_while_the_watch_and_the_kubelet_are_behind(live: Live) -> None:
    live.kubelet.hold_starts()
    tap = live.tap()
    live.add(hami_node("n1", 1), urgent())
    live.start_server(config=SHORT_WAIT)
    lag = tap.delay("^EVENT /api/v1/pods")
    assert live.filter("p", "n1") == ["n1"]
    assert (live.bind("p", "n1"), live.bind("p", "n1")) == ("", "")
    assert str(lock_of(live)).endswith(",default,p")
    lag.lift()
    live.kubelet.resume_starts()
    live.check()


def test_undo_goes_on_until_the_api_server_answers(live: Live) -> None:
    tap = live.tap()
    binding, unlocking = tap.fail("/binding", 500), tap.fail(f'"{HAMI_LOCK}":null', 503)
    live.start(hami_node("n1", 1), urgent())
    unlocking.wait_until_hit(2)
    live.delete("p")
    unlocking.lift()
    binding.lift()
    live.check()
    live.add(urgent("q"))
    live.check()


def test_pod_deleted_while_it_is_bound_leaves_no_lock(live: Live) -> None:
    binding = live.tap().delay("/binding")
    live.start(hami_node("n1", 1), urgent())
    binding.wait_until_hit()
    live.delete("p")
    binding.lift()
    live.check()


def test_room_stays_held_until_the_watch_shows_the_bound_pod(live: Live) -> None:
    """Even past the hold's time, and for a pod that the watch has never shown."""
    lag = live.tap().delay("^EVENT /api/v1/pods")
    live.start(
        hami_node("n1", 1), hami_node("n2", 1, card_mib=1000), config={"placement": {"holdTime": "1s"}}
    )
    live.add(pod("p", mib=16000))
    live.node_of("p")
    # A hold that is taken later and never used shows when the time has passed.
    live.add(pod("clock", mib=1000, spec={"schedulerName": "other"}))
    live.server.call("Scheduler/Reserve", {"pod": {"name": "clock"}})
    live.wait_for_log("default/clock.*the hold expired")
    live.add(pod("q", mib=16000))
    live.wait_until_refused("q")
    lag.lift()
    live.check(pending=["clock", "q"])


def test_pod_moves_away_from_a_node_that_it_cannot_bind_to(live: Live) -> None:
    live.tap().fail('/binding.*"name":"n1"', 403)
    live.start(hami_node("n1", 1), hami_node("n2", 1), resident("half", 200, mib=8000), urgent(mib=8000))
    assert live.node_of("p") == "n2"
    assert live.tap().written('/binding.*"name":"n1"')
    live.check()
