"""Preemption and counting on real kubelets, judged by what containers were given. A card has 16000 MiB."""

import math

from harness.api import PODS, Json
from harness.koordinator import annotated_gang
from harness.live import urgent
from harness.objects import GPU, HAMI_REGISTER, annotations_of, card_id, container, pod
from harness.real_node.cluster import RealCluster
from harness.real_node.containers import RUN_SECONDS, behaving, stopping_in


def tenant(name: str, priority: int, mib: int, *, node: str = "n1", card: int = 0) -> Json:
    """It wants that very card, and takes a second to stop."""
    body = pod(name, mib=mib, priority=priority, annotations={"nvidia.com/use-gpuuuid": card_id(node, card)})
    return stopping_in(1, body)


def test_urgent_pod_evicts_the_cheapest_and_gets_their_card(real: RealCluster) -> None:
    real.start()
    real.add_nodes("n1")
    real.run(tenant("a", 50, 8000), tenant("x", 200, 8000))
    real.run(tenant("b", 10, 4000, card=1), tenant("c", 20, 4000, card=1), tenant("y", 200, 8000, card=1))
    real.add(pod("p", mib=7000, cores=30, priority=100))

    started = real.container("p")
    assert (started.cards, started.cores) == ({card_id("n1", 1): 7000}, 30)
    assert max(real.container(victim).exited for victim in "bc") < started.started
    assert {real.container(spared).exited for spared in "axy"} == {math.inf}
    real.check(evicted=["b", "c"])


def test_gang_evicts_the_cheapest_on_two_nodes_and_starts_once_all_have_exited(real: RealCluster) -> None:
    real.start()
    real.add_nodes("n1", "n2")
    real.run(tenant("a", 10, 16000), tenant("x", 50, 16000, card=1))
    real.run(tenant("y", 50, 16000, node="n2"), stopping_in(3, tenant("b", 20, 16000, node="n2", card=1)))
    members = [urgent(name, mib=12000) for name in ("g0", "g1")]
    annotated_gang("g", 2, members)
    real.add(*members)

    started = [real.container(name) for name in ("g0", "g1")]
    assert started[0].cards | started[1].cards == {card_id("n1", 0): 12000, card_id("n2", 1): 12000}
    assert max(real.container(victim).exited for victim in "ab") < min(each.started for each in started)
    real.check(evicted=["a", "b"])


def test_each_container_of_a_pod_gets_its_own_slot(real: RealCluster) -> None:
    real.start()
    real.add_nodes("n1")
    setup = behaving(container("setup", mib=1000), RUN_SECONDS, 0)
    apps = [container("pair", gpus=2, mib=2000), container("none"), container("main", mib=3000, cores=20)]
    real.run(pod("p", spec={"initContainers": [setup], "containers": apps}), pod("next", mib=4000))

    limits = {
        name: list(real.container("p", name).cards.values()) for name in ("setup", "pair", "none", "main")
    }
    assert limits == {"setup": [1000], "pair": [2000, 2000], "none": [], "main": [3000]}
    real.check()


def test_urgent_pod_gets_its_victims_whole_cards_from_a_plain_plugin(real: RealCluster) -> None:
    real.start()
    real.add_nodes("n1", mode="plain", cards=3)
    real.run(*(stopping_in(1, pod(n, gpus=1, priority=p)) for n, p in [("a", 10), ("x", 50), ("b", 20)]))
    real.add(pod("p", gpus=2, priority=100))

    started = real.container("p")
    victims = [real.container(name) for name in "ab"]
    assert started.cards == victims[0].cards | victims[1].cards
    assert max(victim.exited for victim in victims) < started.started
    real.check(evicted=["a", "b"])


def test_finished_init_container_keeps_its_slots(real: RealCluster) -> None:
    real.start()
    real.add_nodes("n1", cards=2, slots=1)
    setup = behaving(container("setup", gpus=2, mib=1000), RUN_SECONDS, 0)
    real.run(pod("a", mib=1000, spec={"initContainers": [setup]}))
    real.add(pod("b", mib=1000))
    real.wait_until_refused("b")

    real.delete("a", grace=30)
    assert list(real.container("b").cards.values()) == [1000]
    real.check()


def test_victim_with_no_grace_period_has_exited_before_the_urgent_pod_starts(real: RealCluster) -> None:
    real.start()
    real.add_nodes("n1", cards=1)
    real.run(stopping_in(math.inf, pod("a", mib=16000, spec={"terminationGracePeriodSeconds": 0})))
    real.add(urgent())

    started = real.container("p")
    assert real.container("a").exited < started.started
    real.check(evicted=["a"])


def test_force_deleted_pod_has_exited_before_the_next_starts(real: RealCluster) -> None:
    real.start()
    real.add_nodes("n1", cards=1)
    real.run(stopping_in(math.inf, pod("a", mib=16000)))
    real.add(pod("b", mib=16000))
    real.wait_until_refused("b")
    real.delete("a", grace=0)

    started = real.container("b")
    assert real.container("a").exited < started.started
    real.check()


def test_pod_that_is_force_deleted_while_it_stops_has_exited_before_the_next_starts(
    real: RealCluster,
) -> None:
    """The kubelet does not cut short a stop that it has begun, so the first grace period still holds."""
    real.start()
    real.add_nodes("n1", cards=1)
    real.run(stopping_in(math.inf, pod("a", mib=16000)))
    real.add(pod("b", mib=16000))
    real.api.delete(PODS, "a", grace=12)
    real.wait_for_event("a", "Killing")
    real.delete("a", grace=0)

    started = real.container("b")
    assert real.container("a").exited < started.started
    real.check()


def test_memory_without_a_count_is_refused(real: RealCluster) -> None:
    """The kubelet would start it without asking the plugin."""
    real.start()
    real.add_nodes("n1")
    countless = pod("p", mib=4000)
    del countless["spec"]["containers"][0]["resources"]["limits"][GPU]
    real.add(countless)
    real.wait_until_refused("p", f"limits[{GPU}]: is missing")

    real.run(pod("next", mib=3000))
    real.check(pending=["p"])


def test_node_that_moved_to_the_plain_plugin_takes_only_whole_cards(real: RealCluster) -> None:
    real.start()
    (node,) = real.add_nodes("n1")
    node.plugin.kill()
    node.start_plugin("plain")
    node.wait_until_offering()
    assert HAMI_REGISTER in annotations_of(node.stored())

    real.run(pod("whole", gpus=1))
    assert list(real.container("whole").cards.values()) == [None]
    real.add(pod("fraction", mib=4000))
    real.wait_until_refused("fraction")
    real.run(pod("second", gpus=1))
    real.check(pending=["fraction"])
