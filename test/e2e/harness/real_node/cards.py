"""The cards of a node, which do not exist: their models, MIG profiles and MIG instances."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ..objects import card_id

# How long a card takes to create an instance. It is a guess, long enough for a race with the plugin to show.
CREATE_SECONDS = 0.2


@dataclass(frozen=True)
class Profile:
    name: str
    slices: int  # Of the multiprocessors.
    size: int  # In slices of memory, as are the starts.
    starts: tuple[int, ...]
    mib: int

    @property
    def multiprocessors(self) -> int:
        return 14 * self.slices


@dataclass(frozen=True)
class Model:
    name: str
    mib: int
    profiles: tuple[Profile, ...] = ()  # In the order of NVML's numbers.


MIG_1G = Profile("1g.10gb", slices=1, size=1, starts=(0, 1, 2, 3, 4, 5, 6), mib=9728)
MIG_2G = Profile("2g.20gb", slices=2, size=2, starts=(0, 2, 4), mib=19968)
MIG_3G = Profile("3g.40gb", slices=3, size=4, starts=(0, 4), mib=40192)
MIG_4G = Profile("4g.40gb", slices=4, size=4, starts=(0,), mib=40192)
MIG_7G = Profile("7g.80gb", slices=7, size=8, starts=(0,), mib=80896)

WITH_MIG = Model("NVIDIA A100-SXM4-80GB", 81920, (MIG_1G, MIG_2G, MIG_3G, MIG_4G, MIG_7G))
WITHOUT_MIG = Model("NVIDIA L40S", 16000)


@dataclass(frozen=True)
class Instance:
    """Its UUID says what and where it is, so a container's variables show what the card gave it."""

    card: str
    profile: Profile
    start: int

    @staticmethod
    def named(uuid: str) -> "Instance | None":
        """None for a whole card."""
        if not (parts := re.fullmatch(r"MIG-(.+)-(\d)g-at-(\d)", uuid)):
            return None
        (profile,) = (each for each in WITH_MIG.profiles if each.slices == int(parts[2]))
        return Instance(f"GPU-{parts[1]}", profile, int(parts[3]))

    @property
    def uuid(self) -> str:
        return f"MIG-{self.card.removeprefix('GPU-')}-{self.profile.slices}g-at-{self.start}"

    def overlaps(self, other: "Instance") -> bool:
        end = min(self.start + self.profile.size, other.start + other.profile.size)
        return self.card == other.card and max(self.start, other.start) < end


@dataclass(frozen=True)
class Cards:
    """The first cards are in MIG mode, one for each entry of `mig`, and start with those instances."""

    node: str
    count: int
    mig: Sequence[Sequence[Profile]] = ()

    @property
    def model(self) -> Model:
        return WITH_MIG if self.mig else WITHOUT_MIG

    @property
    def ids(self) -> list[str]:
        return [card_id(self.node, index) for index in range(self.count)]

    @property
    def instances(self) -> list[Instance]:
        """Each has the lowest start that the earlier ones leave."""
        placed: list[Instance] = []
        for card, profiles in zip(self.ids, self.mig):
            for profile in profiles:
                candidates = (Instance(card, profile, start) for start in profile.starts)
                placed.append(next(new for new in candidates if not any(map(new.overlaps, placed))))
        return placed
