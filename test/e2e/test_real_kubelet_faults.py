"""The hand-off to HAMi's device plugin on a real kubelet, when the kubelet lags or the plugin dies."""

import pytest

from harness.objects import REST, annotations_of
from harness.real_node.cluster import RealCluster
from harness.real_node.node import DEFAULT_STATUS_SECONDS
from harness.real_node.trials import BURST, plugin_outage, vanished_holder
from harness.waiting import wait_for

# The server keeps the lock of a vanished holder for 25 s.
LONGER_THAN_THE_LOCK_IS_KEPT = 30


@pytest.mark.parametrize("namesake", [False, True], ids=["gone", "replaced by a namesake"])
def test_others_get_their_own_cards_after_the_lock_holder_vanishes(real: RealCluster, namesake: bool) -> None:
    real.start()
    (node,) = real.add_nodes("n1")
    outcome = vanished_holder(real, node, lag_seconds=4, namesake=namesake)

    assert len(outcome.own) == (BURST if namesake else BURST - 1), outcome
    assert outcome.seconds_to_resume < 40
    real.check()


def test_lag_that_outlasts_the_lock_loses_one_pod_at_most(real: RealCluster) -> None:
    real.start()
    (node,) = real.add_nodes("n1")
    outcome = vanished_holder(real, node, lag_seconds=LONGER_THAN_THE_LOCK_IS_KEPT)

    assert not outcome.wrong and not outcome.waiting and len(outcome.lost) <= 1, outcome
    real.check(lost=1)


def test_plugin_outage_loses_one_pod_at_most(real: RealCluster) -> None:
    real.start()
    (node,) = real.add_nodes("n1", status_seconds=DEFAULT_STATUS_SECONDS)
    outcome = plugin_outage(real, node)

    assert not outcome.wrong and not outcome.waiting and len(outcome.lost) <= 1, outcome
    real.check(lost=1)
    wait_for("the node's rest to end", lambda: REST not in annotations_of(node.stored()))
