"""The sandbox in which the tests run a kubelet, which would otherwise be a danger to the machine."""

import contextlib
import fcntl
import os
import signal
from pathlib import Path

import pytest

from harness.control_plane import ControlPlane
from harness.processes import Processes
from harness.real_node.sandbox import NodeFolder, Sandbox
from harness.waiting import wait_for


@pytest.fixture
def folder(cluster: ControlPlane, tmp_path: Path) -> NodeFolder:
    return NodeFolder(tmp_path / "node", cluster)


def test_program_is_not_root_and_sees_little_of_the_machine(processes: Processes, folder: NodeFolder) -> None:
    script = f"""
        for path in /usr /etc /sys /sys/fs/cgroup /proc/sys /opt; do
          findmnt -n -o VFS-OPTIONS --target $path | tail -1 | grep -q ^ro || echo can write to $path
        done
        test -e {folder.path} && echo sees the folder of the test
        ls -A
        ip -brief link show up | grep -v ^lo
        touch /run/mine
    """
    with contextlib.closing(Sandbox(processes, "sh", folder, ["/bin/sh", "-c", script])) as sandbox:
        assert (sandbox.process.wait(), sandbox.process.output()) == (0, "")
    assert (folder.path / "run" / "mine").stat().st_uid != 0


def test_program_ends_with_whatever_started_it(processes: Processes, folder: NodeFolder) -> None:
    script = "exec 9>/run/alive; flock 9; echo locked; sleep 600"
    with contextlib.closing(Sandbox(processes, "sh", folder, ["/bin/sh", "-c", script])) as sandbox:
        sandbox.process.wait_for_output("locked")
        os.kill(sandbox.process.pid, signal.SIGKILL)  # Not its whole group.

        def lock_is_free() -> bool:
            with (folder.path / "run" / "alive").open() as file, contextlib.suppress(BlockingIOError):
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return True
            return False

        wait_for("the sandbox's processes to end", lock_is_free)
