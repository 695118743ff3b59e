"""One way to write a situation for every device stack, as objects of a snapshot.

To run the known cases in another dialect, implement `Dialect` and add it to `DIALECTS`.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from . import koordinator, objects, volcano_objects
from .api import Json

CARD_MIB = 16000


def stored(pod: Json, priority: int = 0, uid: str = "") -> Json:
    """Adds what an API server would: the resolved priority, a UID, an age and a phase."""
    pod["spec"]["priority"] = priority
    pod["metadata"]["uid"] = uid or f"uid-{pod['metadata']['name']}"
    pod["metadata"]["creationTimestamp"] = objects.timestamp(600)
    pod.setdefault("status", {"phase": "Pending"})
    return pod


def unstored(body: Json) -> Json:
    """Undoes `stored`, so that an API server takes the object. It leaves other kinds than pods alone."""
    if body["kind"] == "Pod":
        body["spec"] |= objects.priority_fields(body["spec"].pop("priority", 0))
        for field in ("uid", "creationTimestamp"):
            body["metadata"].pop(field, None)
        if "nodeName" not in body["spec"]:
            body.pop("status", None)
    return body


def terminating(pod: Json) -> Json:
    pod["metadata"] |= {"deletionTimestamp": objects.timestamp(-3600), "deletionGracePeriodSeconds": 3600}
    return pod


class Dialect(ABC):
    name: str

    @abstractmethod
    def node(self, name: str, cards: int, cpu: str = "64") -> list[Json]:
        """A node with cards of CARD_MIB, called `objects.card_id(name, index)`, and what registers them."""

    @abstractmethod
    def container(self, name: str, mib: int) -> Json:
        """One that asks for so much of one card."""

    @abstractmethod
    def record(self, pod: Json, node: str, card: int, mib: int) -> None:
        """Notes on a pod of one container that it was given so much of the card."""

    def pending(self, name: str, mib: int, priority: int = 0, *, cpu: str = "", uid: str = "") -> Json:
        """With `mib` 0, it wants no GPU."""
        container = self.container("main", mib) if mib else objects.container()
        if cpu:
            container["resources"]["limits"]["cpu"] = cpu
        return stored(objects.pod(name, spec={"containers": [container]}), priority, uid)

    def running(
        self, name: str, mib: int, priority: int = 0, *, card: int = 0, node: str = "n1", cpu: str = ""
    ) -> Json:
        pod = objects.running(self.pending(name, mib, priority, cpu=cpu), node, age_seconds=300)
        pod["metadata"]["labels"]["app"] = name.rstrip("0123456789")
        if mib:
            self.record(pod, node, card, mib)
        return pod

    def replica(
        self, name: str, mib: int, priority: int = 0, *, on: str = "n1#0", kind: str = "ReplicaSet"
    ) -> Json:
        """A pod that runs `on` a node's card, and has a controller."""
        node, _, card = on.partition("#")
        return objects.owned_by(self.running(name, mib, priority, card=int(card or 0), node=node), kind)


class Hami(Dialect):
    name = "hami"

    def node(self, name: str, cards: int, cpu: str = "64") -> list[Json]:
        return [objects.hami_node(name, cards, card_mib=CARD_MIB, cpu=cpu)]

    def container(self, name: str, mib: int) -> Json:
        return objects.container(name, mib=mib)

    def record(self, pod: Json, node: str, card: int, mib: int) -> None:
        objects.running(pod, node, [card], age_seconds=300)


class Koordinator(Dialect):
    name = "koordinator"

    def node(self, name: str, cards: int, cpu: str = "64") -> list[Json]:
        return [koordinator.node(name, cards, cpu=cpu), koordinator.device(name, cards)]

    def container(self, name: str, mib: int) -> Json:
        return koordinator.container({koordinator.MEMORY: f"{mib}Mi"}, name)

    def record(self, pod: Json, node: str, card: int, mib: int) -> None:
        pod["metadata"]["annotations"][koordinator.RECORD] = koordinator.record(node, card, mib)


class Volcano(Dialect):
    name = "volcano"

    def node(self, name: str, cards: int, cpu: str = "64") -> list[Json]:
        return [volcano_objects.vgpu_node(name, cards, card_mib=CARD_MIB, cpu=cpu)]

    def container(self, name: str, mib: int) -> Json:
        return {**volcano_objects.vgpu_pod(name, "", mib)["spec"]["containers"][0], "name": name}

    def record(self, pod: Json, node: str, card: int, mib: int) -> None:
        volcano_objects.running_on(pod, node, [card], age_seconds=300)


HAMI = Hami()
KOORDINATOR = Koordinator()
VOLCANO = Volcano()
DIALECTS: Sequence[Dialect] = [HAMI, KOORDINATOR, VOLCANO]
