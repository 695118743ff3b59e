"""Plays a preemption on a real control plane with simulated GPU nodes, and stays up for kubectl."""

import argparse
import contextlib
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import objects
from harness.api import Json
from harness.gangs import POLICY_CRD
from harness.live import Live, resident, running_live
from harness.processes import ROOT, built, tool

PRIORITIES = {"batch": 10, "training": 50, "urgent": 100}
EXIT_SECONDS = 1


def say(text: str) -> None:
    print(f"\n{text}", flush=True)


def show(program: str, *arguments: str, hidden: list[str]) -> None:
    say(f"$ {shlex.join([Path(program).name, *arguments])}")
    subprocess.run([program, *arguments, *hidden], check=True)


def starting_cluster() -> list[Json]:
    """11000 MiB are free on gpu-1, but no card has more than 7000."""
    return [
        *(objects.priority_class(name, value) for name, value in PRIORITIES.items()),
        objects.hami_node("gpu-1"),
        objects.hami_node("gpu-2"),
        resident("notebook", 10, node="gpu-1", mib=4000),
        resident("serving", 200, node="gpu-1", mib=8000),
        resident("sweep", 10, node="gpu-1", card=1, mib=9000),
        resident("finetune", 50, node="gpu-2"),
        resident("pretrain", 50, node="gpu-2", card=1),
    ]


def play(live: Live) -> None:
    server = ["--server", live.server.address]
    show(built("cardroomctl"), "cards", hidden=server)
    say("The pod 'urgent' asks for 8000 MiB of one card, at priority 100. No card has that much free.")
    live.add(objects.pod("urgent", mib=8000, spec={"priorityClassName": "urgent"}))
    live.check(evicted=["notebook"])
    show(built("cardroomctl"), "watch", "--no-follow", hidden=server)
    show(built("cardroomctl"), "cards", "gpu-1", hidden=server)
    show(tool("kubectl"), "get", "pods", hidden=kubectl_flags(live))


def kubectl_flags(live: Live) -> list[str]:
    return ["--kubeconfig", str(live.cluster.kubeconfig), "--cache-dir", str(live.cluster.folder / "cache")]


def invite(live: Live, folder: Path) -> None:
    examples, address = ROOT / "examples", live.server.address
    say(
        f"""The cluster stays up until Ctrl-C. In another terminal:

  export KUBECONFIG={shlex.quote(str(live.cluster.kubeconfig))}
  {tool("kubectl")} create -f {shlex.quote(str(examples / "kube-scheduler" / "gang.yaml"))}
  {tool("kubectl")} get pods,events
  {shlex.quote(built("cardroomctl"))} watch --server {address}

Pods start at once, and exit {EXIT_SECONDS} s after they are deleted.
No controller runs, so create pods and not Jobs.
The priority classes are {", ".join(PRIORITIES)}. Logs are in {folder} until the end."""
    )


def run(folder: Path, stay: bool) -> None:
    say("Starting etcd, kube-apiserver, cardroom-server, cardroom-shim and kube-scheduler")
    with running_live(folder) as live:
        live.kubelet.termination_delay = EXIT_SECONDS
        live.cluster.install_crds(POLICY_CRD)
        profiles = [{"schedulerName": name} for name in ("cardroom", "default-scheduler")]
        live.start(*starting_cluster(), scheduler={"profiles": profiles})
        play(live)
        if stay:
            invite(live, folder)
        programs = [live.cluster.api_server, live.server.process, live.shim.process, live.scheduler]
        while stay:
            time.sleep(1)
            for ended in (program for program in programs if not program.running):
                sys.exit(f"{ended.name} has exited:\n{ended.tail(10)}")


def interrupt(number: int, frame: object) -> None:
    """A second signal would cut the cleaning up short."""
    for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(each, signal.SIG_IGN)
    raise KeyboardInterrupt


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/sandbox", description=__doc__)
    parser.add_argument("--exit", action="store_true", help="stop after the play")
    stay = not parser.parse_args().exit
    for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(each, interrupt)
    with contextlib.suppress(KeyboardInterrupt), tempfile.TemporaryDirectory(prefix="cardroom-") as folder:
        run(Path(folder), stay)
    say("The sandbox is stopped, and its files are removed.")


if __name__ == "__main__":
    main()
