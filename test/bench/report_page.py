"""Times the page of `cardroomctl report` in Chromium, for 5,000 nodes with 100,000 pods and a backlog.

Each time runs until the browser has drawn the result.
"""

import argparse
import contextlib
import random
import subprocess
import tempfile
from itertools import chain
from pathlib import Path

from cluster_text import CARD_MIB, PODS_PER_NODE, compact, items, node_name
from figures import spread
from harness import dialects, objects
from harness.browser import Browser
from harness.processes import built
from load_snapshot import as_json, written

# A task that is queued in a frame's callback runs once the frame has been drawn.
DRAWN = """return new Promise(
    done => requestAnimationFrame(() => setTimeout(() => done(performance.now() - began))))"""
SEARCH = """const search = document.getElementById("search");
    search.value = arguments[0];
    search.dispatchEvent(new Event("input"))"""
CHOOSE = 'document.querySelector(".entry").click()'


def write_report(page: Path, nodes: int, pending: int) -> None:
    dice = random.Random(2)

    def pod(index: int) -> str:
        gpus, mib = dice.choice([(1, 8000), (1, 60000), (2, CARD_MIB), (4, CARD_MIB)])
        body = objects.pod(f"pending-{index}", gpus=gpus, mib=mib, cpu="4")
        return compact(dialects.stored(body, dice.choice([0, 50, 500, 2000])))

    with written(as_json(chain(items(nodes), map(pod, range(pending))))) as snapshot, page.open("w") as out:
        subprocess.run(
            [built("cardroomctl"), "report", "--snapshot", snapshot.as_posix()], stdout=out, check=True
        )


def seconds(browser: Browser, action: str, *arguments: str) -> float:
    return float(browser.run(f"const began = performance.now(); {action}; {DRAWN}", *arguments)) / 1000


def time_page(browser: Browser, page: Path, nodes: int, runs: int) -> None:
    opening, choosing, searching = [], [], []
    for _ in range(runs):
        browser.open(page)
        opening.append(browser.run(f"const began = 0; {DRAWN}") / 1000)
        assert browser.text("#map-count") == f"{nodes:,} nodes"
        choosing.append(seconds(browser, CHOOSE))
        assert browser.is_in_view(".node.lit")
        searching.append(seconds(browser, SEARCH, f"trainer-{nodes * PODS_PER_NODE - 1:07d}"))
        assert browser.each(".node-name") == [node_name(nodes - 1)]
    assert browser.messages() == []
    print(f"opening:         {spread(opening)}, first {1000 * opening[0]:.0f} ms")
    print(f"choosing a plan: {spread(choosing)}")
    print(f"finding a pod:   {spread(searching)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--pending", type=int, default=1000)
    parser.add_argument("--runs", type=int, default=10)
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder) / "report.html"
        write_report(page, flags.nodes, flags.pending)
        size = page.stat().st_size / 1e6
        print(
            f"{flags.nodes} nodes, {flags.nodes * PODS_PER_NODE} pods, {flags.pending} pending: {size:.1f} MB"
        )
        with contextlib.closing(Browser(Path(folder) / "profile")) as browser:
            time_page(browser, page, flags.nodes, flags.runs)


if __name__ == "__main__":
    main()
