"""Situations in which a placement rule decides the victims, in no scheduler's terms. `hosts` spells them out.

A node's name begins with that of its zone, which is also its rack. In each situation, a planner that ignored
the rule would evict other pods.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from . import storage
from .api import Json
from .live import apart_from
from .objects import Strings
from .storage import mounting

HOST, ZONE, RACK = "kubernetes.io/hostname", "topology.kubernetes.io/zone", "example.com/rack"


@dataclass(frozen=True)
class Node:
    name: str
    cards: int = 1
    cpu: str = "64"
    tainted: bool = False
    attach_limit: int = 16


@dataclass(frozen=True)
class Pod:
    """It takes a whole card, if any. With a `node`, it runs there. Its app is its name up to a dash."""

    name: str
    priority: int = 100
    node: str = ""
    gpu: bool = True
    cpu: str = "1"
    spec: Mapping[str, object] = field(default_factory=dict)
    labels: Strings = field(default_factory=dict)
    env: Strings = field(default_factory=dict)

    @property
    def app(self) -> str:
        return self.name.partition("-")[0]


@dataclass(frozen=True)
class Situation:
    """gang     whether the pending pods are declared as one
    in_rack  whether that gang asks for one rack, in its scheduler's own way
    starts   whether the pending pods can start at all
    """

    nodes: Sequence[Node]
    running: Sequence[Pod]
    pending: Sequence[Pod]
    victims: Sequence[str]
    storage: Sequence[Json] = ()
    gang: bool = False
    in_rack: bool = False
    starts: bool = True


def _term(app: str, key: str) -> Json:
    return {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}}


def avoiding(app: str, key: str) -> Json:
    return {"affinity": apart_from(app, key)}


def rather_avoiding(app: str, key: str) -> Json:
    terms = [{"weight": 100, "podAffinityTerm": _term(app, key)}]
    return {"affinity": {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": terms}}}


def beside(app: str, key: str) -> Json:
    return {
        "affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [_term(app, key)]}}
    }


def spreading(app: str, key: str, otherwise: str = "DoNotSchedule") -> Json:
    return {"topologySpreadConstraints": [{**_term(app, key), "maxSkew": 1, "whenUnsatisfiable": otherwise}]}


def _members(count: int, spec: Json = {}) -> list[Pod]:
    return [Pod(f"g-{index}", spec=spec) for index in range(count)]


def _kubeflow_job(env: Strings = {}) -> list[Pod]:
    """Its worker needs more CPU than its master."""
    prefix = "training.kubeflow.org"
    shared = {f"{prefix}/job-name": "job", f"{prefix}/replica-index": "0"}
    return [
        Pod(f"job-{role}", cpu=cpu, labels={**shared, f"{prefix}/replica-type": role}, env=env)
        for role, cpu in (("master", "1"), ("worker", "4"))
    ]


_CHEAP, _DEAR = Pod("cheap", 10, "a1"), Pod("dear", 30, "b1")
_TWO_ZONES = [Node("a1"), Node("b1")]
_WITH_CLAIM = [Pod("p", spec=mounting("data"))]
_ONE_USER = storage.bound("data", mode="ReadWriteOncePod")
_RACKS = [Node(f"{rack}{index}") for rack in "abc" for index in (1, 2)]
# The two cheapest are in different racks.
_IN_RACKS = [
    Pod(f"on-{node.name}", priority, node.name) for node, priority in zip(_RACKS, (10, 200, 11, 40, 20, 21))
]
_SMALL_SECOND = [Node("a1"), Node("b1", cpu="2")]

SITUATIONS = {
    "anti-affinity by host": Situation(
        [Node("a1", 2)], [_CHEAP, Pod("rival", 20, "a1")], [Pod("p", spec=avoiding("rival", HOST))], ["rival"]
    ),
    "anti-affinity by host, beside a free card": Situation(
        _TWO_ZONES,
        [Pod("rival", 20, "a1", gpu=False), _DEAR],
        [Pod("p", spec=avoiding("rival", HOST))],
        ["rival"],
    ),
    "anti-affinity of a running pod": Situation(
        [Node("a1", 2)], [_CHEAP, Pod("rival", 20, "a1", spec=avoiding("p", HOST))], [Pod("p")], ["rival"]
    ),
    "anti-affinity by zone": Situation(
        [*_TWO_ZONES, Node("a2", 0)],
        [_CHEAP, Pod("rival", 20, "a2", gpu=False), _DEAR],
        [Pod("p", spec=avoiding("rival", ZONE))],
        ["cheap", "rival"],
    ),
    # The scheduler finds no node to offer, even with victims.
    "anti-affinity by zone, with no call": Situation(
        [Node("a1"), Node("a2", 0, tainted=True)],
        [_CHEAP, Pod("rival", 20, "a2", gpu=False)],
        [Pod("p", spec=avoiding("rival", ZONE))],
        ["cheap", "rival"],
    ),
    "affinity to the cheapest pod": Situation(
        [Node("a1", 2)],
        [_CHEAP, Pod("dear", 30, "a1")],
        [Pod("p", spec=beside("cheap", HOST))],
        ["dear"],
    ),
    "affinity to the cheapest pod, short of CPU": Situation(
        [Node("a1", 2, cpu="2")],
        [_CHEAP, Pod("dear", 30, "a1")],
        [Pod("p", spec=beside("cheap", HOST))],
        ["dear"],
    ),
    "spread to the other zone": Situation(
        [Node("a1", 2), Node("b1")],
        [_CHEAP, Pod("web-0", 200, "a1"), _DEAR],
        [Pod("web-1", spec=spreading("web", ZONE))],
        ["dear"],
    ),
    "spread by evicting a pod that counts": Situation(
        [Node("a1", 2), Node("b1")],
        [_CHEAP, Pod("web-0", 20, "a1"), _DEAR],
        [Pod("web-1", spec=spreading("web", ZONE))],
        ["web-0"],
    ),
    "spread of a gang of four": Situation(
        [Node("a1", 4), Node("b1", 4)],
        [
            Pod(f"{zone}-{i}", least + i, f"{zone}1")
            for zone, least in (("a", 10), ("b", 20))
            for i in range(4)
        ],
        _members(4, spreading("g", HOST)),
        ["a-0", "a-1", "b-0", "b-1"],
        gang=True,
    ),
    "volume in one zone": Situation(
        _TWO_ZONES, [_CHEAP, _DEAR], _WITH_CLAIM, ["dear"], storage.bound("data", (ZONE, "b"))
    ),
    "volume to be made in one zone": Situation(
        _TWO_ZONES,
        [_CHEAP, _DEAR],
        _WITH_CLAIM,
        ["dear"],
        [storage.waiting_class(storage.DRIVER, (ZONE, "b")), storage.claim("data")],
    ),
    "volume that is local and unbound": Situation(
        _TWO_ZONES,
        [_CHEAP, _DEAR],
        _WITH_CLAIM,
        ["dear"],
        [
            storage.waiting_class(storage.NO_PROVISIONER),
            storage.volume("disk", (HOST, "b1"), local=True),
            storage.claim("data"),
        ],
    ),
    "volume for one pod": Situation(
        _TWO_ZONES, [_CHEAP, Pod("user", 20, "b1", spec=mounting("data"))], _WITH_CLAIM, ["user"], _ONE_USER
    ),
    "volume for one pod, in use on a CPU node": Situation(
        [Node("a1"), Node("a2", 0, tainted=True)],
        [_CHEAP, Pod("user", 20, "a2", gpu=False, spec=mounting("data"))],
        _WITH_CLAIM,
        ["cheap", "user"],
        _ONE_USER,
    ),
    "volume beyond the attach limit": Situation(
        [Node("a1", 2, attach_limit=1)],
        [_CHEAP, Pod("user", 20, "a1", spec=mounting("other"))],
        _WITH_CLAIM,
        ["user"],
        [*storage.bound("data"), *storage.bound("other")],
    ),
    "volume claim that is missing": Situation(_TWO_ZONES, [_CHEAP, _DEAR], _WITH_CLAIM, [], starts=False),
    "rack by pod affinity": Situation(
        _RACKS, _IN_RACKS, _members(2, beside("g", RACK)), ["on-c1", "on-c2"], gang=True
    ),
    "rack in the scheduler's terms": Situation(
        _RACKS, _IN_RACKS, _members(2), ["on-c1", "on-c2"], gang=True, in_rack=True
    ),
    "rack in the scheduler's terms, short of CPU": Situation(
        [replace(node, cpu="1") for node in _RACKS],
        _IN_RACKS,
        _members(2),
        ["on-c1", "on-c2"],
        gang=True,
        in_rack=True,
    ),
    "rack in the scheduler's terms, with free room": Situation(
        _RACKS, [_IN_RACKS[1], _IN_RACKS[3]], _members(2), [], gang=True, in_rack=True
    ),
    # By itself, the master would take the only node that can hold the worker.
    "job that fits": Situation(_SMALL_SECOND, [_CHEAP, _DEAR], _kubeflow_job(), ["cheap", "dear"]),
    "job that fits, and tells its size": Situation(
        _SMALL_SECOND, [_CHEAP, _DEAR], _kubeflow_job({"PET_NNODES": "2"}), ["cheap", "dear"]
    ),
    "job that fits in part": Situation(
        _TWO_ZONES, [_CHEAP, Pod("top", 200, "b1")], _kubeflow_job(), [], starts=False
    ),
}
