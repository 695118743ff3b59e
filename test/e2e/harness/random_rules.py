"""Seeded random clusters whose pods have kube-scheduler's hard rules, as objects for `passed_nodes.store`.

Nodes have room to spare, so the rules decide. Running pods are placed with no regard to the rules, as
happens when labels change. The volumes are in `random_rules_volumes`.
"""

import copy
from collections.abc import Iterator
from typing import NamedTuple

from . import objects
from .api import Json
from .passed_nodes import key_of
from .random_rules_dice import BETA_REGION, BETA_ZONE, HOST, NODE_LABELS, RACK, REGION, ZONE, Dice
from .random_rules_volumes import Storage

# A control plane keeps its namespaces, so every cluster has the same.
NAMESPACES = {
    "rules-a": {"team": "red", "stage": "live"},
    "rules-b": {"team": "red"},
    "rules-c": {"team": "blue", "stage": "test"},
}
_NAMESPACE_LABELS = {
    "team": ("red", "blue"),
    "stage": ("live", "test"),
    "kubernetes.io/metadata.name": tuple(NAMESPACES),
}
_SELECTED_LABELS = {"app": ("web", "db", "train"), "tier": ("front", "back")}
# The API server refuses a key that is both in a selector and in matchLabelKeys, so these are apart.
_KEYED_LABELS = {"hash": ("h0", "h1"), "tenant": ("t0", "t1")}
_TOPOLOGY_KEYS = (HOST, HOST, ZONE, ZONE, RACK, RACK, REGION)
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"

TERM_OPTIONS = ("namespaces", "namespaceSelector", "matchLabelKeys", "mismatchLabelKeys")
SPREAD_OPTIONS = ("minDomains", "nodeAffinityPolicy", "nodeTaintsPolicy", "matchLabelKeys")


class Twins(NamedTuple):
    """Two pending pods that differ only in that the second lacks an option of its terms or constraints."""

    rule: str
    option: str
    pod: str
    twin: str


def _rules_of(pod: Json, rule: str) -> list[Json]:
    if rule == "spread":
        return list(pod["spec"].get("topologySpreadConstraints", []))
    affinity = pod["spec"].get("affinity", {})
    return [
        term
        for kind in ("podAffinity", "podAntiAffinity")
        for term in affinity.get(kind, {}).get(_REQUIRED, [])
    ]


def _add_needless_requirement(pod: Json) -> None:
    """kube-scheduler 1.34.3 takes a pending pod's namespaceSelector that matches an empty set of labels to
    select every namespace. With a requirement that all namespaces meet, it reads the selector as meant."""
    for term in _rules_of(pod, "term"):
        requirements = term.get("namespaceSelector", {}).get("matchExpressions")
        if requirements and all(r["operator"] in ("NotIn", "DoesNotExist") for r in requirements):
            requirements.append({"key": "kubernetes.io/metadata.name", "operator": "Exists"})


class RandomCluster:
    """`traits` names, for each pending pod by "namespace/name", the features that it was given.

    The pods' `twins` come on top of `pending`.
    """

    def __init__(self, seed: int, pending: int) -> None:
        self._dice = dice = Dice(seed)
        self._nodes = [f"n{index}" for index in range(dice.randint(7, 11))]
        nodes = [self._node(name) for name in self._nodes]
        self._storage = Storage(dice, self._nodes)
        self.traits: dict[str, set[str]] = {}
        pods = [self._running_pod(f"running-{index}") for index in range(dice.randint(18, 30))]
        self.twins: list[Twins] = []
        for index in range(pending):
            pod = self._pending_pod(f"pending-{index}")
            _add_needless_requirement(pod)
            pods += [pod, *self._twins_of(pod)]
        namespaces = [
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}
            for name, labels in NAMESPACES.items()
        ]
        self.objects: list[Json] = [*namespaces, *nodes, *pods, *self._storage.objects]

    def _node(self, name: str) -> Json:
        dice = self._dice
        labels = {key: dice.choice(values) for key, values in NODE_LABELS.items() if dice.chance(0.88)}
        if dice.chance(0.25):
            labels |= {
                BETA_ZONE: dice.choice(NODE_LABELS[ZONE]),
                BETA_REGION: dice.choice(NODE_LABELS[REGION]),
            }
        if dice.chance(0.1):
            labels = {key: value for key, value in labels.items() if key not in (ZONE, REGION)}
        node = objects.plain_node(name, 0 if dice.chance(0.05) else 32, labels=labels)
        if dice.chance(0.05):
            del node["metadata"]["labels"][HOST]
        elif dice.chance(0.05):
            node["metadata"]["labels"][HOST] = dice.choice(self._nodes)
        if dice.chance(0.25):
            effect = dice.choice(("NoSchedule", "NoSchedule", "NoExecute", "PreferNoSchedule"))
            node["spec"]["taints"] = [{"key": "dedicated", "value": dice.choice("ab"), "effect": effect}]
        if dice.chance(0.04):
            node["spec"]["unschedulable"] = True
        return node

    def _pod(self, name: str, gpus: int) -> Json:
        dice = self._dice
        choices = _SELECTED_LABELS | _KEYED_LABELS
        labels = {key: dice.choice(values) for key, values in choices.items() if dice.chance(0.85)}
        (namespace,) = dice.choices(list(NAMESPACES), (6, 1, 1))
        return objects.pod(name, gpus=gpus, namespace=namespace, labels=labels)

    def _running_pod(self, name: str) -> Json:
        dice = self._dice
        pod = objects.running(self._pod(name, gpus=0), dice.choice(self._nodes))
        if dice.chance(0.12):
            self._add_terms(pod, "podAntiAffinity", set(), keys=(HOST, HOST, HOST, HOST, RACK, ZONE))
        # These two bind nobody once the pod runs.
        if dice.chance(0.1):
            self._add_terms(pod, "podAffinity", set())
        if dice.chance(0.1):
            self._add_spread(pod, set())
        if dice.chance(0.6):
            self._storage.add_to_running(pod)
        if dice.chance(0.15):
            pod["metadata"]["deletionTimestamp"] = objects.timestamp()
        elif dice.chance(0.06):
            pod["status"] = {"phase": dice.choice(("Succeeded", "Failed"))}
        return pod

    def _pending_pod(self, name: str) -> Json:
        dice = self._dice
        pod = self._pod(name, gpus=int(dice.chance(0.85)))
        traits = self.traits[key_of(pod)] = {"any pod"}
        if dice.chance(0.17):
            self._add_wide_spread(pod, traits)
            return pod
        # Few rules to a pod: with many, no node passes, and a wrong answer to one rule stays hidden.
        kinds = dice.choices(
            ("affinity", "anti", "spread", "volumes"), (2, 2, 3, 8), k=dice.choice((1, 1, 1, 2))
        )
        if "affinity" in kinds:
            self._add_terms(pod, "podAffinity", traits)
        if "anti" in kinds:
            self._add_terms(pod, "podAntiAffinity", traits)
        if "spread" in kinds:
            self._add_spread(pod, traits)
        if "volumes" in kinds:
            self._storage.add_to_pending(pod, traits)
        if dice.chance(0.55 if "spread" in kinds else 0.12):
            self._add_node_rules(pod, traits)
        if dice.chance(0.5):
            one = {"key": "dedicated", "value": dice.choice("ab"), "effect": dice.choice(("", "NoSchedule"))}
            pod["spec"]["tolerations"] = [dice.choice((one, {"operator": "Exists"}))]
        return pod

    def _twins_of(self, pod: Json) -> Iterator[Json]:
        if "volumes" in pod["spec"]:
            return
        for rule, options in (("term", TERM_OPTIONS), ("spread", SPREAD_OPTIONS)):
            for option in options:
                twin = copy.deepcopy(pod)
                for fields in _rules_of(twin, rule):
                    fields.pop(option, None)
                if twin != pod:
                    twin["metadata"]["name"] += f"-{rule}-without-{option.lower()}"
                    self.traits[key_of(twin)] = set()
                    self.twins.append(Twins(rule, option, key_of(pod), key_of(twin)))
                    yield twin

    def _add_node_rules(self, pod: Json, traits: set[str]) -> None:
        dice = self._dice
        if dice.chance(0.35):
            key = dice.choice(list(NODE_LABELS))
            pod["spec"]["nodeSelector"] = {key: dice.choice(NODE_LABELS[key])}
            traits.add("nodeSelector")
        else:
            pod["spec"].setdefault("affinity", {})["nodeAffinity"] = {_REQUIRED: dice.node_terms(self._nodes)}
            traits.add("nodeAffinity")

    def _selector(self, labels: dict[str, tuple[str, ...]]) -> Json:
        dice = self._dice
        keys = dice.sample(list(labels), dice.choice((1, 1, 1, 2)))
        if dice.chance(0.55):
            return {"matchLabels": {key: dice.choice(labels[key]) for key in keys}}
        return {"matchExpressions": [dice.requirement(key, labels[key]) for key in keys]}

    def _pod_selector(self, pod: Json, rule: str, traits: set[str], own: float) -> Json:
        """The field `labelSelector`, or no field. `own` is the chance that it selects the pod's app."""
        dice = self._dice
        if dice.chance(0.1):
            traits.add(f"{rule} without a selector")
            return {}
        if dice.chance(0.15):
            traits.add(f"{rule} with an empty selector")
            return {"labelSelector": {}}
        if "app" in pod["metadata"]["labels"] and dice.chance(own):
            traits.add(f"{rule} for its own app")
            return {"labelSelector": {"matchLabels": {"app": pod["metadata"]["labels"]["app"]}}}
        return {"labelSelector": self._selector(_SELECTED_LABELS)}

    def _add_terms(
        self, pod: Json, kind: str, traits: set[str], keys: tuple[str, ...] = _TOPOLOGY_KEYS
    ) -> None:
        dice = self._dice
        affinity = pod["spec"].setdefault("affinity", {})
        if kind == "podAffinity" and dice.chance(0.2):
            # Often the first of its job, which may go anywhere.
            job = pod["metadata"]["labels"]["job"] = dice.choice(("j0", "j1", "j2"))
            selector: Json = {"labelSelector": {"matchLabels": {"job": job}}}
            affinity[kind] = {_REQUIRED: [{"topologyKey": key, **selector} for key in dice.some(keys)]}
            traits.add("affinity to its own job")
            return
        terms = [self._term(pod, dice.choice(keys), traits) for _ in range(dice.choice((1, 1, 1, 2, 2, 3)))]
        affinity[kind] = {_REQUIRED: terms}
        traits.add(kind if len(terms) == 1 else f"{kind} of several terms")
        if dice.chance(0.15):
            affinity[kind][_PREFERRED] = [{"weight": 50, "podAffinityTerm": self._term(pod, ZONE, set())}]

    def _term(self, pod: Json, key: str, traits: set[str]) -> Json:
        dice = self._dice
        term: Json = {"topologyKey": key, **self._pod_selector(pod, "term", traits, own=0.35)}
        if dice.chance(0.25):
            term["namespaces"] = dice.some([*NAMESPACES, "absent"])
        if dice.chance(0.35):
            term["namespaceSelector"] = {} if dice.chance(0.4) else self._selector(_NAMESPACE_LABELS)
        for field, label in zip(("matchLabelKeys", "mismatchLabelKeys"), dice.sample(list(_KEYED_LABELS), 2)):
            if "labelSelector" in term and dice.chance(0.2):
                term[field] = [label]
        if term.get("namespaceSelector") == {}:
            traits.add("term with an empty namespaceSelector")
        return term

    def _add_spread(self, pod: Json, traits: set[str]) -> None:
        dice = self._dice
        keys = dict.fromkeys(dice.choices((HOST, RACK, ZONE, ZONE, REGION), k=dice.choice((1, 1, 1, 2, 3))))
        pod["spec"]["topologySpreadConstraints"] = [self._constraint(pod, key, traits) for key in keys]
        traits.add("spread" if len(keys) == 1 else "spread of several constraints")

    def _add_wide_spread(self, pod: Json, traits: set[str]) -> None:
        """Options seldom decide unless most pods count, so that even the emptiest domain has some."""
        dice = self._dice
        constraint: Json = {
            "topologyKey": dice.choice((ZONE, ZONE, REGION, RACK)),
            "maxSkew": dice.randint(1, 3),
            "whenUnsatisfiable": "DoNotSchedule",
            "labelSelector": {"matchExpressions": [{"key": "app", "operator": "Exists"}]},
        }
        match dice.randrange(3):
            case 0:
                constraint["minDomains"] = dice.randint(3, 5)
            case 1:
                constraint["nodeTaintsPolicy"] = "Honor"
            case 2:
                constraint["nodeAffinityPolicy"] = "Ignore"
                self._add_node_rules(pod, traits)
        pod["spec"]["topologySpreadConstraints"] = [constraint]
        traits.add("spread")

    def _constraint(self, pod: Json, key: str, traits: set[str]) -> Json:
        dice = self._dice
        constraint = {"topologyKey": key, "maxSkew": dice.choice((1, 1, 1, 2))}
        if dice.chance(0.08):
            soft = self._pod_selector(pod, "spread", set(), own=0.7)
            return {**constraint, **soft, "whenUnsatisfiable": "ScheduleAnyway"}
        fields = self._pod_selector(pod, "spread", traits, own=0.7)
        if "labelSelector" in fields and dice.chance(0.3):
            fields["matchLabelKeys"] = dice.some(list(_KEYED_LABELS))
        if dice.chance(0.4):
            fields["minDomains"] = dice.randint(2, 5)
        for policy, unusual in (("nodeAffinityPolicy", "Ignore"), ("nodeTaintsPolicy", "Honor")):
            if dice.chance(0.6):
                fields[policy] = dice.choice((unusual, unusual, "Honor", "Ignore"))
        return {**constraint, **fields, "whenUnsatisfiable": "DoNotSchedule"}
