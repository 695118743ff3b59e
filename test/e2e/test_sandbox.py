"""scripts/sandbox, as a newcomer uses it."""

import os
import signal
import subprocess
from pathlib import Path

from harness.processes import BUILD, ROOT, Processes, tool
from harness.waiting import TIMEOUT


def is_alive(pid: str) -> bool:
    """A zombie is not: the shell's helpers wait for init to collect them."""
    try:
        return Path("/proc", pid, "stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def test_sandbox_plays_serves_kubectl_and_leaves_nothing_behind(processes: Processes, tmp_path: Path) -> None:
    kubectl, scratch = tool("kubectl"), tmp_path / "scratch"
    scratch.mkdir()
    env = {"CARDROOM_BUILD": str(BUILD), "TMPDIR": str(scratch)}
    sandbox = processes.start("sandbox", [ROOT / "scripts" / "sandbox"], env)
    kubeconfig = sandbox.wait_for_output(r"export KUBECONFIG=(\S+)\n", timeout=300)[1]
    sandbox.wait_for_output(r"(?s)evicted +default/notebook\b[^\n]*default/urgent.*\nurgent +1/1 +Running")

    def run(*arguments: str | Path) -> str:
        command = [kubectl, "--kubeconfig", kubeconfig, "--cache-dir", tmp_path / "cache", *arguments]
        return subprocess.run(
            command, check=True, stdout=subprocess.PIPE, text=True, timeout=2 * TIMEOUT
        ).stdout

    run("create", "-f", ROOT / "examples" / "kube-scheduler" / "gang.yaml")
    run("wait", "--for=condition=Ready", f"--timeout={TIMEOUT}s", "pod/worker-0", "pod/worker-1")
    left = run("get", "pods", "-o", "name").replace("pod/", "").split()
    assert len({"finetune", "pretrain"} & {*left}) == 1 and "sweep" not in left

    children = [
        pid
        for task in Path(f"/proc/{sandbox.pid}/task").iterdir()
        for pid in (task / "children").read_text().split()
    ]
    assert len(children) >= 5
    os.killpg(sandbox.pid, signal.SIGINT)
    assert sandbox.wait() == 0
    assert "Traceback" not in sandbox.output()
    assert not [pid for pid in children if is_alive(pid)]
    assert list(scratch.iterdir()) == []
