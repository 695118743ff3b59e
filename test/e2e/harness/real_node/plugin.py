"""A device plugin for cards that do not exist. It runs outside the kubelet's sandbox.

Its only argument is a file with its pickled `Settings`.
"""

import contextlib
import functools
import json
import os
import pickle
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

import grpc

from ..api import Api, Json
from .containers import VISIBLE_CARDS, Journal
from .counted import ONE_REPLICA_ONLY, Counted
from .hand_off import HandOff
from .mig_hand_off import MigHandOff
from .rpc import CallError, Protocol
from .sandbox import PLUGIN_SOCKETS
from .settings import Settings

# From the devices that the kubelet picked for a container to that container's variables.
Allocate = Callable[[list[str]], dict[str, str]]


def count_only(setup: Counted, resource: str, picked: list[str]) -> dict[str, str]:
    """Two replicas of one card show as that card, once."""
    if setup.refuses_two_replicas and len(picked) > 1:
        why = f"invalid request: {ONE_REPLICA_ONLY}; found {len(picked)}"
        raise CallError(f'invalid allocation request for "{resource}": {why}')
    return {VISIBLE_CARDS: ",".join(dict.fromkeys(device.partition("::")[0] for device in picked))}


def offer(protocol: Protocol, resource: str, devices: list[str], allocate: Allocate) -> grpc.Server:
    """Serves in the working directory, which must be the kubelet's folder for plugins."""

    def list_and_watch(_: Json) -> Iterator[Json]:
        yield {"devices": [{"id": device, "health": "Healthy"} for device in devices]}
        threading.Event().wait()

    def grant(picks: Json) -> Json:
        return {"containers": [{"variables": allocate(picked["ids"])} for picked in picks["containers"]]}

    socket = f"{resource.partition('/')[2]}.sock"
    with contextlib.suppress(FileNotFoundError):
        os.remove(socket)
    server = protocol.serve(socket, {"ListAndWatch": list_and_watch, "Allocate": grant})
    registration = {"version": "v1beta1", "endpoint": socket, "resource_name": resource}
    protocol.call("kubelet.sock", "/v1beta1.Registration/Register", registration)
    return server


def _allocator(settings: Settings, resource: str) -> Allocate:
    if settings.counted:
        return functools.partial(count_only, settings.counted, resource)
    api, cards = client(settings.kubeconfig), settings.cards
    hand_off = MigHandOff(api, cards, Journal(settings.node_folder)) if cards.mig else HandOff(api, cards)
    hand_off.register(settings.slots)
    return hand_off.allocate


def client(kubeconfig: Path) -> Api:
    config = json.loads(kubeconfig.read_text())
    cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
    return Api(
        int(cluster["server"].rpartition(":")[2]), Path(cluster["certificate-authority"]), user["token"]
    )


def main(settings: Settings) -> None:
    protocol = Protocol("device_plugin.proto")
    os.chdir(settings.node_folder / PLUGIN_SOCKETS)
    servers = [
        offer(protocol, name, ids, _allocator(settings, name)) for name, ids in settings.devices.items()
    ]
    print("Registered", flush=True)
    servers[0].wait_for_termination()


if __name__ == "__main__":
    main(pickle.loads(Path(sys.argv[1]).read_bytes()))
