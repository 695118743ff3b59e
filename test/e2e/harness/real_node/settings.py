"""What a node's device plugin is to offer, and where its stand-in finds the node."""

from dataclasses import dataclass
from pathlib import Path

from ..objects import GPU
from .cards import Cards
from .counted import Counted


@dataclass(frozen=True)
class Settings:
    cards: Cards
    counted: Counted | None  # None for HAMi's plugin.
    slots: int  # HAMi's `deviceSplitCount`. It holds in MIG mode too, whatever a card has room for.
    node_folder: Path
    kubeconfig: Path

    @property
    def devices(self) -> dict[str, list[str]]:
        """What the kubelet is told, by resource."""
        if self.counted:
            return self.counted.devices(self.cards)
        return {GPU: [f"{card}-{slot}" for card in self.cards.ids for slot in range(self.slots)]}
