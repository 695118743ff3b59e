"""Seeded cases in which a large gang must preempt on a nearly full cluster. Every case has a plan."""

import random
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

CARDS = 8
CARD_MIB = 81920
NODE_CPUS = 96
PRIORITIES = (0, 10, 50, 100, 500)
# The lowest priorities are too rare to make room, which leaves the last criterion many pods to choose from.
PRIORITY_WEIGHTS = (
    (1, 1, 1, 185, 12),
    (1, 1, 170, 20, 8),
    (1, 170, 20, 9, 0),
    (1, 1, 1, 2, 195),
    (1, 2, 5, 8, 4),
)
PENDING_PRIORITY = 1000
PROTECTED_PRIORITY = 2000

# The cards of each kind of member. The seed picks among these in turn.
MIXES = (
    *((8,), (4,), (2,), (1,), (0.5,)),
    *((8, 2), (2, 0.5), (4, 1), (4, 0.5)),
    *((2, 1, 0.5), (8, 2, 0.5), (4, 2, 1, 0.5), (8, 4, 2, 1)),
)


@dataclass
class Pod:
    """A running pod. `mib` is on each card; `gang` and `budget` index the case's lists."""

    node: int
    cards: list[int]
    mib: int
    cpus: int
    priority: int = 0
    minutes: int = 0
    gang: int | None = None
    budget: int | None = None

    @property
    def work(self) -> int:
        share = len(self.cards) * -(-1000 * self.mib // CARD_MIB)
        return share * (15 + min(self.minutes, 1440))


@dataclass(frozen=True)
class Group:
    """A running gang or a disruption budget, and how many of its pods may go without harm."""

    pods: list[int]
    spare: int


@dataclass(frozen=True)
class Kind:
    """So many equal members of the pending gang. They ask for whole cards, or for half of one."""

    count: int
    cards: int
    mib: int
    cpus: int

    def __str__(self) -> str:
        return f"{self.count}x{self.cards * self.mib / CARD_MIB:g}"


@dataclass
class Case:
    shape: str
    nodes: int
    pods: list[Pod]
    kinds: list[Kind]
    gangs: list[Group] = field(default_factory=list)
    budgets: list[Group] = field(default_factory=list)
    hard_budgets: bool = False
    max_victims: int | None = None

    def by_node(self) -> list[list[int]]:
        pods: list[list[int]] = [[] for _ in range(self.nodes)]
        for index, pod in enumerate(self.pods):
            pods[pod.node].append(index)
        return pods

    def with_gang(self, index: int) -> list[int]:
        gang = self.pods[index].gang
        return [index] if gang is None else self.gangs[gang].pods


def room(staying: Iterable[Pod]) -> tuple[list[int], int]:
    """The free memory of each card of a node with these pods, and its free CPUs."""
    mib, cpus = [CARD_MIB] * CARDS, NODE_CPUS
    for pod in staying:
        cpus -= pod.cpus
        for card in pod.cards:
            mib[card] -= pod.mib
    return mib, cpus


def most_members(kind: Kind, staying: Iterable[Pod]) -> int:
    """How many of the kind fit on a node beside these pods."""
    mib, cpus = room(staying)
    return min(kind.count, cpus // kind.cpus, sum(free // kind.mib for free in mib) // kind.cards)


def _fill_node(dice: random.Random, node: int, fractions: bool) -> list[Pod]:
    pods: list[Pod] = []
    free = list(range(CARDS - (dice.random() < 0.02)))
    while free:
        size = dice.choices([1, 2, 4, 8], [45, 30, 20, 5])[0]
        if size > len(free):
            continue
        cards, free = free[:size], free[size:]
        eighths = [8]
        if fractions and size == 1 and dice.random() < 0.5:
            eighths = dice.choice([[4, 4], [5, 3], [6, 2], [4, 2, 2], [3, 3, 2], [4, 3], [3, 2, 1, 1]])
        for part in eighths:
            cpus = max(1, size * part * dice.choice([4, 8, 10, 12, 16]) // 8)
            pods.append(Pod(node, cards, part * CARD_MIB // 8, cpus))
    while room(pods)[1] < 0:
        max(pods, key=lambda pod: pod.cpus).cpus -= 1
    return pods


def _form_gangs(dice: random.Random, pods: Sequence[Pod], scattered: bool) -> list[Group]:
    """A gang's members are of one size. Unless scattered, they are the next such pods by node."""
    by_size = defaultdict(list)
    for index, pod in enumerate(pods):
        if pod.mib == CARD_MIB:
            by_size[len(pod.cards)].append(index)
    runs = []
    for alike in by_size.values():
        if scattered:
            dice.shuffle(alike)
        while len(alike) > 1:
            size = dice.choice([2, 2, 3, 4, 4, 6, 8, 12, 16])
            runs.append(alike[:size])
            alike = alike[size:]
    dice.shuffle(runs)
    gangs: list[Group] = []
    wanted = dice.uniform(1 / 3, 1 / 2) * len(pods)
    while runs and wanted > 0:
        members = runs.pop()
        wanted -= len(members)
        for index in members:
            pods[index].gang = len(gangs)
        gangs.append(Group(members, dice.randint(1, len(members) // 2) if dice.random() < 1 / 3 else 0))
    return gangs


def _add_budgets(dice: random.Random, case: Case, jobs: Iterable[list[int]], share: float) -> None:
    """A budget selects one gang, or several single pods. Only pods that may be evicted get one."""
    left = share * len(case.pods)
    singles: list[int] = []
    for job in jobs:
        if left < len(singles) + len(job) or case.pods[job[0]].priority == PROTECTED_PRIORITY:
            continue
        if len(job) == 1:
            singles += job
            if len(singles) < dice.randint(3, 20):
                continue
            job, singles = singles, []
        left -= len(job)
        for index in job:
            case.pods[index].budget = len(case.budgets)
        case.budgets.append(Group(job, dice.choice([0, 0, 1, 1, 2])))


def _greedy_victims(case: Case) -> int | None:
    """The victims of some valid plan, which clears nodes as far as it may and gives each to one kind."""

    def may_go(index: int) -> bool:
        guarded = case.hard_budgets and case.pods[index].budget is not None
        return case.pods[index].priority < PENDING_PRIORITY and not guarded

    nodes = [
        (
            {member for index in pods if may_go(index) for member in case.with_gang(index)},
            [case.pods[index] for index in pods if not may_go(index)],
        )
        for pods in case.by_node()
    ]
    victims: set[int] = set()
    for kind in case.kinds:
        nodes.sort(key=lambda node: most_members(kind, node[1]) / (len(node[0]) + 0.1))
        left = kind.count
        while left > 0:
            if not nodes or not most_members(kind, nodes[-1][1]):
                return None
            going, staying = nodes.pop()
            victims |= going
            left -= most_members(kind, staying)
    return len(victims)


def _draw(dice: random.Random, seed: int, protected: float) -> Case:
    mix, members = MIXES[seed % len(MIXES)], (64, 32, 64, 16, 64)[seed % 5]
    cpus_per_card = dice.choice([8, 11, 12] if 8 in mix else [8, 12, 16, 20])
    kinds = [
        Kind(members // len(mix), max(1, int(size)), int(min(1, size) * CARD_MIB), int(size * cpus_per_card))
        for size in mix
    ]
    nodes, scattered = dice.randint(200, 300), dice.random() < 0.5
    fractions = 0.5 in mix or dice.random() < 0.5
    pods = [pod for node in range(nodes) for pod in _fill_node(dice, node, fractions)]
    case = Case("", nodes, pods, kinds, _form_gangs(dice, pods, scattered), hard_budgets=seed % 11 == 7)

    jobs = [gang.pods for gang in case.gangs] + [[i] for i, pod in enumerate(pods) if pod.gang is None]
    dice.shuffle(jobs)
    weights = dice.choice(PRIORITY_WEIGHTS)
    skew = dice.choice([1, 1, 3])
    for job in jobs:
        priority = PROTECTED_PRIORITY if dice.random() < protected else dice.choices(PRIORITIES, weights)[0]
        minutes = 3 + int(1800 * dice.random() ** skew)
        for index in job:
            pods[index].priority, pods[index].minutes = priority, minutes
    budgeted = 0.3 if protected or case.hard_budgets else dice.choice([0, 0.1, 0.2, 0.3, 0.3])
    _add_budgets(dice, case, jobs, budgeted)

    words = ["+".join(map(str, kinds)), f"{nodes} nodes", "scattered" if scattered else "nearby"]
    words += ["shared"] * fractions + [f"pdb {budgeted:.0%}"] + ["hard"] * case.hard_budgets
    case.shape = " ".join(words + [f"protected {protected:.0%}"] * (protected > 0))
    return case


def generate(seed: int) -> Case:
    """In a quarter of the cases, so many pods outrank the gang that it has few ways around the budgets."""
    dice = random.Random(seed)
    protected = 0.7 if seed % 4 == 2 else 0
    while (victims := _greedy_victims(case := _draw(dice, seed, protected))) is None:
        protected = max(0, round(protected - 0.05, 2))
    if seed % 7 == 4:
        case.max_victims = victims * 5 // 4
        case.shape += f" max {case.max_victims}"
    return case
