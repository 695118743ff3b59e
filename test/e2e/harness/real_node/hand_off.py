"""The stand-in for HAMi 2.10's plugin: a container gets the next slot in the record of the lock's pod."""

from ..api import NODES, PODS, Api, ApiError, Json, ignoring
from ..device_plugins import Share
from ..hami_plugin import annotate, decode, encode
from ..objects import HAMI_BIND_PHASE, HAMI_BIND_TIME, HAMI_LOCK, HAMI_NODE, HAMI_REGISTER
from ..objects import HAMI_TO_ALLOCATE, annotations_of, hami_node
from ..waiting import wait_for
from .cards import Cards
from .containers import CORE_LIMIT, MEMORY_LIMIT, VISIBLE_CARDS
from .rpc import CallError


class HandOff:
    """Like HAMi's plugin, it believes the lock: it checks neither the pod's UID nor its node."""

    def __init__(self, api: Api, cards: Cards) -> None:
        self._api = api
        self._cards = cards
        self._node = cards.node

    def register(self, slots: int) -> None:
        notes = {HAMI_REGISTER: self._inventory(slots)}
        self._api.patch(NODES, self._node, {"metadata": {"annotations": notes}})

    def allocate(self, picked: list[str]) -> dict[str, str]:
        pod = self._pod_in_turn()
        print(f"allocating for {pod['metadata']['name']}", flush=True)
        try:
            variables, more_left = self._consume_slot(pod, len(picked))
        except (ApiError, CallError) as error:
            self._conclude(pod, "failed")
            raise CallError(str(error)) from error
        if not more_left:
            self._conclude(pod, "success")
        return variables

    def _inventory(self, slots: int) -> str:
        model = self._cards.model
        node = hami_node(self._node, self._cards.count, card_mib=model.mib, model=model.name, slots=slots)
        return annotations_of(node)[HAMI_REGISTER]

    def _prepare(self, pod: Json, position: int, shares: list[Share]) -> dict[str, str]:
        """The variables of the container that has this slot of the record."""
        return {
            VISIBLE_CARDS: ",".join(share.card for share in shares),
            CORE_LIMIT: str(shares[0].cores),
            **{MEMORY_LIMIT.format(index): f"{share.mib}m" for index, share in enumerate(shares)},
        }

    def _pod_in_turn(self) -> Json:
        """If the lock's pod is gone, the call fails and the lock stays."""
        lock = annotations_of(self._api.get(NODES, self._node)).get(HAMI_LOCK, "")
        if "," in lock:
            _, namespace, name = lock.split(",")
            if holder := self._api.find(PODS, name, namespace):
                return holder
            raise CallError(f"the lock's pod {name} is not found")
        for pod in self._api.list(PODS, fieldSelector=f"spec.nodeName={self._node},status.phase=Pending"):
            notes = annotations_of(pod)
            binding = notes.get(HAMI_BIND_PHASE) in ("allocating", "success") and HAMI_BIND_TIME in notes
            if binding and notes.get(HAMI_NODE) == self._node:
                return pod
        raise CallError("there is no lock, and no pod is being bound")

    def _consume_slot(self, pod: Json, count: int) -> tuple[dict[str, str], bool]:
        slots = decode(annotations_of(pod).get(HAMI_TO_ALLOCATE, ""))
        slot: list[Share] = next(filter(None, slots), [])
        if len(slot) != count:
            raise CallError(f"the next slot of {pod['metadata']['name']} has {len(slot)} cards, not {count}")
        variables = self._prepare(pod, slots.index(slot), slot)
        slot.clear()
        annotate(self._api, pod, {HAMI_TO_ALLOCATE: encode(slots)})
        return variables, any(slots)

    def _conclude(self, pod: Json, phase: str) -> None:
        def release() -> bool:
            metadata = self._api.get(NODES, self._node)["metadata"]
            lock = metadata["annotations"].get(HAMI_LOCK, "")
            if not lock.endswith(",{namespace},{name}".format(**pod["metadata"])):
                return True
            unlocked = {"resourceVersion": metadata["resourceVersion"], "annotations": {HAMI_LOCK: None}}
            with ignoring(409):
                return bool(self._api.patch(NODES, self._node, {"metadata": unlocked}))
            return False

        with ignoring(404):
            annotate(self._api, pod, {HAMI_BIND_PHASE: phase})
        wait_for("the lock to be released", release)
