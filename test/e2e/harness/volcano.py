"""Volcano's own programs, which listen on no port, and a tap on the scheduler's extender calls.

CARDROOM_VC_SCHEDULER           the path of vc-scheduler
CARDROOM_VC_CONTROLLER_MANAGER  the path of vc-controller-manager
CARDROOM_VC_CRDS                Volcano's config/crd/volcano/bases
"""

import json
import re
import subprocess
import textwrap
import threading
from collections.abc import Callable, Sequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from .api import CRDS, PODS, Api, Json, ignoring
from .control_plane import ControlPlane
from .device_plugins import quantity
from .kubelet import Kubelet
from .objects import annotations_of, holds
from .processes import ROOT, Process, Processes, path_from, tool
from .programs import Server, Shim
from .rights import Rights
from .vgpu_plugin import VgpuPlugin, vgpu_shares
from .volcano_objects import CORES, GROUP_NAME, MEMORY, POD_GROUPS, QUEUES, RECORD, TIME, TO_ALLOCATE
from .waiting import wait_for

SCHEDULER = "CARDROOM_VC_SCHEDULER"
CONTROLLER_MANAGER = "CARDROOM_VC_CONTROLLER_MANAGER"


def install_crds(
    cluster: ControlPlane, plurals: Sequence[str] = ("podgroups", "queues", "hypernodes", "numatopologies")
) -> None:
    """By default those that the scheduler needs."""
    folder = Path(path_from("CARDROOM_VC_CRDS"))
    _create_crds(cluster, [path for plural in plurals for path in folder.glob(f"*_{plural}.yaml")])


def _create_crds(cluster: ControlPlane, paths: Sequence[Path]) -> None:
    flags = [f"--kubeconfig={cluster.kubeconfig}", f"--cache-dir={cluster.folder / 'kubectl'}"]
    command = [
        tool("kubectl"),
        *flags,
        "create",
        "--validate=false",
        *(f"--filename={path}" for path in paths),
    ]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    wait_for("the CRDs", lambda: all(holds(crd, "Established") for crd in cluster.api.list(CRDS)))


def _can_watch(api: Api, crd: Json) -> bool:
    """The API server turns the first watches of a new kind away, and the server evicts nobody meanwhile."""
    with ignoring(429):
        api.call(
            "GET",
            f"/apis/{crd['group']}/{crd['versions'][0]['name']}/{crd['names']['plural']}?resourceVersion=0",
        )
        return True
    return False


def example_config(shim: str) -> str:
    """The scheduler's config as examples/ has it, for a shim at that address."""
    text = (ROOT / "examples" / "volcano" / "scheduler-configmap.yaml").read_text()
    return textwrap.dedent(text.split("volcano-scheduler.conf: |\n")[1]).replace("127.0.0.1:7601", shim)


def start_vc_scheduler(
    processes: Processes, cluster: ControlPlane, config: str, *flags: str, period: str = "100ms"
) -> Process:
    """Returns once it has made the queue `default`, which is then opened."""
    # It reloads its config whenever a file beside it changes.
    folder = processes.folder / f"volcano-{len(processes.all)}"
    (folder / "config").mkdir(parents=True)
    (folder / "config" / "scheduler.conf").write_text(config)
    command = [
        path_from(SCHEDULER),
        *_common_flags(cluster),
        f"--scheduler-conf={folder / 'config' / 'scheduler.conf'}",
        "--disable-default-scheduler-config",
        "--cache-dumper=false",
        f"--schedule-period={period}",
        *flags,
    ]
    # Parts of it use the in-cluster config, whatever the flags say.
    env = {"DEBUG_SOCKET_DIR": str(folder), "KUBERNETES_SERVICE_HOST": ""}
    scheduler = processes.start("vc-scheduler", command, env)
    scheduler.wait_until("making its queue", lambda: cluster.api.find(QUEUES, "default"), timeout=120)
    cluster.api.patch(QUEUES, "default", {"status": {"state": "Open"}}, subresource="status")
    return scheduler


def start_vc_controllers(processes: Processes, cluster: ControlPlane) -> Process:
    controllers = "--controllers=+job-controller,+pg-controller,+queue-controller"
    return processes.start(
        "vc-controller-manager", [path_from(CONTROLLER_MANAGER), *_common_flags(cluster), controllers]
    )


def _common_flags(cluster: ControlPlane) -> list[str]:
    off = ("leader-elect", "enable-healthz", "enable-metrics")
    return [f"--kubeconfig={cluster.kubeconfig}", *(f"--{flag}=false" for flag in off)]


class Tap:
    """Passes Volcano's calls on to the shim, and keeps them as {"verb", "request", "reply"}.

    before  runs ahead of each call, which waits for it
    """

    def __init__(self, shim: Shim) -> None:
        self.calls: list[Json] = []
        self.rounds = 0
        self.before: Callable[[str, Json], None] = lambda verb, request: None
        tap = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                verb, body = self.path.rsplit("/", 1)[1], self.rfile.read(int(self.headers["Content-Length"]))
                request = json.loads(body)
                tap.before(verb, request)
                status, text = shim.request("POST", self.path, body)
                reply = json.loads(text)
                tap.calls.append({"verb": verb, "request": request, "reply": reply})
                tap.rounds += verb == "close"
                self.send_response(status)
                self.end_headers()
                self.wfile.write(text.encode())

            def log_message(self, format: str, *args: object) -> None:
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 64

        self._server = Server(("127.0.0.1", 0), Handler)
        self.address = f"127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def wait_rounds(self, count: int) -> None:
        """Until that many whole rounds have passed."""
        goal = self.rounds + count + 1
        wait_for(f"{count} of Volcano's rounds", lambda: self.rounds >= goal)

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()


class Site:
    """A server with the chart's rights, a shim, and a kubelet with Volcano's plugin.

    Terminating pods stay until `end`.
    """

    def __init__(
        self, processes: Processes, cluster: ControlPlane, kubelet: Kubelet, *flags: str | Path
    ) -> None:
        self.cluster, self.api, self.kubelet = cluster, cluster.api, kubelet
        _create_crds(cluster, [ROOT / "charts" / "cardroom" / "crds"])
        for crd in self.api.list(CRDS):
            wait_for("a watch", lambda: _can_watch(self.api, crd["spec"]))
        kubelet.plugins.insert(0, VgpuPlugin())
        kubelet.termination_delay = None
        kubeconfig = cluster.write_kubeconfig({"token": Rights(cluster).server_token})
        self.server = Server(processes, "--kubeconfig", kubeconfig, *flags)
        self.shim = Shim(processes, self.server.address)
        self.shim.wait_until_ready()

    def _names(self, test: Callable[[Json], object]) -> set[str]:
        return {pod["metadata"]["name"] for pod in self.api.list(PODS) if test(pod)}

    def terminating(self) -> set[str]:
        return self._names(lambda pod: "deletionTimestamp" in pod["metadata"])

    def pending(self) -> set[str]:
        return self._names(lambda pod: not pod["spec"].get("nodeName"))

    def leftovers(self) -> set[str]:
        """The pods that have an allocation but no node."""
        return self._names(
            lambda pod: not pod["spec"].get("nodeName") and annotations_of(pod).keys() & RECORD
        )

    def expect_victims(self, *names: str) -> None:
        wait_for(f"{names} to terminate", lambda: self.terminating() >= set(names), describe=self.terminating)
        assert self.terminating() == set(names)

    def end(self, *names: str) -> None:
        for name in names:
            self.kubelet.end(name)

    def expect_running(self, *names: str) -> None:
        for name in names:
            self.api.wait_until_running(name)

    def accept_swaps(self) -> set[str]:
        """Volcano sends a gang's Bindings at once, so a member may start on the cards of another.

        That is no violation if the member got the amounts that it asked for, and its record is corrected.
        Returns those members.
        """
        accepted = set()
        for pod in self.api.list(PODS):
            name, given = pod["metadata"]["name"], self.kubelet.given.get(pod["metadata"]["uid"])
            swap = re.compile(rf"default/{name} on \S+ (was given|{TIME} is no|{TO_ALLOCATE} differs)")
            lines = list(filter(swap.match, self.kubelet.violations))
            if not given or not lines:
                continue
            if self.api.get(POD_GROUPS, annotations_of(pod)[GROUP_NAME])["spec"]["minMember"] < 2:
                continue
            shares = given.shares
            wait_for(f"the record of {name}", lambda: vgpu_shares(self.api.get(PODS, name)) == shares)
            limits = pod["spec"]["containers"][0]["resources"]["limits"]
            asked = quantity(limits[MEMORY]), quantity(limits.get(CORES, "0"))
            if all((share.mib, share.cores) == asked for share in shares):
                accepted.add(name)
                for line in lines:
                    self.kubelet.violations.remove(line)
        return accepted
