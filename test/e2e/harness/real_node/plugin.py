"""A device plugin for cards that do not exist. It runs outside the kubelet's sandbox.

plain   each card is a device, and a container gets those that the kubelet picked
hami    each card is several devices, and a container gets the next slot in the record of the pod that the
        node lock names, as with HAMi 2.10's plugin
"""

import argparse
import contextlib
import json
import os
import threading
from collections.abc import Iterator
from pathlib import Path

from ..api import NODES, PODS, Api, ApiError, Json, ignoring
from ..device_plugins import Share
from ..hami_plugin import annotate, decode, encode
from ..objects import GPU, HAMI_BIND_PHASE, HAMI_BIND_TIME, HAMI_LOCK, HAMI_NODE, HAMI_REGISTER
from ..objects import HAMI_TO_ALLOCATE, annotations_of, card_id, hami_node
from ..waiting import wait_for
from .containers import CORE_LIMIT, MEMORY_LIMIT, VISIBLE_CARDS
from .rpc import CallError, Protocol

SOCKET = "gpu.sock"


def count_only(picked: list[str]) -> dict[str, str]:
    return {VISIBLE_CARDS: ",".join(picked)}


class HandOff:
    """Like HAMi's plugin, it believes the lock: it checks neither the pod's UID nor its node."""

    def __init__(self, api: Api, node: str) -> None:
        self._api = api
        self._node = node

    def register(self, cards: int, card_mib: int, slots: int) -> None:
        inventory = annotations_of(hami_node(self._node, cards, card_mib=card_mib, slots=slots))[
            HAMI_REGISTER
        ]
        self._api.patch(NODES, self._node, {"metadata": {"annotations": {HAMI_REGISTER: inventory}}})

    def allocate(self, picked: list[str]) -> dict[str, str]:
        pod = self._pod_in_turn()
        print(f"allocating for {pod['metadata']['name']}", flush=True)
        try:
            shares, more_left = self._consume_slot(pod, len(picked))
        except (ApiError, CallError) as error:
            self._conclude(pod, "failed")
            raise CallError(str(error)) from error
        if not more_left:
            self._conclude(pod, "success")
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

    def _consume_slot(self, pod: Json, count: int) -> tuple[list[Share], bool]:
        slots = decode(annotations_of(pod).get(HAMI_TO_ALLOCATE, ""))
        slot: list[Share] = next(filter(None, slots), [])
        if len(slot) != count:
            raise CallError(f"the next slot of {pod['metadata']['name']} has {len(slot)} cards, not {count}")
        shares = slot.copy()
        slot.clear()
        annotate(self._api, pod, {HAMI_TO_ALLOCATE: encode(slots)})
        return shares, any(slots)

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("mode", choices=["plain", "hami"])
    parser.add_argument("node")
    parser.add_argument("--sockets", type=Path, required=True, help="the kubelet's folder for plugins")
    parser.add_argument("--kubeconfig", type=Path, required=True)
    for number in ("--cards", "--card-mib", "--slots"):
        parser.add_argument(number, type=int, required=True)
    options = parser.parse_args()

    devices = [card_id(options.node, index) for index in range(options.cards)]
    allocate = count_only
    if options.mode == "hami":
        hand_off = HandOff(_client(options.kubeconfig), options.node)
        hand_off.register(options.cards, options.card_mib, options.slots)
        devices = [f"{card}-{slot}" for card in devices for slot in range(options.slots)]
        allocate = hand_off.allocate

    def list_and_watch(_: Json) -> Iterator[Json]:
        yield {"devices": [{"id": device, "health": "Healthy"} for device in devices]}
        threading.Event().wait()

    def grant(picks: Json) -> Json:
        return {"containers": [{"variables": allocate(picked["ids"])} for picked in picks["containers"]]}

    protocol = Protocol("device_plugin.proto")
    os.chdir(options.sockets)
    with contextlib.suppress(FileNotFoundError):
        os.remove(SOCKET)
    server = protocol.serve(SOCKET, {"ListAndWatch": list_and_watch, "Allocate": grant})
    registration = {"version": "v1beta1", "endpoint": SOCKET, "resource_name": GPU}
    protocol.call("kubelet.sock", "/v1beta1.Registration/Register", registration)
    print("Registered", flush=True)
    server.wait_for_termination()


def _client(kubeconfig: Path) -> Api:
    config = json.loads(kubeconfig.read_text())
    cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
    return Api(
        int(cluster["server"].rpartition(":")[2]), Path(cluster["certificate-authority"]), user["token"]
    )


if __name__ == "__main__":
    main()
