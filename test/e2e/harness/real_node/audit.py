"""Compares what containers were given with what was decided for them, and with what their cards can hold."""

from fractions import Fraction

from ..api import Json
from ..device_plugins import containers_of, quantity
from ..hami_plugin import decode
from ..objects import GPU, HAMI_ALLOCATED, annotations_of
from ..vendors import MIG_RECORD
from .cards import WITHOUT_MIG
from .containers import Container
from .mig_hand_off import cores_of, recorded_instances


def misallocation(container: Container, pod: Json, replicas: int) -> str:
    """Empty if all is well. `replicas` is that of the pod's node."""
    limits = {spec["name"]: spec["resources"].get("limits", {}) for spec in containers_of(pod)}
    who, notes = f"{container.name} of {container.pod}", annotations_of(pod)
    if HAMI_ALLOCATED not in notes or GPU not in limits[container.name]:
        count = sum(quantity(amount) for name, amount in limits[container.name].items() if "/" in name)
        fewest = -(-count // replicas)  # Several replicas may be of one card.
        fine = fewest <= len(container.cards) <= count and not any(container.cards.values())
        return "" if fine else f"{who} has {container.cards}, not {count} counted devices"

    given: object
    decided: object
    if MIG_RECORD in notes:
        position, instances = list(limits).index(container.name), container.instances
        shares = [(share.card, share.mib, share.cores) for share in decode(notes[HAMI_ALLOCATED])[position]]
        decided = recorded_instances(pod, position), shares
        given = instances, [(each.card, each.profile.mib, cores_of(each.profile)) for each in instances]
    else:
        # HAMi's scheduler leaves out the slots of containers that want no card.
        slots = filter(None, decode(notes[HAMI_ALLOCATED]))
        slot = dict(zip((name for name in limits if GPU in limits[name]), slots))[container.name]
        decided = {share.card: share.mib for share in slot}, slot[0].cores
        given = container.cards, container.cores
    return "" if given == decided else f"{who} has {given}, not {decided}"


def overlaps(containers: list[Container], replicas: int) -> list[str]:
    """The starts of one node's containers that found less room on a card than they were given."""

    def part(mib: int | None) -> Fraction:
        return Fraction(mib, WITHOUT_MIG.mib) if mib else Fraction(1, replicas)

    found = []
    for new in containers:
        alive = [other for other in containers if other.started <= new.started < other.exited]
        for card in new.cards:
            users = {f"{c.name} of {c.pod}": c.cards[card] for c in alive if card in c.cards}
            if sum(map(part, users.values())) > 1:
                found.append(f"when {new.pod} started, {card} had {users}")
        others = {instance for other in alive for instance in other.instances}
        found += [
            f"when {new.pod} started, {own.uuid} overlapped {other.uuid}"
            for own in new.instances
            for other in others - {own}
            if own.overlaps(other)
        ]
    return found
