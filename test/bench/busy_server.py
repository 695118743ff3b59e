"""Times Filter over gRPC on 5,000 nodes: alone, beside a gang search, and under 1,000 events a second."""

import subprocess
import time

import stand_in
from figures import memory_mib, scratch
from harness.processes import built
from harness.programs import Server


def main() -> None:
    with stand_in.serving() as api, scratch() as processes:
        server = Server(processes, "--kubeconfig", api.write_kubeconfig(processes.folder / "kubeconfig"))
        server.process.wait_for_output(r"(?<!not )ready\n", timeout=120)

        def run(*modes: str) -> None:
            subprocess.run([built("cardroom-bench-calls"), server.address, *modes], check=True)
            print(f"  the server's peak memory so far: {memory_mib(server.process):.0f} MiB")

        run("ratio")
        for _ in range(3):
            run("beside-gang")
        api.churning.set()
        began = time.monotonic()
        run("filter")
        print(f"  that was under {api.events_sent / (time.monotonic() - began):.0f} watch events a second")


if __name__ == "__main__":
    main()
