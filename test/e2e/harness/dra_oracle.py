"""Allocates claims by trying everything. It shares nothing with Cardroom, and evaluates no CEL.

It knows the classes of `dra.classes` and the selectors of `SELECTORS`. test_dra_same_as_scheduler.py holds
it to the answers of the real schedulers.
"""

import itertools
import uuid
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from . import dra
from .api import Json
from .dra_audit import DeviceId, Inventory, amount, id_of


def _attribute(device: Json, name: str) -> Any:
    return next(iter(device["attributes"].get(name, {}).values()), None)


def _memory(device: Json) -> int:
    return amount(device["capacity"]["memory"]["value"])


def _has_profile(profile: str) -> Callable[[Json], bool]:
    return lambda device: bool(_attribute(device, "profile") == profile)


_OWN, _SIZES = f"device.attributes['{dra.NVIDIA}']", f"device.capacity['{dra.NVIDIA}']"
LARGE = f"{_SIZES}.memory.compareTo(quantity('50Gi')) > 0"
SMALL = f"{_OWN}.productName.lowerAscii().matches('a100.*40gb$')"
FIRST_ROOT = "device.attributes['resource.kubernetes.io'].pcieRoot in ['pci0000:00', 'other']"
RECENT = f"{_OWN}.cudaComputeCapability.isGreaterThan(semver('8.6.0'))"
ROOMY = f"!{_SIZES}.memory.isLessThan(quantity('9Gi'))"

SELECTORS: dict[str, Callable[[Json], bool]] = {
    LARGE: lambda device: _memory(device) > amount("50Gi"),
    SMALL: lambda device: bool(_attribute(device, "productName").endswith("40GB")),
    FIRST_ROOT: lambda device: bool(_attribute(device, dra.PCIE_ROOT) == "pci0000:00"),
    RECENT: lambda device: bool(_attribute(device, "cudaComputeCapability") == "9.0.0"),
    ROOMY: lambda device: _memory(device) >= amount("9Gi"),
    **{f"{_OWN}.profile == '{profile}'": _has_profile(profile) for profile in dra.MIG_PROFILES},
}
# Each class's driver and type.
_CLASSES = {
    dra.NVIDIA: (dra.NVIDIA, "gpu"),
    dra.MIG: (dra.NVIDIA, "mig"),
    dra.HAMI: (dra.HAMI, "hami-gpu"),
    dra.NIC: (dra.NIC, None),
    dra.CHANNEL: (dra.CHANNEL, "channel"),
}


def alternatives_of(request: Json) -> dict[str, Json]:
    """By the name that a result gives."""
    if "exactly" in request:
        return {request["name"]: request["exactly"]}
    return {f"{request['name']}/{each['name']}": each for each in request["firstAvailable"]}


def _consumed(capacity: Json, asked: str | None) -> int | None:
    """None if the policy allows no such amount."""
    policy = capacity.get("requestPolicy", {})
    if asked is None:
        return amount(policy.get("default", capacity["value"]))
    wanted = amount(asked)
    if "validValues" in policy:
        return min((value for value in map(amount, policy["validValues"]) if value >= wanted), default=None)
    if "validRange" in policy:
        least, most, step = (amount(policy["validRange"][key]) for key in ("min", "max", "step"))
        wanted = least + -(-max(wanted - least, 0) // step) * step
        return wanted if wanted <= most else None
    return wanted


def _is_tolerated(taint: Json, tolerations: Sequence[Json]) -> bool:
    return any(
        toleration.get("key", taint["key"]) == taint["key"]
        and toleration.get("effect", taint["effect"]) == taint["effect"]
        and (toleration.get("operator") == "Exists" or toleration.get("value") == taint.get("value"))
        for toleration in tolerations
    )


def _gist(results: Sequence[Json]) -> list[tuple[str, DeviceId, list[tuple[str, int]]]]:
    """Each result's alternative, device and amounts, which is all that two equal allocations agree on."""
    return sorted(
        (
            result["request"].partition("/")[2],
            id_of(result),
            sorted((name, amount(text)) for name, text in result.get("consumedCapacity", {}).items()),
        )
        for result in results
    )


class Allocator:
    """For the slices of one node."""

    def __init__(self, slices: Sequence[Json]) -> None:
        self.inventory = Inventory(slices)

    def allocations(self, claims: Sequence[Json], held: Sequence[Json]) -> Iterator[list[Json]]:
        """Every way to serve all the claims beside the `held` results, the earliest alternatives first."""
        if not claims:
            yield []
            return
        wanted = claims[0]["spec"]["devices"]
        for chosen in itertools.product(*(alternatives_of(each).items() for each in wanted["requests"])):
            for results in self._serve(chosen, wanted.get("constraints", []), held, []):
                for rest in self.allocations(claims[1:], [*held, *results]):
                    yield results + rest

    def allows(self, claims: Sequence[Json], held: Sequence[Json], results: Sequence[Json]) -> bool:
        """Whether `results` is one of the `allocations`."""
        return _gist(results) in map(_gist, self.allocations(claims, held))

    def share_of(self, result: Json) -> int:
        """In thousandths of a card: the part of its memory or of its cores, whichever is larger."""
        key = id_of(result)
        if key[0] not in (dra.NVIDIA, dra.HAMI) or result.get("adminAccess"):
            return 0
        capacities = self.inventory.devices[key]["capacity"]
        parts = [
            (taken, self.inventory.counters[counter])
            for counter, taken in self.inventory.counters_of(key).items()
            if counter[-1] in ("memory", "multiprocessors")
        ]
        for name, text in result.get("consumedCapacity", {}).items():
            parts.append((amount(text), amount(capacities[name]["value"])))
        return max((-(-1000 * part // whole) for part, whole in parts), default=1000)

    def _serve(
        self,
        chosen: Sequence[tuple[str, Json]],
        constraints: Sequence[Json],
        held: Sequence[Json],
        own: list[Json],
    ) -> Iterator[list[Json]]:
        if not chosen:
            yield own
            return
        name, wanted = chosen[0]
        matching = [key for key in self.inventory.devices if self._matches(key, wanted)]
        offers = (self._result(key, name, wanted) for key in matching)
        usable = [result for result in offers if result and self._fits([*own, result], held)]
        for picked in itertools.combinations(usable, wanted.get("count") or max(len(matching), 1)):
            results = [*own, *picked]
            if self._fits(results, held) and all(self._meets(each, results) for each in constraints):
                yield from self._serve(chosen[1:], constraints, held, results)

    def _fits(self, own: Sequence[Json], held: Sequence[Json]) -> bool:
        """Not even with admin access does one claim name an exclusive device twice."""
        exclusive = [id_of(result) for result in own if "shareID" not in result]
        return len({*exclusive}) == len(exclusive) and not self.inventory.excesses([*held, *own])

    def _matches(self, key: DeviceId, wanted: Json) -> bool:
        device, asked = self.inventory.devices[key], wanted.get("capacity", {}).get("requests", {})
        has = {name: amount(capacity["value"]) for name, capacity in device["capacity"].items()}
        return (
            _CLASSES[wanted["deviceClassName"]] == (key[0], _attribute(device, "type"))
            and all(SELECTORS[each["cel"]["expression"]](device) for each in wanted.get("selectors", []))
            and all(has.get(name, -1) >= amount(text) for name, text in asked.items())
        )

    def _result(self, key: DeviceId, name: str, wanted: Json) -> Json | None:
        device, asked = self.inventory.devices[key], wanted.get("capacity", {}).get("requests", {})
        if not all(_is_tolerated(taint, wanted.get("tolerations", [])) for taint in device.get("taints", [])):
            return None
        result = dra.result(key[1], key[2], key[0], name)
        if wanted.get("adminAccess"):
            result["adminAccess"] = True
        if not device.get("allowMultipleAllocations"):
            return result
        uses = {what: _consumed(capacity, asked.get(what)) for what, capacity in device["capacity"].items()}
        if None in uses.values():
            return None
        return result | {
            "shareID": str(uuid.uuid4()),
            "consumedCapacity": {k: str(v) for k, v in uses.items()},
        }

    def _meets(self, constraint: Json, results: Sequence[Json]) -> bool:
        named, attribute = constraint.get("requests"), constraint.get("matchAttribute")
        values = []
        for result in results:
            if not named or {result["request"], result["request"].partition("/")[0]} & {*named}:
                name = (attribute or constraint["distinctAttribute"]).removeprefix(f"{result['driver']}/")
                values.append(_attribute(self.inventory.devices[id_of(result)], name))
        return None not in values and len({*values}) == (len(values[:1]) if attribute else len(values))
