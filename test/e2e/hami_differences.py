"""Each way in which Cardroom differs from HAMi v2.10.0, for test_same_as_hami.py.

A function says whether its reason explains a case. Its example must show the difference with both programs.
"""

import copy
import json
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import permutations

from harness import objects
from harness.api import Json
from harness.comparison import OF_BINDING, Case, Way, comparable
from harness.device_plugins import allocatable_of, containers_of, counts_of, device_request, quantity
from harness.hami_plugin import inventory, recorded_shares
from harness.random_vendors import CARD_POLICY
from harness.side_by_side import CARDROOM, HAMI, NO_REQUEST
from harness.side_records import instances_of
from harness.vendors import (
    AMD,
    ASCEND,
    ASCEND_910C,
    BIREN,
    HYGON,
    ILUVATAR,
    MIG,
    MIG_RECORD,
    VASTAI,
    Vendor,
    compact,
)

IDLE = objects.container()
MUTEX = {CARD_POLICY: "mutex"}


@dataclass(frozen=True)
class Example:
    """A pod of these containers, for a node with so many cards on which HAMi has placed the pods `before`."""

    vendor: Vendor
    apps: Sequence[Json]
    inits: Sequence[Json] = ()
    cards: int = 1
    before: Sequence["Example"] = ()
    quota: Mapping[str, int] = field(default_factory=dict)
    notes: Mapping[str, str] = field(default_factory=dict)
    also: Sequence[Vendor] = ()  # On the node.
    unusual: Mapping[int, Json] = field(default_factory=dict)  # By index, fields of a card's registration.

    def node(self, name: str) -> Json:
        node = objects.plain_node(name)
        for vendor in (self.vendor, *self.also):
            vendor.add_to(node, [vendor.card(name, i, **self.unusual.get(i, {})) for i in range(self.cards)])
        return node

    def pod(self, name: str, namespace: str) -> Json:
        spec = {
            "containers": [c | {"name": f"app{index}"} for index, c in enumerate(self.apps)],
            "initContainers": [c | {"name": f"init{index}"} for index, c in enumerate(self.inits)],
        }
        return self.vendor.pod(name, namespace=namespace, spec=spec, annotations=self.notes)


Reason = Callable[[Case], bool]


@dataclass(frozen=True)
class Difference:
    way: Way
    example: Example
    explains: Reason

    @property
    def name(self) -> str:
        return self.explains.__name__


DIFFERENCES: list[Difference] = []


def difference(way: Way, example: Example) -> Callable[[Reason], Reason]:
    def add(explains: Reason) -> Reason:
        DIFFERENCES.append(Difference(way, example, explains))
        return explains

    return add


def reason_for(case: Case, way: Way) -> str:
    """The name of the first that explains it. Empty if none does."""
    return next((known.name for known in DIFFERENCES if known.way == way and known.explains(case)), "")


def is_mig(case: Case) -> bool:
    return '"migProfiles"' in objects.annotations_of(case.node).get(case.vendor.register, "")


def hami_refuses(case: Case, saying: str) -> bool:
    return saying in case.admitted[HAMI].why_not


def cardroom_refuses(case: Case, saying: str) -> bool:
    return saying in case.admitted[CARDROOM].why_not + case.answers[CARDROOM].why_not


def is_refused_under_a_limit_on_cores(case: Case) -> bool:
    is_limited = bool(case.quota and f"limits.{case.vendor.cores}" in case.quota["spec"]["hard"])
    return is_limited and hami_refuses(case, "exceeding resource quota")


def limits_of(pod: Json) -> list[Json]:
    return [container["resources"].get("limits", {}) for container in containers_of(pod)]


def is_alike_as(case: Case, pod: Json) -> bool:
    """Whether Cardroom makes the same of this pod as of the case's, and HAMi then agrees but for reasons."""
    other = replace(case, pod=pod)
    agrees = pod != case.pod and all(reason_for(other, way) for way in other.compare())
    return agrees and other.admitted[CARDROOM] == case.admitted[CARDROOM]


def hami_takes_each_container(case: Case, pod: Json) -> bool:
    """Alone, on the cards that Cardroom has chosen for it."""
    shares = case.shares(CARDROOM)
    return all(
        case.ask_hami_for(
            pod | {"spec": {"containers": [container]}}, [s.card for s in shares[container["name"]]]
        )
        for container in containers_of(pod)
        if container["name"] in shares
    )


def hami_takes_each_cards_containers(case: Case) -> bool:
    """The app containers that Cardroom has put on one card, together and in some order."""
    pod, shares = case.edited(HAMI), case.shares(CARDROOM)
    sharing: dict[str, list[Json]] = {}
    for container in pod["spec"]["containers"]:
        for share in shares.get(container["name"], []):
            limits = container["resources"]["limits"] | {case.vendor.count: "1"}
            sharing.setdefault(share.card, []).append(container | {"resources": {"limits": limits}})
    return all(
        any(case.ask_hami_for(pod | {"spec": {"containers": order}}, [card]) for order in permutations(group))
        for card, group in sharing.items()
    )


# The webhooks


@difference(Way.CARDROOM_ADMITS, Example(HYGON, [HYGON.container(mib=2000)], quota={HYGON.memory: 1000}))
def pod_beyond_its_quota_waits(case: Case) -> bool:
    """HAMi refuses it. Cardroom leaves it pending, so that it can preempt, or start when others end."""
    return hami_refuses(case, "exceeding resource quota") and not case.answers[CARDROOM]


@difference(
    Way.CARDROOM_ADMITS,
    Example(ILUVATAR, [ILUVATAR.container(cards=2)], cards=2, quota={ILUVATAR.cores: 200}),
)
def quota_is_not_charged_for_cores_that_a_pod_cannot_get(case: Case) -> bool:
    """HAMi checks those that it names: above 100 on each card, as it does for Iluvatar, or on a MIG card."""
    named = [quantity(limits.get(case.vendor.cores, "0")) for limits in limits_of(case.edited(CARDROOM))]
    return is_refused_under_a_limit_on_cores(case) and max(named) > (0 if is_mig(case) else 100)


@difference(
    Way.CARDROOM_ADMITS,
    Example(
        AMD,
        [AMD.container(mib=1, cores=20)],
        before=[Example(AMD, [AMD.container(mib=1, cores=20)])],
        quota={AMD.cores: 40},
    ),
)
def quota_counts_amds_cores_in_percent(case: Case) -> bool:
    """HAMi adds the new pod's percentage to the compute units of those that run."""
    others = any(recorded_shares(pod, [case.vendor]) for pod in case.neighbours)
    return is_refused_under_a_limit_on_cores(case) and case.vendor.section == "amd" and others


@difference(Way.HAMI_ADMITS, Example(HYGON, [HYGON.container(cards=0, mib=1000)]))
def share_without_a_count_is_refused(case: Case) -> bool:
    """HAMi adds a count only for NVIDIA, and lets the other vendors' containers start without a card."""
    return any(
        limits.keys() & {vendor.memory, vendor.cores}
        and vendor.count not in limits
        and cardroom_refuses(case, f"[{vendor.count}]: is missing")
        for limits in limits_of(case.edited(HAMI))
        for vendor in case.asked
    )


@difference(Way.CARDROOM_ADMITS, Example(ASCEND_910C, [ASCEND_910C.container(cards=2, mib=1)], cards=2))
def module_may_have_a_template(case: Case) -> bool:
    """HAMi refuses one for two 910C chips, but makes the same pod of one that asks for a single chip."""
    pod = copy.deepcopy(case.pod)
    for limits in limits_of(pod):
        if limits.get(ASCEND_910C.count) == "2":
            limits[ASCEND_910C.count] = "1"
    return hami_refuses(case, "vNPU not supported") and is_alike_as(case, pod)


@difference(Way.CARDROOM_ADMITS, Example(ILUVATAR, [ILUVATAR.container(cards=2, cores=50)], cards=2))
def cores_of_several_iluvatar_cards_are_replaced(case: Case) -> bool:
    """HAMi replaces the limit and not the request, so the API server refuses the pod."""
    pod = copy.deepcopy(case.pod)
    for vendor in (vendor for vendor in case.asked if vendor.section == "iluvatars"):
        for limits in limits_of(pod):
            if int(limits.get(vendor.count, 0)) > 1:
                limits.pop(vendor.cores, None)
    return hami_refuses(case, "must be equal to") and is_alike_as(case, pod)


@difference(Way.HAMI_ADMITS, Example(HYGON, [HYGON.container(mib=4 << 30)]))
def memory_in_bytes_is_refused(case: Case) -> bool:
    """HAMi sees no request in an amount that overflows, and lets the container start without a card."""
    return case.answers[HAMI].why_not == NO_REQUEST and cardroom_refuses(case, f"[{case.vendor.memory}]")


@difference(Way.EDITS, Example(ASCEND, [IDLE | {"resources": {"limits": {ASCEND.count: "0"}}}]))
def count_of_zero_is_no_request(case: Case) -> bool:
    """HAMi's webhook takes it for one, and its scheduler does not."""
    return case.answers[HAMI].why_not == NO_REQUEST and not counts_of(case.pod, case.vendor.count)


# Placing


@difference(Way.CARDROOM_ADMITS, Example(HYGON, [HYGON.container(), AMD.container(cores=101)], also=[AMD]))
@difference(Way.EDITS, Example(HYGON, [HYGON.container(), ASCEND.container()], also=[ASCEND]))
@difference(Way.HAMI_PLACES, Example(HYGON, [HYGON.container(), AMD.container()], also=[AMD]))
def one_vendor_for_each_pod(case: Case) -> bool:
    """The plugins share one lock, and the first that is done releases it. So the pod never runs."""
    return len(case.asked) > 1 and all(cardroom_refuses(case, vendor.count) for vendor in case.asked)


@difference(
    Way.CARDROOM_PLACES,
    Example(MIG, [MIG.container(mib=1, cores=90)], before=[Example(MIG, [MIG.container(mib=1)])]),
)
@difference(
    Way.CARDS,
    Example(
        MIG,
        [MIG.container(mib=1, cores=90)],
        cards=2,
        before=[Example(MIG, [MIG.container(mib=1)])],
        notes={CARD_POLICY: "binpack"},
    ),
)
def cores_play_no_part_on_mig_cards(case: Case) -> bool:
    """An instance has the cores of its profile. HAMi checks the requested ones, and then drops them."""
    pod = case.edited(HAMI)
    for container in containers_of(pod):
        for amounts in container["resources"].values():
            amounts.pop(MIG.cores, None)
    return is_mig(case) and pod != case.edited(HAMI) and hami_takes_each_container(case, pod)


@difference(
    Way.CARDROOM_PLACES,
    Example(HYGON, [HYGON.container(mib=m, cores=1) for m in (1000, 1000, 32000)], cards=2),
)
def all_assignments_are_searched(case: Case) -> bool:
    """HAMi takes the best card for each container in turn, and never goes back."""
    several = len(counts_of(case.pod, case.vendor.count)) > 1
    alone = several and hami_takes_each_container(case, case.edited(HAMI))
    return alone and (is_mig(case) or hami_takes_each_cards_containers(case))


@difference(Way.HAMI_PLACES, Example(ASCEND, [ASCEND.container(mib=mib) for mib in (16384, 32768)]))
def unequal_shares_get_different_ascend_chips(case: Case) -> bool:
    """The plugin looks a share up by the chip's id, so it would give both containers the later one."""
    return any(case.vendor.chip_list in problem for problem in case.faults(HAMI))


@difference(Way.HAMI_PLACES, Example(MIG, [MIG.container(mib=10000)] * 2, [MIG.container(mib=80000)]))
def instances_of_init_containers_last(case: Case) -> bool:
    """The plugin keeps an instance until the pod ends, so it cannot create those that HAMi lays over it."""
    return any("over-committed: slice" in problem for problem in case.faults(HAMI))


@difference(
    Way.HAMI_PLACES,
    Example(
        BIREN,
        [BIREN.container()],
        cards=2,
        before=[Example(BIREN, [BIREN.container()], [BIREN.container(cards=2)])],
    ),
)
def kubelet_counts_devices_of_ended_init_containers(case: Case) -> bool:
    """It would reject the pod that HAMi places."""
    count = case.vendor.count
    wanted = sum(device_request(pod).get(count, 0) for pod in (case.edited(HAMI), *case.neighbours))
    return wanted > quantity(allocatable_of(case.node)[count])


@difference(Way.HAMI_PLACES, Example(HYGON, [HYGON.container()], quota={HYGON.memory: 1000}))
def quota_is_checked_against_what_the_pod_gets(case: Case) -> bool:
    """HAMi checks what the pod names, and then charges the whole card or the instance."""
    return case.exceeds_quota(HAMI)


@difference(
    Way.HAMI_PLACES,
    Example(AMD, [AMD.container()], cards=2, unusual={1: {"devmem": 16000}}, quota={AMD.memory: 16000}),
)
def quota_takes_a_whole_card_for_the_largest(case: Case) -> bool:
    """Cardroom checks the quota before it chooses among a node's cards of unequal size."""
    vendor = case.vendor
    sizes = {card.get("devmem") for card in inventory(case.node, vendor).values()}
    whole = any(vendor.count in limits and vendor.memory not in limits for limits in limits_of(case.pod))
    return whole and len(sizes) > 1 and cardroom_refuses(case, "QUOTA")


@difference(Way.CARDROOM_PLACES, Example(replace(AMD, model="Instinct Q9"), [AMD.container()]))
def every_registered_card_counts(case: Case) -> bool:
    """HAMi overlooks a card whose model does not contain its vendor's word."""
    cards, shares = inventory(case.node, case.vendor), case.shares(CARDROOM)
    models = [cards[share.card]["type"] for slot in shares.values() for share in slot]
    return any(case.vendor.word.lower() not in model.lower() for model in models)


# Records


@difference(Way.KEYS, Example(HYGON, [HYGON.container()], also=[ASCEND]))
def no_record_for_other_vendors(case: Case) -> bool:
    """HAMi adds empty ones for the node's other cards whose model is their vendor's word."""
    theirs, ours = case.answers[HAMI].record, case.answers[CARDROOM].record
    surplus = [theirs[key] for key in theirs.keys() - ours.keys() - {"predicate-time"}]
    are_empty = bool(surplus) and all(re.fullmatch(";+|null", text) for text in surplus)
    return are_empty and ours.keys() - OF_BINDING <= theirs.keys()


def without_empty_entries(record: Mapping[str, str], vendor: Vendor) -> dict[str, str]:
    slots = record[vendor.allocated].split(";")
    filled = [position for position, slot in enumerate(slots) if slot]
    result = {
        **record,
        **dict.fromkeys([vendor.allocated, vendor.to_allocate], "".join(f"{slots[p]};" for p in filled)),
    }
    if MIG_RECORD in record:
        entries = json.loads(record[MIG_RECORD])
        result[MIG_RECORD] = compact(
            [e | {"containerIndex": filled.index(e["containerIndex"])} for e in entries]
        )
    return result


@difference(Way.RECORD, Example(HYGON, [IDLE, HYGON.container()]))
def each_container_has_an_entry(case: Case) -> bool:
    """HAMi leaves out the empty ones unless a card's model is the vendor's word, and misreads its record."""
    ours = without_empty_entries(case.answers[CARDROOM].record, case.vendor)
    return comparable(ours) == comparable(case.on_same_cards.record)


@difference(Way.RECORD, Example(MIG, [MIG.container(mib=10000)] * 2))
def other_placements_on_mig_cards(case: Case) -> bool:
    """Cardroom takes the placement that keeps the most large profiles possible."""

    def without_starts(record: Mapping[str, str]) -> Json:
        record = without_empty_entries(record, MIG)
        return comparable(record | {MIG_RECORD: re.sub(r'"start":\d+', '"start":0', record[MIG_RECORD])})

    theirs, ours = case.on_same_cards, case.answers[CARDROOM]
    return is_mig(case) and without_starts(theirs.record) == without_starts(ours.record)


@difference(Way.RECORD, Example(MIG, [MIG.container(mib=20000)], [MIG.container(mib=10000)]))
def init_containers_share_instances(case: Case) -> bool:
    """Instances last, so an init container runs on another container's, which is made large enough."""
    theirs = recorded_shares(case.edited(HAMI) | {"metadata": {"annotations": case.on_same_cards.record}})
    names = [container["name"] for container in containers_of(case.pod)]
    users: dict[str, set[str]] = {}
    for entry in instances_of(case.placed(CARDROOM)):
        instance = compact([entry["gpuUUID"], entry["placement"]])
        users.setdefault(instance, set()).add(names[entry["containerIndex"]])
    sharing = {name for group in users.values() if len(group) > 1 for name in group}
    ours = case.shares(CARDROOM)
    return bool(sharing) and all(
        Counter(ours[name]) == Counter(theirs[name]) for name in ours.keys() - sharing
    )


# Gaps, where HAMi does better


def is_mutex(case: Case) -> bool:
    return "mutex" in objects.annotations_of(case.pod).get(CARD_POLICY, "")


@difference(Way.HAMI_PLACES, Example(MIG, [MIG.container(cards=2, mib=1)], notes=MUTEX))
def mutex_takes_a_card_for_each_instance(case: Case) -> bool:
    """HAMi lets one container have several instances of an unused card."""
    slots = case.shares(HAMI).values()
    return is_mutex(case) and any(len({share.card for share in slot}) < len(slot) for slot in slots)


def on_dies(*boards: str) -> Example:
    """A pod runs on the last die, which HAMi takes first."""
    dies = {i: {"custominfo": {"DeviceStrategy": "die", "AIC": board}} for i, board in enumerate(boards)}
    first = Example(VASTAI, [VASTAI.container()])
    return Example(VASTAI, [VASTAI.container()], cards=len(dies), unusual=dies, before=[first], notes=MUTEX)


@difference(Way.CARDS, on_dies("a", "b", "a"))
@difference(Way.CARDROOM_PLACES, on_dies("a", "a"))
def mutex_ignores_vastais_boards(case: Case) -> bool:
    """HAMi also keeps such a pod from the unused dies of a board that is in use."""
    cards = inventory(case.node, case.vendor)

    def boards(pod: Json) -> list[str]:
        shares = (share for slot in recorded_shares(pod, [case.vendor]).values() for share in slot)
        return [board for share in shares if (board := cards[share.card].get("custominfo", {}).get("AIC"))]

    used = {board for pod in case.neighbours for board in boards(pod)}
    return is_mutex(case) and bool(used & set(boards(case.placed(CARDROOM))))
