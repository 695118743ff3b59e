"""Builds a sandbox, and then becomes the program that is to run in it.

It starts as root of new namespaces, in the sandbox's folder, and imports only the standard library. The
folder's parents may be closed to it, so it names the folder only by relative paths.

Arguments: the node's address, the port of the API server, the relay's socket, and the command.
"""

import ctypes
import os
import socket
import struct
import subprocess
import sys
from pathlib import Path

READ_ONLY = ("usr", "bin", "sbin", "lib", "lib64", "etc", "sys")
DEVICES = ("null", "zero", "random", "urandom")
# Those of the sandbox's folder appear at the same path below the root.
SHARED = ("opt", "run", "var")
# Device plugins have these paths built in. They show what is below the folder's `opt`, if anything is.
FIXED = ("config", "proc/driver")

_BIND, _RECURSIVE, _SHARED = 1 << 12, 1 << 14, 1 << 20
_DETACH = 2
_MOUNT_SETATTR, _AT_CWD, _AT_RECURSIVE, _ATTR_READ_ONLY = 442, -100, 0x8000, 1
_libc = ctypes.CDLL(None, use_errno=True)


def _call(function: str, *arguments: object) -> None:
    converted = [os.fsencode(each) if isinstance(each, (str, Path)) else each for each in arguments]
    if getattr(_libc, function)(*converted) != 0:
        raise OSError(ctypes.get_errno(), f"{function}{arguments}: {os.strerror(ctypes.get_errno())}")


def _mount(source: str, target: Path, kind: str | None = None, flags: int = 0) -> None:
    _call("mount", source, target, kind, ctypes.c_ulong(flags), None)


def _bind(source: str, target: Path, read_only: bool = False) -> None:
    _mount(source, target, flags=_BIND | _RECURSIVE)
    if read_only:
        attributes = struct.pack("4Q", _ATTR_READ_ONLY, 0, 0, 0)
        size = ctypes.c_size_t(len(attributes))
        _call("syscall", _MOUNT_SETATTR, _AT_CWD, target, _AT_RECURSIVE, attributes, size)


def hand_over_listener(address: str, port: int, relay: str) -> None:
    """The relay accepts on our private loopback from outside. Nothing else leads out of this network."""
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    subprocess.run(["ip", "address", "add", f"{address}/32", "dev", "lo"], check=True)
    with socket.create_server(("127.0.0.1", port)) as listener, socket.socket(socket.AF_UNIX) as outside:
        outside.connect(relay)
        socket.send_fds(outside, [b"\0"], [listener.fileno()])


def change_root() -> None:
    root = Path("root")
    _mount("tmpfs", root, "tmpfs")
    for name in ("dev", "proc", "tmp", "empty", *SHARED):
        (root / name).mkdir()
    for name in READ_ONLY:
        if os.path.islink(f"/{name}"):
            (root / name).symlink_to(os.readlink(f"/{name}"))
        elif os.path.isdir(f"/{name}"):
            (root / name).mkdir()
            _bind(f"/{name}", root / name, read_only=True)
    for name in DEVICES:
        (root / "dev" / name).touch()
        _bind(f"/dev/{name}", root / "dev" / name)
    for name in SHARED:
        _bind(name, root / name, read_only=name == "opt")
    _mount("proc", root / "proc", "proc")
    _bind(str(root / "proc/sys"), root / "proc/sys", read_only=True)
    for name in FIXED:
        if os.path.isdir(f"opt/{name}"):
            (root / name).mkdir(exist_ok=True)
            _bind(f"opt/{name}", root / name, read_only=True)

    os.chdir(root)
    _call("pivot_root", ".", ".")
    _call("umount2", ".", _DETACH)
    _mount("none", Path("/"), flags=_SHARED | _RECURSIVE)
    # A kubelet that is told of a container with no log path deletes all that is in its working directory.
    os.chdir("/empty")


if __name__ == "__main__":
    node_address, api_port, relay_socket, *command = sys.argv[1:]
    hand_over_listener(node_address, int(api_port), relay_socket)
    change_root()
    os.execv(command[0], command)
