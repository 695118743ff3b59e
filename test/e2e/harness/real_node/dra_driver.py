"""DRA drivers for devices that do not exist. They run outside the kubelet's sandbox, and publish no slices.

The arguments are the node's folder, a kubeconfig, and the drivers' names.
"""

import os
import sys
from pathlib import Path

import grpc

from .. import dra
from ..api import Api, Json
from .plugin import client
from .rpc import Protocol
from .sandbox import DRIVER_REGISTRY, DRIVER_SOCKETS


def cdi_id(driver: str, device: str, *amounts: str) -> str:
    """`amounts` are what a share consumes, in the order of the capacities' names."""
    return ":".join([f"k8s.{driver}/device={device}", *amounts])


def _prepare(api: Api, driver: str, named: Json) -> Json:
    """Like a real driver, it reads the claim from the API server."""
    claim = api.get(dra.CLAIMS, named["name"], named["namespace"])
    if claim["metadata"]["uid"] != named["uid"] or not dra.results_of(claim):
        return {"error": f"{named['name']} is not allocated"}

    def device(result: Json) -> Json:
        amounts = (text for _, text in sorted(result.get("consumedCapacity", {}).items()))
        return {
            "requests": [result["request"].partition("/")[0]],
            "pool": result["pool"],
            "name": result["device"],
            "cdi_ids": [cdi_id(driver, result["device"], *amounts)],
        }

    return {"devices": [device(result) for result in dra.results_of(claim) if result["driver"] == driver]}


def serve(api: Api, driver: str) -> list[grpc.Server]:
    """In the working directory, which must be the node's folder."""

    def prepare(request: Json) -> Json:
        return {"by_uid": {claim["uid"]: _prepare(api, driver, claim) for claim in request["claims"]}}

    def unprepare(request: Json) -> Json:
        return {"by_uid": {claim["uid"]: {} for claim in request["claims"]}}

    def report(status: Json) -> Json:
        print(driver, "is registered" if status.get("registered") else status, flush=True)
        return {}

    socket = f"{DRIVER_SOCKETS}/{driver}.sock"
    about = {
        "type": "DRAPlugin",
        "name": driver,
        "endpoint": f"/{socket}",
        "supported_versions": ["v1.DRAPlugin"],
    }
    work = {"NodePrepareResources": prepare, "NodeUnprepareResources": unprepare}
    registration = {"GetInfo": lambda _: about, "NotifyRegistrationStatus": report}
    return [
        Protocol("dra_plugin.proto").serve(socket, work),
        Protocol("plugin_registration.proto").serve(f"{DRIVER_REGISTRY}/{driver}.sock", registration),
    ]


def main(folder: str, kubeconfig: str, *drivers: str) -> None:
    os.chdir(folder)
    # The kubelet, which may run as another user, calls as soon as it sees a socket.
    os.umask(0)
    servers = [server for driver in drivers for server in serve(client(Path(kubeconfig)), driver)]
    servers[0].wait_for_termination()


if __name__ == "__main__":
    main(*sys.argv[1:])
