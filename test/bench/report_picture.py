"""Makes up a cluster, and saves a picture of its report with one plan lit up: report_picture.py FILE.png"""

import contextlib
import random
import sys
import tempfile
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from harness import dialects, gangs, objects
from harness.api import Json
from harness.browser import Browser
from harness.programs import as_list, ctl

PRODUCT = "nvidia.com/gpu.product"
A100, L40S, H100 = "NVIDIA A100-SXM4-80GB", "NVIDIA L40S", "NVIDIA-H100-80GB-HBM3"

# The namespace, the name, the priority, and the part of a card.
WORKLOADS = [
    ("research", "finetune", 100, 1),
    ("research", "sweep", 10, 1 / 2),
    ("research", "eval", 10, 1 / 4),
    ("serving", "chat", 1000, 1 / 2),
    ("serving", "embed", 1000, 1 / 4),
    ("vision", "detect", 200, 3 / 8),
    ("notebooks", "lab", 10, 1 / 4),
    ("speech", "whisper", 200, 1 / 3),
]


def pod(namespace: str, name: str, priority: int, *, gpus: int = 1, mib: int = 0, cores: int = 0) -> Json:
    body = objects.pod(name, namespace=namespace, gpus=gpus, mib=mib, cores=cores, cpu="2")
    return dialects.stored(body, priority)


def shared_pool(prefix: str, nodes: int, cards: int, model: str, card_mib: int) -> Iterator[Json]:
    dice = random.Random(prefix)
    numbers = {name: count(0 if model == A100 else 40) for _, name, _, _ in WORKLOADS}
    for index in range(1, nodes + 1):
        name = f"{prefix}-{index:02}"
        broken = [5] if name == "a100-04" else []
        node = objects.hami_node(
            name, cards, card_mib=card_mib, model=model, unhealthy=broken, labels={"pool": prefix}
        )
        node["spec"]["unschedulable"] = name == "a100-03"
        yield node
        for card in range(cards):
            left = 0 if card in broken or (name == "a100-03" and card > 2) else 1.0
            for namespace, job, priority, part in dice.choices(WORKLOADS, k=5):
                if part > left:
                    continue
                left -= part
                size = {"mib": int(part * card_mib), "cores": int(part * 16) * 5}
                body = pod(namespace, f"{job}-{next(numbers[job])}", priority, **size)
                objects.running(body, name, [card], age_seconds=60 * dice.randrange(10, 600))
                if dice.random() < 0.03:
                    body["metadata"]["deletionTimestamp"] = objects.timestamp(-30)
                yield body


def plain_pool() -> Iterator[Json]:
    for index, sizes in enumerate([[8], [8], [4, 2], [4, 2, 1]], 1):
        name = f"h100-{index:02}"
        yield objects.plain_node(name, 8, labels={PRODUCT: H100, "pool": "h100"})
        for part, gpus in enumerate(sizes):
            body = pod("research", f"pretrain-{index}{part}", 500, gpus=gpus)
            yield objects.running(body, name, age_seconds=40_000)


def pending_pods() -> Iterator[Json]:
    def in_pool(pool: str, body: Json) -> Json:
        body["spec"]["nodeSelector"] = {"pool": pool}
        return body

    yield in_pool("a100", pod("serving", "chat-70b", 1000, gpus=2, mib=61440, cores=60))
    yield in_pool("l40s", pod("vision", "segment-0", 200, mib=24000))
    workers = [in_pool("h100", pod("research", f"moe-{index}", 100, gpus=8)) for index in range(2)]
    gangs.SPELLINGS["kueue"]("moe", 2, workers)
    yield from workers
    gated = pod("speech", "align-0", 10, mib=8000)
    gated["spec"]["schedulingGates"] = [{"name": "kueue.x-k8s.io/admission"}]
    yield gated


def cluster() -> str:
    pools = [*shared_pool("a100", 8, 8, A100, 81920), *shared_pool("l40s", 6, 4, L40S, 46068), *plain_pool()]
    return as_list([*pools, *pending_pods()])


def main() -> None:
    ran = ctl("report", "--snapshot", "-", stdin=cluster())
    assert (ran.code, ran.err) == (0, ""), ran.err
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(
        Browser(Path(folder) / "profile")
    ) as browser:
        page = Path(folder) / "report.html"
        page.write_text(ran.out)
        browser.devtools("Emulation.setScrollbarsHidden", {"hidden": True})
        browser.open(page, width=1400, height=900)
        browser.find(".entry").click()
        browser.find(".victim.tenant").click()
        browser.screenshot(Path(sys.argv[1]))


if __name__ == "__main__":
    main()
