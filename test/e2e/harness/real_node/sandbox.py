"""Runs a program that expects to be root on a node, as an ordinary user in namespaces of its own.

The program can write only to the node's folder and to memory, and can reach only the API server.
"""

import functools
import itertools
import json
import os
import pwd
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..control_plane import ControlPlane
from ..processes import MissingTool, Process, Processes
from .relay import Relay

NODE_ADDRESS = "192.0.2.1"
PLUGIN_SOCKETS = "var/lib/kubelet/device-plugins"
DRIVER_SOCKETS = "var/lib/kubelet/plugins"
DRIVER_REGISTRY = "var/lib/kubelet/plugins_registry"
KUBECONFIG = "/opt/kubeconfig"
SEARCH_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
_API_PORT = 6443
# The one that runs the tests may lie where the sandbox's user cannot go.
_PYTHON = "/usr/bin/python3"


@functools.cache
def _stranger() -> int | None:
    """The uid that root drops to. Mapped into a user namespace, root could still set the host's sysctls."""
    if os.geteuid() != 0:
        return None
    taken = {user.pw_uid for user in pwd.getpwall()}
    return next(uid for uid in itertools.count(60600) if uid not in taken)


def _isolation() -> list[str]:
    uid = _stranger()
    drop = [] if uid is None else [f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]
    # A change of uid clears the signal for the parent's death, so it is set again.
    setpriv = ["setpriv", *drop, "--no-new-privs", "--pdeathsig=KILL"]
    namespaces = ["--user", "--map-root-user", "--mount", "--pid", "--net", "--uts", "--ipc"]
    return [*setpriv, "unshare", *namespaces, "--fork", "--kill-child", "--mount-proc"]


@functools.cache
def require_sandboxes() -> None:
    """Raises MissingTool if this machine cannot make one."""
    if sys.platform != "linux":
        raise MissingTool("a real kubelet needs Linux")
    for program in ("setpriv", "unshare", "ip", _PYTHON):
        if not shutil.which(program, path=SEARCH_PATH):
            raise MissingTool(f"{program} is not installed; scripts/test installs it or says how to")
    probe = [*_isolation(), "ip", "link", "set", "lo", "up"]
    tried = subprocess.run(probe, env={"PATH": SEARCH_PATH}, cwd="/", capture_output=True, text=True)
    if tried.returncode:
        raise MissingTool(
            "a real kubelet needs user namespaces for unprivileged users, which this machine or container "
            f"does not allow: {tried.stderr.strip()}"
        )


class NodeFolder:
    """What the sandboxes of one node share. They see its `run`, `var` and (read-only) `opt` below /."""

    def __init__(self, path: Path, cluster: ControlPlane) -> None:
        require_sandboxes()
        self.path = path
        self.api_port = cluster.port
        for name in ("root", "opt", "run", "var/log", PLUGIN_SOCKETS, DRIVER_SOCKETS, DRIVER_REGISTRY):
            (path / name).mkdir(parents=True)
        path.chmod(0o700)
        for folder in (path, *path.rglob("*")):
            self._give_away(folder)
        self.install(Path(__file__).with_name("enter.py"))
        inside = {
            "server": f"https://127.0.0.1:{_API_PORT}",
            "certificate-authority": self.install(cluster.ca),
        }
        self.install(cluster.write_kubeconfig(cluster=inside), Path(KUBECONFIG).name)

    def install(self, file: Path, name: str = "") -> str:
        """Copies it, since the original may be closed to the sandbox's user. Returns its path within."""
        copy = self.path / "opt" / (name or file.name)
        shutil.copy(file, copy)
        self._give_away(copy)
        return f"/opt/{copy.name}"

    def write_json(self, name: str, content: object) -> str:
        return self.write(name, json.dumps(content, indent=2))

    def write(self, name: str, text: str, mode: int = 0o644) -> str:
        """Returns its path within. Below `config` and `proc/driver`, new sandboxes also see it below /."""
        file = self.path / "opt" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        file.chmod(mode)
        for made in (Path(name), *Path(name).parents):
            self._give_away(self.path / "opt" / made)
        return f"/opt/{name}"

    def close(self) -> None:
        """Removes the copies, which are large."""
        shutil.rmtree(self.path / "opt")

    @staticmethod
    def _give_away(path: Path) -> None:
        if uid := _stranger():
            os.chown(path, uid, uid)


class Sandbox:
    """Starts at once. `process` can be killed and started again; `relay` carries its calls to the API."""

    def __init__(
        self,
        processes: Processes,
        name: str,
        folder: NodeFolder,
        command: Sequence[str],
        variables: Mapping[str, str] = {},
    ) -> None:
        door = f"relay-{len(processes.all)}.sock"
        self.relay = Relay(folder.path / door, folder.api_port)
        settings = [f"{key}={value}" for key, value in {"PATH": SEARCH_PATH, **variables}.items()]
        # It enters the folder before it drops root, and so needs no right to the folder's parents.
        clean = ["env", "--ignore-environment", f"--chdir={folder.path}", *settings]
        # Python would look a script up by its absolute path.
        enter = [_PYTHON, "-I", "-c", "exec(open('opt/enter.py').read())"]
        arguments = [NODE_ADDRESS, str(_API_PORT), door, *command]
        self.process: Process = processes.start(name, [*clean, *_isolation(), *enter, *arguments])

    def close(self) -> None:
        self.process.kill()
        self.relay.close()
