"""The annotations that HAMi's plugins read beside the device string: MIG's instances and Ascend's chips."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence

from .api import Json
from .device_plugins import AllocationFailed, Amounts, Share
from .objects import annotations_of, is_sidecar
from .vendors import MIG_RECORD, SOFT_SPLIT_POD, Vendor, compact

Slots = Sequence[Sequence[Share]]  # By container, init containers first.


def instances_of(pod: Json) -> list[Json]:
    try:
        return list(json.loads(annotations_of(pod).get(MIG_RECORD, "[]")))
    except ValueError as error:
        raise AllocationFailed(f"cannot decode {MIG_RECORD}") from error


def _identity(entry: Json) -> tuple[str, str, int, int]:
    return entry["gpuUUID"], entry["profile"], entry["placement"]["start"], entry["placement"]["size"]


def slices(card: str, start: int, size: int) -> Amounts:
    return {(card, f"slice {index}"): 1 for index in range(start, start + size)}


def slices_of(card: Json) -> Amounts:
    placements = (placement for profile in card.get("migProfiles", []) for placement in profile["placements"])
    return {key: 1 for placement in placements for key in slices(card["id"], **placement)}


def slices_taken(pod: Json) -> Amounts:
    """The plugin creates equal entries once, and keeps every instance until the pod ends."""
    taken: Counter[tuple[str, str]] = Counter()
    for card, _, start, size in set(map(_identity, instances_of(pod))):
        taken.update(slices(card, start, size))
    return dict(taken)


def ids_of(entry: Json) -> Json:
    """What the plugin adds once it has created the instance."""
    card, _, start, _ = _identity(entry)
    return {"migUUID": f"MIG-{card}-{start}", "gpuInstanceID": start, "computeInstanceID": 0}


def with_instances_created(pod: Json, container: int) -> str:
    """The record of instances, as the plugin leaves it once it has served a container."""
    entries = instances_of(pod)
    for entry in entries:
        if entry["containerIndex"] == container:
            entry |= ids_of(entry)
    return compact(entries)


def instance_problems(pod: Json, slots: Slots, cards: Mapping[str, Json]) -> list[str]:
    """Each share of a MIG card needs an entry with an instance that the card has, and that is the share."""
    shares = {
        (container, device): share
        for container, slot in enumerate(slots)
        for device, share in enumerate(slot)
        if cards.get(share.card, {}).get("migProfiles")
    }
    entries = instances_of(pod)
    if sorted((entry["containerIndex"], entry["deviceIndex"]) for entry in entries) != sorted(shares):
        return [f"{MIG_RECORD} does not have one entry for each share of a MIG card"]
    problems = []
    for entry in entries:
        share = shares[entry["containerIndex"], entry["deviceIndex"]]
        if entry["gpuUUID"] != share.card or not any(
            (profile["name"], profile["memoryMB"], profile["core"])
            == (entry["profile"], share.mib, share.cores)
            and entry["placement"] in profile["placements"]
            for profile in cards[share.card]["migProfiles"]
        ):
            problems.append(f"{compact(entry)} is no instance that makes up {share}")
    passing = {i for i, init in enumerate(pod["spec"].get("initContainers", [])) if not is_sidecar(init)}
    at_once = Counter(
        (entry["containerIndex"] in passing and entry["containerIndex"] + 1, _identity(entry))
        for entry in entries
    )
    return problems + [f"{instance} is used twice at once" for (_, instance), n in at_once.items() if n > 1]


def chip_list_problems(vendor: Vendor, pod: Json, slots: Slots) -> list[str]:
    """The plugin finds a share's entry by the chip's id, and takes the last if there are several."""
    notes, problems = annotations_of(pod), []
    entries = {entry["UUID"]: entry for entry in json.loads(notes.get(vendor.chip_list, "[]"))}
    is_soft = SOFT_SPLIT_POD.items() <= notes.items()
    names = {} if is_soft else {mib: name for name, mib in vendor.templates.items()}
    for share in (share for slot in slots for share in slot):
        wanted = {"UUID": share.card, "temp": names.get(share.mib), "memory": share.mib, "core": share.cores}
        if entries.get(share.card) != {key: value for key, value in wanted.items() if value}:
            problems.append(f"{vendor.chip_list} has {entries.get(share.card)} for {share}")
    return problems
