"""How a plugin that only counts devices is set up, and what its node then shows.

The names and labels are those of NVIDIA's plugin and GPU Feature Discovery 0.20. Whenever the tests run those
programs, `RealNode` checks that they agree.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ..objects import GPU
from .cards import Cards, Profile

# Part of the error with which NVIDIA's plugin refuses a container.
ONE_REPLICA_ONLY = "maximum request size for shared resources is 1"


@dataclass(frozen=True)
class Counted:
    """By default, whole cards. `mig` is as for `Cards`. `sharing` applies to every resource of the node."""

    mig: Sequence[Sequence[Profile]] = ()
    mig_strategy: Literal["none", "single", "mixed"] = "none"
    sharing: Literal["none", "time-slicing", "mps"] = "none"
    replicas: int = 1
    renamed: bool = False
    # The plugin's `failRequestsGreaterThanOne`. None leaves it to the plugin.
    one_replica: bool | None = None
    # Another vendor's name makes it a bare counter, which has no labels and no real program.
    resource: str = GPU

    @property
    def refuses_two_replicas(self) -> bool:
        return self.sharing == "mps" if self.one_replica is None else self.one_replica

    def physical(self, cards: Cards) -> dict[str, list[str]]:
        """The UUIDs of cards and instances, by the name that their resource has before it is shared."""
        whole = cards.ids if self.mig_strategy == "none" else cards.ids[len(cards.mig) :]
        found = {self.resource: whole} if whole else {}
        for name, _, uuid in self._instances(cards):
            found.setdefault(name, []).append(uuid)
        return found

    def devices(self, cards: Cards) -> dict[str, list[str]]:
        """What the kubelet is told, by resource."""
        if self.sharing == "none":
            return self.physical(cards)
        suffix = ".shared" if self.renamed else ""
        return {
            name + suffix: [f"{uuid}::{replica}" for uuid in uuids for replica in range(self.replicas)]
            for name, uuids in self.physical(cards).items()
        }

    def labels(self, cards: Cards) -> dict[str, str]:
        """Those that say what a device is. They go by the name before any renaming."""
        if self.resource != GPU:
            return {}
        model = cards.model.name.replace(" ", "-")
        mark = "-SHARED" if self.sharing != "none" and not self.renamed else ""
        sharing = {"replicas": self.replicas, "sharing-strategy": self.sharing}
        whole = {"count": cards.count, "memory": cards.model.mib}
        described: dict[str, dict[str, object]] = {GPU: {**whole, **sharing, "product": model + mark}}
        if len(cards.mig) == cards.count:
            described[GPU] |= {"replicas": 0, "sharing-strategy": "none", "product": model}
        for name, profile, _ in self._instances(cards):
            described[name] = {
                **sharing,
                "product": f"{model}-MIG-{profile.name}{mark}",
                "count": len(self.physical(cards)[name]),
                "memory": profile.mib,
                "multiprocessors": profile.multiprocessors,
                "slices.gi": profile.slices,
                "slices.ci": profile.slices,
            }
        labels = {f"{name}.{key}": str(facts[key]) for name, facts in described.items() for key in facts}
        return labels | (
            {} if self.mig_strategy == "none" else {"nvidia.com/mig.strategy": self.mig_strategy}
        )

    def _instances(self, cards: Cards) -> list[tuple[str, Profile, str]]:
        """The resource, profile and UUID of each that is offered."""
        offered = [] if self.mig_strategy == "none" else cards.instances
        mixed = self.mig_strategy == "mixed"
        return [(f"nvidia.com/mig-{i.profile.name}" if mixed else GPU, i.profile, i.uuid) for i in offered]
