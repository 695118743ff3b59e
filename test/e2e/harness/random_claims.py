"""Random nodes with DRA devices, random requests for them, and random claims that hold them."""

import random
from collections.abc import Sequence

from . import dra
from .api import Json
from .dra_oracle import FIRST_ROOT, LARGE, RECENT, ROOMY, SMALL, Allocator, alternatives_of

WHOLE, PARTITIONED, SHARED = "whole", "partitioned", "shared"
_PAIRED_BY = {WHOLE: dra.PCIE_ROOT, PARTITIONED: f"{dra.NVIDIA}/parentUUID", SHARED: f"{dra.HAMI}/uuid"}
_TAINTS = [
    {"key": "example.com/hot", "value": "yes", "effect": "NoSchedule"},
    {"key": "example.com/worn", "effect": "NoExecute"},
]
_TOLERATIONS = [
    {"operator": "Exists"},
    {"key": "example.com/hot", "operator": "Equal", "value": "yes"},
    {"key": "example.com/hot", "operator": "Equal", "value": "no"},
    {"key": "example.com/worn", "operator": "Exists", "effect": "NoExecute"},
    {"key": "example.com/worn", "operator": "Exists", "effect": "NoSchedule"},
]
_MEMORY_POLICIES = [
    None,
    {"default": "4Gi", "validValues": ["4Gi", "8Gi", "16Gi"]},
    {"default": "6Gi", "validRange": {"min": "2Gi", "max": "18Gi", "step": "4Gi"}},
]


class Dice(random.Random):
    """Set the fields before the first throw."""

    consumable = True  # Claims may use what the gate DRAConsumableCapacity brings.
    all_as_alternative = True
    taints = 0.1  # The chance that a device has one.

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def slices(self, node: str, kind: str, most_cards: int) -> list[Json]:
        """Cards of that kind, and at times NICs and a channel."""
        cards = range(self.randint(1, most_cards))
        if kind == PARTITIONED:
            found = dra.mig_slices(node, len(cards[::3]))
        elif kind == SHARED:
            found = [dra.resource_slice(node, dra.HAMI, [self._shared_gpu(node, index) for index in cards])]
        else:
            found = [dra.resource_slice(node, dra.NVIDIA, [self._gpu(node, index) for index in cards])]
        if self.chance(0.85):
            found.append(dra.nic_slice(node, [self.randrange(2) for _ in range(self.randint(1, 2))]))
        if self.chance(0.6):
            found.append(dra.channel_slice(node))
        for device in (device for body in found for device in body["spec"]["devices"]):
            if self.chance(self.taints):
                device["taints"] = [self.choice(_TAINTS)]
        return found

    def card_request(self, kind: str, name: str = "gpu", may_be_all: bool = True) -> Json:
        if kind == SHARED:
            asked = {
                "memory": f"{self.choice([3, 4, 7, 8, 12, 16])}Gi",
                "cores": self.choice(["10", "30", "60"]),
            }
            capacity = {key: text for key, text in asked.items() if self.chance(0.9)}
            body = dra.request(dra.HAMI, name=name, capacity=capacity)
        elif kind == PARTITIONED and self.chance(0.7):
            body = dra.mig_request(self.choice([*dra.MIG_PROFILES][:3]), self.choice([1, 1, 2]), name)
        elif kind == PARTITIONED and self.chance(0.6):
            body = dra.request(dra.MIG, name=name, where=[ROOMY])
        else:
            where = self.sample([LARGE, SMALL, FIRST_ROOT, RECENT], self.choice([0, 0, 0, 0, 1, 1, 2]))
            capacity = {"memory": "64Gi"} if self.consumable and self.chance(0.15) else {}
            count = self.choice([1, 1, 1, 2, 2, None if may_be_all else 3])
            body = dra.request(dra.NVIDIA, count, name=name, where=where, capacity=capacity)
        if self.chance(3 * self.taints):
            body["exactly"]["tolerations"] = self.sample(_TOLERATIONS, self.randint(1, 2))
        return body

    def claim(self, name: str, kinds: Sequence[str]) -> Json:
        """For cards of these kinds, and at times other devices."""
        kind = self.choice(kinds)
        requests, constraints = [self.card_request(kind)], []
        if self.chance(0.3):
            names = "abc"[: self.randint(2, 3)]
            choices = (self.card_request(self.choice(kinds), c, self.all_as_alternative) for c in names)
            requests = [dra.first_available(*choices)]
        if self.chance(0.2):
            choices = (self.card_request(kind, c, self.all_as_alternative) for c in "ab")
            either = dra.first_available(*choices, name="more")
            requests.append(either if self.chance(0.3) else self.card_request(kind, "more"))
            attribute = _PAIRED_BY[kind]
            # Kubernetes does not keep the devices of one request distinct.
            single = all(each.get("count") == 1 for r in requests for each in alternatives_of(r).values())
            rule = (
                "distinctAttribute" if self.consumable and single and self.chance(0.7) else "matchAttribute"
            )
            if self.chance(0.6):
                constraints.append({"requests": ["gpu", "more"], rule: attribute})
        if self.chance(0.25):
            requests.append(dra.request(dra.NIC, name="nic"))
            if kind == WHOLE and self.chance(0.7):
                first = "gpu/a" if "firstAvailable" in requests[0] and self.chance(0.5) else "gpu"
                named = {"requests": [first, "nic"]} if self.chance(0.7) else {}
                constraints.append({**named, "matchAttribute": dra.PCIE_ROOT})
        if self.chance(0.15):
            requests.append(dra.request(dra.CHANNEL, name="channel"))
        return dra.claim(name, *requests, constraints=constraints)

    def holders(
        self, node: str, kind: str, allocator: Allocator, tries: int
    ) -> list[tuple[Json, list[Json]]]:
        """Claims that fit the node together, each with its results."""
        found: list[tuple[Json, list[Json]]] = []
        for _ in range(tries):
            other = dra.request(self.choice([dra.NIC, dra.CHANNEL]), name="other")
            card = self.card_request(kind)
            requests = self.choices([[card], [card, other], [other]], [7, 2, 1])[0]
            body = dra.claim(f"{node}-r{len(found)}", *requests)
            held = [result for _, results in found for result in results]
            if ways := list(allocator.allocations([body], held)):
                found.append((body, self.choice(ways)))
        return found

    def _gpu(self, node: str, index: int) -> Json:
        device = dra.gpu(node, index, self.choice(["40Gi", "80Gi"]), self.randrange(2))
        device["attributes"]["cudaComputeCapability"] = {"version": self.choice(["8.0.0", "9.0.0"])}
        return device

    def _shared_gpu(self, node: str, index: int) -> Json:
        device = dra.shared_gpu(node, index, self.choice(["20Gi", "24Gi"]))
        if self.chance(0.4):
            memory, policy = device["capacity"]["memory"], self.choice(_MEMORY_POLICIES)
            device["capacity"]["memory"] = {
                "value": memory["value"],
                **({"requestPolicy": policy} if policy else {}),
            }
        return device
