"""What the parts of `random_rules` share: the labels of nodes, and ways to draw from them."""

import random
from collections.abc import Sequence
from typing import TypeVar

from .api import Json

T = TypeVar("T")

HOST = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
REGION = "topology.kubernetes.io/region"
BETA_ZONE = "failure-domain.beta.kubernetes.io/zone"
BETA_REGION = "failure-domain.beta.kubernetes.io/region"
RACK = "example.com/rack"
POOL = "example.com/pool"

ZONES = ("z0", "z1", "z2")
REGIONS = ("east", "west")
# An empty value is a domain like any other.
NODE_LABELS = {ZONE: ZONES, REGION: REGIONS, RACK: ("r0", "r1", "r2", ""), POOL: ("1", "2", "3")}


class Dice(random.Random):
    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def some(self, values: Sequence[T], most: int = 2) -> list[T]:
        """At least one, all distinct."""
        return self.sample(values, self.randint(1, min(most, len(values))))

    def requirement(self, key: str, values: Sequence[str]) -> Json:
        operator = self.choice(("In", "In", "In", "NotIn", "NotIn", "Exists", "DoesNotExist"))
        listed = {"values": self.some(values)} if operator.endswith("In") else {}
        return {"key": key, "operator": operator, **listed}

    def node_terms(self, nodes: Sequence[str]) -> Json:
        """A NodeSelector."""
        return {"nodeSelectorTerms": [self._node_term(nodes) for _ in range(self.choice((1, 1, 2)))]}

    def _node_term(self, nodes: Sequence[str]) -> Json:
        if self.chance(0.1):
            name = {"key": "metadata.name", "operator": self.choice(("In", "NotIn"))}
            return {"matchFields": [{**name, "values": [self.choice(nodes)]}]}
        if self.chance(0.1):
            return {
                "matchExpressions": [{"key": POOL, "operator": self.choice(("Gt", "Lt")), "values": ["2"]}]
            }
        keys = self.sample(list(NODE_LABELS), self.choice((1, 1, 1, 2)))
        return {"matchExpressions": [self.requirement(key, NODE_LABELS[key]) for key in keys]}
