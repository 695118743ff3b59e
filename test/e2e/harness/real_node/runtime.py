"""A container runtime that keeps tables of sandboxes and containers, and runs nothing.

It runs outside the kubelet's sandbox, in the node's folder, which is its only argument.
"""

import itertools
import os
import secrets
import sys
import threading
import time
from pathlib import Path

import grpc

from ..api import Json
from .containers import RUN_SECONDS, STOP_SECONDS, Container, Journal
from .rpc import CallError, Handler, Protocol

SANDBOX_READY, SANDBOX_STOPPED = 0, 1
CREATED, RUNNING, EXITED = 0, 1, 2
CGROUPFS = 1
KILLED = 137
IMAGE_ID = "sha256:" + "0" * 64


def _find(table: dict[str, Json], request: Json) -> Json:
    if found := table.get(request["id"]):
        return found
    raise CallError(f"{request['id']} is not found", grpc.StatusCode.NOT_FOUND)


def _select(table: dict[str, Json], request: Json) -> Json:
    wanted = request.get("filter", {})

    def matches(item: Json) -> bool:
        return (
            all(item[key] == wanted[key] for key in ("id", "pod_sandbox_id") if key in wanted)
            and ("state" not in wanted or item["state"] == wanted["state"].get("state", 0))
            and bool(wanted.get("label_selector", {}).items() <= item["labels"].items())
        )

    return {"items": [dict(item) for item in list(table.values()) if matches(item)]}


def _new_entry(config: Json, state: int) -> Json:
    return {**config, "id": secrets.token_hex(16), "state": state, "created_at": time.time_ns()}


class Runtime:
    """Its methods are called from many threads."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._lock = threading.Lock()  # Guards a container's changes of state, and the journal.
        self._sandboxes: dict[str, Json] = {}
        self._containers: dict[str, Json] = {}
        self._running: dict[str, Container] = {}
        self._addresses = (f"198.51.100.{host}" for host in itertools.cycle(range(1, 255)))

    def handlers(self) -> dict[str, Handler]:
        version = {"runtime_name": "stub", "runtime_version": "1.0.0", "runtime_api_version": "v1"}
        conditions = [{"type": name, "status": True} for name in ("RuntimeReady", "NetworkReady")]
        return {
            "Version": lambda _: {"version": "0.1.0", **version},
            "Status": lambda _: {"status": {"conditions": conditions}},
            "RuntimeConfig": lambda _: {"linux": {"cgroup_driver": CGROUPFS}},
            "RunPodSandbox": self._run_sandbox,
            "StopPodSandbox": self._stop_sandbox,
            "RemovePodSandbox": self._remove_sandbox,
            "PodSandboxStatus": lambda request: {"status": dict(_find(self._sandboxes, request))},
            "ListPodSandbox": lambda request: _select(self._sandboxes, request),
            "CreateContainer": self._create,
            "StartContainer": self._start,
            "StopContainer": self._stop,
            "RemoveContainer": self._remove,
            "ContainerStatus": lambda request: {"status": dict(_find(self._containers, request))},
            "ListContainers": lambda request: _select(self._containers, request),
            "ImageStatus": lambda _: {"image": {"id": IMAGE_ID, "size": 1}},
            "PullImage": lambda _: {"id": IMAGE_ID},
            "ImageFsInfo": self._file_systems,
        }

    def _run_sandbox(self, request: Json) -> Json:
        sandbox = _new_entry(request["config"], SANDBOX_READY)
        with self._lock:
            self._sandboxes[sandbox["id"]] = sandbox | {"network": {"ip": next(self._addresses)}}
        return sandbox

    def _stop_sandbox(self, request: Json) -> Json:
        for container in _select(self._containers, {"filter": {"pod_sandbox_id": request["id"]}})["items"]:
            self._exit(container["id"], KILLED)
        if sandbox := self._sandboxes.get(request["id"]):
            sandbox["state"] = SANDBOX_STOPPED
        return {}

    def _remove_sandbox(self, request: Json) -> Json:
        for container in _select(self._containers, {"filter": {"pod_sandbox_id": request["id"]}})["items"]:
            self._remove(container)
        self._sandboxes.pop(request["id"], None)
        return {}

    def _create(self, request: Json) -> Json:
        config, sandbox = request["config"], request["sandbox_config"]
        # The kubelet removes whatever begins with a container's log path. Were that empty, it would
        # remove everything in its working directory.
        log = Path(sandbox["log_directory"], config["log_path"])
        log.relative_to("/").touch()
        container = _new_entry(config, CREATED) | {
            "pod_sandbox_id": request["pod_sandbox_id"],
            "image_ref": IMAGE_ID,
            "log_path": str(log),
            "pod": sandbox["metadata"],
            "variables": {entry["key"]: entry.get("value", "") for entry in config.get("envs", [])},
        }
        self._containers[container["id"]] = container
        return container

    def _start(self, request: Json) -> Json:
        with self._lock:
            entry = _find(self._containers, request)
            entry.update(state=RUNNING, started_at=time.time_ns())
            pod, name = entry["pod"], entry["metadata"]["name"]
            started = Container(
                entry["id"], pod["name"], pod["uid"], name, entry["variables"], time.monotonic()
            )
            started.devices = [device["name"] for device in entry.get("cdi_devices", [])]
            self._running[started.id] = started
            self._journal.write(started)
        if RUN_SECONDS in started.variables:
            threading.Timer(float(started.variables[RUN_SECONDS]), self._exit, (started.id, 0)).start()
        return {}

    def _stop(self, request: Json) -> Json:
        if container := self._running.get(request["id"]):
            needed, allowed = float(container.variables.get(STOP_SECONDS, 0)), int(request.get("timeout", 0))
            time.sleep(min(needed, allowed))
            self._exit(container.id, 0 if needed <= allowed else KILLED)
        return {}

    def _remove(self, request: Json) -> Json:
        self._exit(request["id"], KILLED)
        self._containers.pop(request["id"], None)
        return {}

    def _exit(self, container_id: str, code: int) -> None:
        with self._lock:
            if container := self._running.pop(container_id, None):
                container.exited = time.monotonic()
                self._journal.write(container)
                self._containers[container_id].update(
                    state=EXITED, exit_code=code, finished_at=time.time_ns()
                )

    @staticmethod
    def _file_systems(_: Json) -> Json:
        used = {"used_bytes": {"value": 1}, "inodes_used": {"value": 1}}
        only = {"timestamp": time.time_ns(), "fs_id": {"mountpoint": "/var/lib/kubelet"}, **used}
        return {"images": [only], "containers": [only]}


def main(folder: Path) -> None:
    protocol = Protocol("cri.proto")
    os.chdir(folder)
    server = protocol.serve("run/cri.sock", Runtime(Journal(folder)).handlers())
    print("serving", flush=True)
    server.wait_for_termination()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
