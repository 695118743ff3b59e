"""Judges the claims of a fault run, beside `checker`, which judges the evictions."""

import itertools
from collections.abc import Sequence

from . import dra
from .api import Json
from .checker import job_of, priority_of
from .device_plugins import gpu_count
from .dra_audit import Ledger, problems_at_rest, reserved_uids
from .dra_oracle import Allocator
from .koordinator import GANG


class ClaimChecker:
    """It knows gangs whose minimum is their size, on nodes that have CPU to spare and take only its pods."""

    def __init__(self, slices: Sequence[Json]) -> None:
        self.ledger = Ledger(slices)
        self._slices = slices
        nodes = {body["spec"]["nodeName"] for body in slices}
        self._allocators = {n: Allocator([s for s in slices if s["spec"]["nodeName"] == n]) for n in nodes}

    def left_over(self, claims: Sequence[Json], pods: Sequence[Json]) -> list[str]:
        """What must not last once the faults and the arrivals have ended. `pods` are those for its nodes."""
        found = problems_at_rest(self._slices, claims, pods)
        pending: dict[str, list[Json]] = {}
        for pod in pods:
            if not pod["spec"].get("nodeName"):
                pending.setdefault(job_of(pod), []).append(pod)
            elif not dra.claim_names_of(pod):
                found.append(f"{pod['metadata']['name']} is bound without a claim")
        for job, members in pending.items():
            minimum = int(members[0]["metadata"].get("annotations", {}).get(f"{GANG}/min-available", 1))
            if len(members) == minimum and self._fits(members, claims, pods):
                found.append(f"{job} fits and is pending")
        return found

    def _fits(self, members: Sequence[Json], claims: Sequence[Json], pods: Sequence[Json]) -> bool:
        """Once all of lower priority are gone."""
        staying = {pod["metadata"]["uid"] for pod in pods if priority_of(pod) >= priority_of(members[0])}
        held = [r for claim in claims if staying & {*reserved_uids(claim)} for r in dra.results_of(claim)]
        by_name = {claim["metadata"]["name"]: claim for claim in claims}
        # Members that share their claims count as one.
        groups = {
            tuple(names or [pod["metadata"]["name"]]): [by_name[name] for name in names]
            or [dra.claim("extended", dra.request(count=gpu_count(pod["spec"]["containers"][0])))]
            for pod in members
            for names in [dra.claim_names_of(pod)]
        }

        def fits(node: str, places: Sequence[str]) -> bool:
            wanted = [
                claim for group, place in zip(groups.values(), places) if place == node for claim in group
            ]
            here = [result for result in held if result["pool"] == node]
            return next(self._allocators[node].allocations(wanted, here), None) is not None

        assignments = itertools.product(self._allocators, repeat=len(groups))
        return any(all(fits(node, places) for node in places) for places in assignments)
