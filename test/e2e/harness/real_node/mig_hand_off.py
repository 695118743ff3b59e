"""The stand-in for HAMi 2.10's plugin in its `mig` mode, and for the cards on which it creates instances."""

import json
import math
import time
from operator import itemgetter

from ..api import PODS, Api, ApiError, Json
from ..device_plugins import Share, is_finished
from ..objects import annotations_of
from ..vendors import MIG_RECORD
from .cards import CREATE_SECONDS, MIG_1G, MIG_2G, MIG_3G, MIG_7G, Cards, Instance, Profile
from .containers import VISIBLE_CARDS, Journal
from .hand_off import HandOff
from .rpc import CallError

ALLOWED_PROFILES = (MIG_1G, MIG_2G, MIG_3G, MIG_7G)

# How the plugin's errors begin when a terminating pod, or a write to the new pod, got in its way.
CANNOT_DESTROY = "reconcile MIG allocations before allocation"
CANNOT_RECORD = "record MIG runtime placement"


def cores_of(profile: Profile) -> int:
    return math.ceil(100 * profile.multiprocessors / MIG_7G.multiprocessors)


def mig_fields() -> Json:
    """What sets a card in MIG mode apart in the node's list."""
    profiles = [
        {
            "name": profile.name,
            "memoryMB": profile.mib,
            "core": cores_of(profile),
            "sliceCount": profile.slices,
            "placements": _placements(profile),
        }
        for profile in ALLOWED_PROFILES
    ]
    return {"mode": "mig", "count": len(MIG_1G.starts), "migProfiles": profiles}


def entries_of(pod: Json) -> list[Json]:
    return list(json.loads(annotations_of(pod).get(MIG_RECORD, "[]")))


def instance_of(entry: Json) -> Instance:
    for profile in ALLOWED_PROFILES:
        if entry["profile"] == profile.name and entry["placement"] in _placements(profile):
            return Instance(entry["gpuUUID"], profile, entry["placement"]["start"])
    raise CallError(f"no card has such an instance: {entry}")


def recorded_instances(pod: Json, position: int) -> list[Instance]:
    """Of the container at that position, counting init containers."""
    own = (entry for entry in entries_of(pod) if entry["containerIndex"] == position)
    return [instance_of(entry) for entry in sorted(own, key=itemgetter("deviceIndex"))]


def _placements(profile: Profile) -> list[Json]:
    return [{"start": start, "size": profile.size} for start in profile.starts]


class MigHandOff(HandOff):
    """Like HAMi's plugin, it gives an instance that exists to whoever has the very same one in a record."""

    def __init__(self, api: Api, cards: Cards, journal: Journal) -> None:
        super().__init__(api, cards)
        self._journal = journal
        self._instances: set[Instance] = set()

    def _inventory(self, slots: int) -> str:
        return json.dumps([card | mig_fields() for card in json.loads(super()._inventory(slots))])

    def _prepare(self, pod: Json, position: int, shares: list[Share]) -> dict[str, str]:
        wanted = recorded_instances(pod, position)
        if [instance.card for instance in wanted] != [share.card for share in shares]:
            raise CallError(f"the instances {wanted} do not match the slot {shares}")
        self._destroy_unwanted()
        for instance in wanted:
            self._create(instance)
        self._record_identities(pod)
        return {VISIBLE_CARDS: ",".join(instance.uuid for instance in wanted)}

    def _destroy_unwanted(self) -> None:
        """On every card. A terminating pod's instances are unwanted, although it may still run."""
        pods = self._api.list(PODS, fieldSelector=f"spec.nodeName={self._node}")
        live = (pod for pod in pods if "deletionTimestamp" not in pod["metadata"] and not is_finished(pod))
        for instance in self._instances - {instance_of(entry) for pod in live for entry in entries_of(pod)}:
            if self._journal.is_in_use(instance.uuid):
                raise CallError(f"{CANNOT_DESTROY}: {instance.uuid}: In use by another client")
            self._instances.remove(instance)

    def _create(self, instance: Instance) -> None:
        if instance in self._instances:
            return
        if any(map(instance.overlaps, self._instances)):
            raise CallError(f"cannot create {instance.uuid}: insufficient resources")
        time.sleep(CREATE_SECONDS)
        self._instances.add(instance)

    def _record_identities(self, pod: Json) -> None:
        """It fails, and is not tried again, if anybody has written to the pod since the plugin read it."""
        entries, about = entries_of(pod), pod["metadata"]
        for entry in entries:
            if (instance := instance_of(entry)) in self._instances:
                entry.update(migUUID=instance.uuid, gpuInstanceID=instance.start, computeInstanceID=0)
        change = {
            "resourceVersion": about["resourceVersion"],
            "annotations": {MIG_RECORD: json.dumps(entries)},
        }
        try:
            self._api.patch(PODS, about["name"], {"metadata": change}, about["namespace"])
        except ApiError as error:
            raise CallError(f"{CANNOT_RECORD}: {error}") from error
