"""Random nodes, quotas and pods for some of HAMi's vendors. Each node has a namespace of the same name."""

import random
from collections.abc import Sequence

from . import objects, vendors
from .api import Json
from .hami_plugin import inventory
from .vendors import Vendor

CARD_POLICY = "hami.io/gpu-scheduler-policy"


class RandomVendors:
    """A node has the cards of up to `per_node` of the vendors."""

    def __init__(self, seed: str, offered: Sequence[Vendor], per_node: int, node_count: int) -> None:
        self._dice, self._offered = random.Random(seed), offered
        self._pod_count = 0
        self._vendors: dict[str, list[Vendor]] = {}  # By node, as are the next two.
        self.nodes: dict[str, Json] = {}
        self.quotas: dict[str, Json] = {}
        for name in (f"n{index}" for index in range(node_count)):
            drawn = self._dice.sample(offered, per_node)
            self._vendors[name] = list({vendor.word: vendor for vendor in drawn}.values())
            self.nodes[name] = objects.plain_node(name)
            for vendor in self._vendors[name]:
                vendor.add_to(self.nodes[name], self._cards(vendor, name))
            if self._chance(0.25) and (limits := self._limits(self._vendors[name])):
                self.quotas[name] = vendors.quota(limits, name)

    def pod(self, node: str) -> Json:
        dice = self._dice
        vendor = dice.choice(self._offered if self._chance(0.1) else self._vendors[node])
        count = dice.choice([1, 1, 1, 1, 2, 2, 3])
        apps = [self._container(vendor, f"app{index}") for index in range(count)]
        if count > 1 and self._chance(0.25):
            apps[1] = apps[0] | {"name": "app1"}
        if self._chance(0.15):
            apps.insert(dice.randint(0, count), objects.container("idle"))
        if self._chance(0.03):
            apps.append(self._container(dice.choice(self._vendors[node]), "other"))
        if self._chance(0.02):
            apps[-1] = apps[-1] | {"securityContext": {"privileged": True}}
        inits = [
            self._container(vendor, f"init{index}")
            if self._chance(0.7)
            else objects.container(f"init{index}")
            for index in range(dice.choice([0, 0, 0, 0, 0, 0, 1, 1, 2]))
        ]
        spec: Json = {"containers": apps, "initContainers": inits}
        if self._chance(0.01):
            spec["nodeName"] = node
        self._pod_count += 1
        return vendor.pod(
            f"p{self._pod_count}", namespace=node, spec=spec, annotations=self._notes(vendor, node)
        )

    def _chance(self, chance: float) -> bool:
        return self._dice.random() < chance

    def _cards(self, vendor: Vendor, node: str) -> list[Json]:
        count = self._dice.choice([1, 2, 4, 4, 8, 8] if vendor.memory else [1, 4, 8, 12])
        cards = [vendor.card(node, index, health=not self._chance(0.08)) for index in range(count)]
        cards[0]["health"] = True
        slots = self._dice.choice([1, 2, 3]) if not vendor.memory or self._chance(0.2) else vendor.slots
        are_unlike, in_dies = self._chance(0.3), vendor.section == "vastai" and self._chance(0.4)
        for card in cards:
            if not vendor.profiles:
                card["count"] = slots
            if are_unlike and vendor.model_filters and self._chance(0.5):
                card["type"] += " Lite"
                if not vendor.profiles:
                    card["devmem"] //= 2
                    card["devcore"] = 60 if vendor.section == "amd" else 100
            if in_dies:
                card["custominfo"] = {"DeviceStrategy": "die", "AIC": f"board{card['index'] // 2}"}
        self._dice.shuffle(cards)
        return cards

    def _limits(self, limited: Sequence[Vendor]) -> dict[str, int]:
        limits = {}
        for vendor in (vendor for vendor in limited if vendor.memory):
            if self._chance(0.8):
                limits[vendor.memory] = vendor.card_mib * self._dice.choice([1, 2, 5]) // 2 // vendor.unit_mib
            if self._chance(0.5):
                limits[vendor.cores] = self._dice.choice([0, 50, 120, 300])
        return limits

    def _container(self, vendor: Vendor, name: str) -> Json:
        dice = self._dice
        is_hard_split = vendor.templates and not vendor.pod_annotations
        steps = [*vendor.templates.values(), *(profile.mib for profile in vendor.profiles)]
        sizes = steps[:2] * 3 + steps or [vendor.card_mib // parts for parts in (2, 4, 4, 8, 8, 16)]
        mib = dice.choice(sizes) + dice.choice([0, 0, 0, -700, 1]) * (vendor.unit_mib == 1)
        if self._chance(0.15):
            mib = dice.choice([0, 0, 0, vendor.card_mib, vendor.card_mib + 512, vendor.card_mib * 2])
        cores = dice.choice([0, 0, 1, 10, 10, 25, 25, 33, 50, 100, 150 if self._chance(0.3) else 10])
        if is_hard_split and self._chance(0.95):
            cores = 0
        cards = dice.choice([1, 1, 1, 1, 1, 1, 1, 2, 2, dice.choice([3, 4])])
        if cards > 1 and (is_hard_split or vendor.section == "iluvatars") and self._chance(0.8):
            mib, cores = 0 if is_hard_split else mib, 0
        if vendor.memory and (mib or cores) and self._chance(0.02):
            cards = 0
        return vendor.container(name, cards=cards, mib=mib, cores=cores)

    def _notes(self, vendor: Vendor, node: str) -> dict[str, str]:
        dice, notes = self._dice, {}
        if vendor in self._vendors[node] and self._chance(0.2):
            ids = sorted(inventory(self.nodes[node], vendor))
            notes[dice.choice(vendor.id_filters)] = ",".join(dice.sample(ids, dice.randint(1, len(ids))))
        if vendor.model_filters and self._chance(0.15):
            notes[dice.choice(vendor.model_filters)] = dice.choice(["lite", "other, LITE", vendor.model, " "])
        if self._chance(0.25):
            notes[CARD_POLICY] = dice.choice(["mutex", "mutex", "binpack", "spread", "binpack,mutex"])
        if vendor.profiles and self._chance(0.2):
            notes["nvidia.com/vgpu-mode"] = dice.choice(["mig", "mig", "hami-core"])
        return notes
