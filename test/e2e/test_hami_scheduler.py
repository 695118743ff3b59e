"""Moving between HAMi's real scheduler and Cardroom with pods running. Skipped without that program."""

import pytest

from harness import hami_scheduler
from harness.live import Live
from harness.objects import hami_node, pod
from harness.processes import Processes, path_from


@pytest.mark.parametrize("cardroom_first", [True, False], ids=["to HAMi", "from HAMi"])
def test_each_counts_the_others_allocations(live: Live, processes: Processes, cardroom_first: bool) -> None:
    """The second must find all of the room that the first has left, and no more."""
    path_from("CARDROOM_HAMI_SCHEDULER")

    def switch_to(cardroom: bool) -> None:
        for process in processes.all:
            process.kill()
        if cardroom:
            live.start()
        else:
            live.start_scheduler(hami_scheduler.as_extender(processes, live.cluster))

    live.add(hami_node("n1", 2))
    live.start_server()
    switch_to(cardroom_first)
    for name, mib in (("a", 10000), ("b", 12000)):
        live.add(pod(name, mib=mib))
        live.node_of(name)

    switch_to(not cardroom_first)
    live.add(pod("too-large", mib=6001))
    live.wait_until_refused("too-large")
    for name, mib in (("beside-a", 6000), ("beside-b", 4000)):
        live.add(pod(name, mib=mib))
        live.node_of(name)
    live.check(pending=["too-large"])
