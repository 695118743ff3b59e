"""Counted devices and HAMi's dynamic MIG on real kubelets, judged by what containers were given.

A kubelet takes seconds to start, so a test covers several setups or steps at once.
"""

import math
import time

from harness.api import NODES, Json
from harness.koordinator import annotated_gang
from harness.objects import GPU, REST, annotations_of, container, pod
from harness.real_node.cards import MIG_1G, MIG_2G, MIG_3G, Profile
from harness.real_node.cluster import RealCluster
from harness.real_node.containers import RUN_SECONDS, behaving, stopping_in
from harness.real_node.counted import ONE_REPLICA_ONLY, Counted
from harness.real_node.mig_hand_off import CANNOT_DESTROY

URGENT, SAFE = 100, 200
# No pod starts in time on a node that rests.
LONG_REST = {"kubernetes": {"restTime": "10m"}}


def holder(name: str, resource: str, priority: int, count: int = 1, *, node: str = "") -> Json:
    selector = {"nodeSelector": {"kubernetes.io/hostname": node}} if node else {}
    body = pod(name, priority=priority, spec=selector)
    body["spec"]["containers"][0]["resources"]["limits"][resource] = str(count)
    return body


def needing(name: str, profile: Profile, priority: int = 0, gpus: int = 1) -> Json:
    """It asks for a little less than the profile has, since it cannot name one."""
    return pod(name, gpus=gpus, mib=profile.mib - 500, priority=priority)


def add_until_bound(real: RealCluster, body: Json) -> None:
    real.add(body)
    real.wait_until(body["metadata"]["name"], "bound", lambda stored: stored["spec"].get("nodeName"))


def assert_inherits(real: RealCluster, heirs: list[str], victims: list[str]) -> None:
    """The heirs got the very devices that the victims had, once all of those had exited."""
    started = [real.container(name) for name in heirs]
    ended = [real.container(name) for name in victims]
    assert sorted(card for c in started for card in c.cards) == sorted(
        card for c in ended for card in c.cards
    )
    assert max(c.exited for c in ended) < min(c.started for c in started)


def test_pod_and_then_gang_evict_the_cheapest_holders_of_their_own_resource(real: RealCluster) -> None:
    resources = {"mig": "nvidia.com/mig-1g.10gb", "shared": "nvidia.com/gpu.shared", "amd": "amd.com/gpu"}
    setups = {
        "mig": Counted([[MIG_1G, MIG_1G, MIG_1G, MIG_1G, MIG_3G]], "mixed"),
        "shared": Counted(sharing="time-slicing", replicas=2, renamed=True),
        "amd": Counted(resource=resources["amd"]),
    }
    real.start()
    residents = [holder("other-profile", "nvidia.com/mig-3g.40gb", 1), holder("whole-card", GPU, 1)]
    for node in real.add_unlike_nodes(setups, cards=4):
        kind, resource = node.name, resources[node.name]
        residents += [holder(f"{kind}-{priority}", resource, priority) for priority in (20, 10, 30)]
        residents.append(holder(f"{kind}-50", resource, 50, node.allocatable(resource) - 3))
    real.run(*(stopping_in(1, body) for body in residents))

    real.add(*(holder(f"{kind}-p", resource, URGENT) for kind, resource in resources.items()))
    for kind in resources:
        assert_inherits(real, [f"{kind}-p"], [f"{kind}-10"])

    for kind, resource in resources.items():
        members = [holder(f"{kind}-g{index}", resource, URGENT) for index in range(2)]
        annotated_gang(kind, 2, members)
        real.add(*members)
    for kind in resources:
        assert_inherits(real, [f"{kind}-g0", f"{kind}-g1"], [f"{kind}-20", f"{kind}-30"])
    real.check(evicted=[f"{kind}-{priority}" for kind in resources for priority in (10, 20, 30)])


def test_victim_costs_its_share_of_a_card_although_all_hold_one_gpu(real: RealCluster) -> None:
    setups = {
        "n1": Counted(),
        "n2": Counted([[MIG_2G] * 3], "single"),
        "n3": Counted(sharing="time-slicing", replicas=4),
    }
    real.start()
    real.add_unlike_nodes(setups, cards=1)
    # The youngest would go first if the shares were equal.
    real.run(holder("quarter", GPU, 10, node="n3"), holder("x3", GPU, SAFE, 3, node="n3"))
    real.run(holder("instance", GPU, 10, node="n2"), holder("x2", GPU, SAFE, 2, node="n2"))
    real.run(holder("card", GPU, 10, node="n1"))

    for heir, victim in ("p", "quarter"), ("q", "instance"):
        real.add(holder(heir, GPU, URGENT))
        assert_inherits(real, [heir], [victim])
    real.check(evicted=["quarter", "instance"])


def test_two_mps_replicas_evict_nobody_and_their_rejection_rests_no_node(real: RealCluster) -> None:
    real.start(config=LONG_REST)
    (node,) = real.add_nodes("n1", mode=Counted(sharing="mps", replicas=4), cards=1)
    one_each = {"containers": [container("main", gpus=1), container("second", gpus=1)]}
    real.run(pod("a", spec=one_each), pod("b", gpus=1))
    real.add(pod("two", gpus=2, priority=URGENT))
    real.wait_until_refused("two", "replica")
    real.check(pending=["two"])

    # The label is wrong, so the pod is bound as soon as it fits, and the plugin refuses it.
    real.delete("two")
    real.api.patch(NODES, "n1", {"metadata": {"labels": {"cardroom.io/one-replica": "false"}}})
    real.delete("b", grace=2)
    real.add(pod("bound", gpus=2))
    assert ONE_REPLICA_ONLY in real.rejection("bound")

    real.run(pod("next", gpus=1))
    assert REST not in annotations_of(node.stored())
    real.check(lost=1)


def test_each_container_gets_the_instances_that_were_decided(real: RealCluster) -> None:
    """`check` compares them with the record."""
    real.start()
    real.add_nodes("n1", mode="hami-mig", cards=1)
    setup = behaving(container("setup", gpus=2, mib=MIG_1G.mib), RUN_SECONDS, 0)
    apps = [container("none"), container("main", mib=MIG_1G.mib)]
    real.run(pod("staged", spec={"initContainers": [setup], "containers": apps}))
    real.run(needing("pair", MIG_1G, gpus=2))
    assert [each.profile for each in real.container("staged", "setup").instances] == [MIG_1G, MIG_1G]
    assert [each.profile for each in real.container("pair").instances] == [MIG_1G, MIG_1G]

    # The plugin keeps the instances of an init container that has finished.
    taken = {instance for started in real.containers() for instance in started.instances}
    free = len(MIG_1G.starts) - sum(instance.profile.size for instance in taken)
    real.run(needing("rest", MIG_1G, gpus=free))
    real.add(needing("surplus", MIG_1G))
    real.wait_until_refused("surplus")
    real.check(pending=["surplus"])


def test_urgent_pod_evicts_exactly_the_pods_whose_slices_it_needs(real: RealCluster) -> None:
    real.start()
    real.add_nodes("n1", mode="hami-mig", cards=1)
    real.run(needing("half", MIG_3G, 50))
    real.run(needing("quarter", MIG_2G, 20))
    real.run(*(stopping_in(1, needing(name, MIG_1G, 10)) for name in "ab"))
    real.add(needing("p", MIG_2G, URGENT))

    started = real.container("p")
    (instance,) = started.instances
    assert instance.profile == MIG_2G
    for victim in map(real.container, "ab"):
        assert instance.overlaps(victim.instances[0]) and victim.exited < started.started
    assert {real.container(spared).exited for spared in ("half", "quarter")} == {math.inf}

    real.add(needing("q", MIG_3G, URGENT))
    assert_inherits(real, ["q"], ["half"])
    real.check(evicted=["a", "b", "half"])


def test_no_pod_terminates_while_the_plugin_may_be_creating_an_instance(real: RealCluster) -> None:
    """The plugin would first try to destroy that pod's instance, which is in use, and fail the new pod."""
    real.start(config=LONG_REST)
    (node,) = real.add_nodes("n1", mode="hami-mig", cards=1)
    real.run(stopping_in(3, needing("leaving", MIG_1G)))

    # An owner's deletion cannot be held back. It costs one pod, but the node does not rest.
    with node.lagging():
        add_until_bound(real, needing("unlucky", MIG_1G))
        real.delete("leaving", grace=30)
    assert CANNOT_DESTROY in real.rejection("unlucky")
    real.run(stopping_in(2, needing("victim", MIG_3G, 10)))

    with node.lagging():
        add_until_bound(real, needing("bystander", MIG_3G, SAFE))
        real.add(needing("p", MIG_3G, URGENT))
        time.sleep(1.5)  # An eviction that does not wait for the kubelet has begun by then.
    real.container("bystander")
    assert_inherits(real, ["p"], ["victim"])
    real.check(evicted=["victim"], lost=1)
