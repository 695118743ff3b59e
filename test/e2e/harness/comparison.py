"""Gives one pod to HAMi and to Cardroom, and says in which way their answers differ."""

import copy
import json
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum

from .api import Json
from .device_plugins import Share, Shares, containers_of, peak_use
from .hami_plugin import inventory, record_problems, recorded_shares
from .objects import HAMI_BIND_PHASE, HAMI_BIND_TIME
from .side_by_side import CARDROOM, HAMI, Admitted, Answer, SideBySide
from .vendors import MIG_RECORD, Vendor

# HAMi writes these when it binds. Cardroom has one step for all.
OF_BINDING = {HAMI_BIND_PHASE, HAMI_BIND_TIME}
_TIMES = "hami.io/vgpu-time", "predicate-time"


class Way(Enum):
    """Of differing."""

    HAMI_ADMITS = "only HAMi's webhook admits the pod"
    CARDROOM_ADMITS = "only Cardroom's webhook admits the pod"
    EDITS = "the webhooks edit the pod differently"
    HAMI_PLACES = "only HAMi places the pod"
    CARDROOM_PLACES = "only Cardroom places the pod"
    CARDS = "HAMi would not give the pod the cards that Cardroom has chosen"
    KEYS = "the records have different annotations"
    RECORD = "the records of the same cards differ"


@dataclass
class Case:
    """A pod as its owner wrote it, for one node. `compare` fills in the answers."""

    both: SideBySide
    vendors: Sequence[Vendor]
    node: Json
    pod: Json
    neighbours: Sequence[Json] = ()
    quota: Json | None = None
    admitted: dict[str, Admitted] = field(default_factory=dict)  # By HAMI and CARDROOM, as is the next.
    answers: dict[str, Answer] = field(default_factory=dict)
    on_same_cards: Answer = Answer()  # HAMi's answer, if it has chosen Cardroom's cards or was made to.

    @property
    def node_name(self) -> str:
        return str(self.node["metadata"]["name"])

    @property
    def asked(self) -> list[Vendor]:
        """The vendors whose resources the pod names."""
        names = {name for c in containers_of(self.pod) for name in c["resources"]["limits"]}
        found = (v for v in self.vendors if names & {v.count, v.memory, v.cores})
        return list({vendor.word: vendor for vendor in found}.values())

    @property
    def vendor(self) -> Vendor:
        return self.asked[0]

    def edited(self, by: str) -> Json:
        pod = self.admitted[by].pod
        assert pod
        return copy.deepcopy(pod)

    def placed(self, by: str) -> Json:
        """The pod with that scheduler's record, before it starts."""
        pod: Json = self.edited(by) | {"status": {"phase": "Pending"}}
        pod["metadata"]["annotations"] |= self.answers[by].record
        return pod

    def shares(self, by: str) -> Shares:
        return recorded_shares(self.placed(by), self.asked)

    def ask_hami_for(self, pod: Json, cards: Sequence[str]) -> Answer:
        """Leaves it no other cards than those."""
        notes = pod["metadata"]["annotations"] | {self.vendor.id_filters[0]: ",".join(cards)}
        allowed = pod["metadata"]["annotations"].get(self.vendor.id_filters[0])
        if allowed and not set(cards) <= set(allowed.split(",")):
            return Answer(why_not="the pod does not allow these cards")
        return self.both.ask_hami(
            pod | {"metadata": pod["metadata"] | {"annotations": notes}}, self.node_name
        )

    def compare(self) -> list[Way]:
        self.admitted = {by: self.both.admit(by, self.pod) for by in (HAMI, CARDROOM)}
        self.answers, self.on_same_cards = {HAMI: Answer(), CARDROOM: Answer()}, Answer()
        theirs, ours = self.admitted[HAMI].pod, self.admitted[CARDROOM].pod
        if theirs and "nodeName" not in theirs["spec"]:
            self.answers[HAMI] = self.both.ask_hami(theirs, self.node_name)
        if ours and "nodeName" not in ours["spec"]:
            self.answers[CARDROOM] = self.both.ask_cardroom(ours, self.node_name)
        if bool(theirs) != bool(ours):
            return [Way.HAMI_ADMITS if theirs else Way.CARDROOM_ADMITS]
        ways = [Way.EDITS] if theirs != ours else []
        if bool(self.answers[HAMI]) != bool(self.answers[CARDROOM]):
            ways.append(Way.HAMI_PLACES if self.answers[HAMI] else Way.CARDROOM_PLACES)
        elif self.answers[HAMI]:
            ways += self._compare_records()
        return ways

    def faults(self, by: str = CARDROOM) -> list[str]:
        """What is wrong with that scheduler's record, whatever the other does."""
        if not self.answers[by]:
            return []
        problems = record_problems(self.vendor, self.node, self.placed(by), self.neighbours)
        return problems + ["the quota is exceeded"] * self.exceeds_quota(by)

    def exceeds_quota(self, by: str) -> bool:
        """With that scheduler's record, in a resource of which it takes some."""

        def percent(share: Share) -> int:
            units = inventory(self.node, vendor)[share.card]["devcore"] if vendor.section == "amd" else 100
            return math.ceil(share.cores * 100 / int(units))

        def charge(pod: Json) -> Counter[str]:
            shares = recorded_shares(pod, [vendor])
            slots = (shares.get(container["name"], []) for container in containers_of(pod))
            uses = (
                {vendor.memory: sum(s.mib for s in slot), vendor.cores: sum(map(percent, slot))}
                for slot in slots
            )
            return +Counter(peak_use(pod, uses, initialized=pod["status"]["phase"] != "Pending"))

        vendor, hard = self.vendor, self.quota["spec"]["hard"] if self.quota else {}
        own = charge(self.placed(by))
        total = sum(map(charge, self.neighbours), own)
        units = {vendor.memory: vendor.unit_mib, vendor.cores: 1}
        return any(
            total[name] > int(hard[f"limits.{name}"]) * units[name]
            for name in own
            if f"limits.{name}" in hard
        )

    def _compare_records(self) -> Iterator[Way]:
        theirs, ours = self.answers[HAMI], self.answers[CARDROOM]
        if theirs.record.keys() != ours.record.keys() - OF_BINDING:
            yield Way.KEYS
        chosen = self._cards(ours)
        # A filter applies to all containers, so it can force the cards of only one.
        if self._cards(theirs) != chosen and len(chosen) == 1:
            theirs = self.ask_hami_for(self.edited(HAMI), *chosen.values())
            if not theirs:
                self.on_same_cards = theirs
                yield Way.CARDS
        if self._cards(theirs) == chosen:
            self.on_same_cards = Answer({k: text for k, text in theirs.record.items() if k in ours.record})
            if comparable(self.on_same_cards.record) != comparable(ours.record):
                yield Way.RECORD

    def _cards(self, answer: Answer) -> dict[str, list[str]]:
        shares = recorded_shares(self.edited(HAMI) | {"metadata": {"annotations": answer.record}}, self.asked)
        return {container: sorted(share.card for share in slot) for container, slot in shares.items()}

    def __str__(self) -> str:
        def limits(pod: Json) -> Json:
            return {
                container["name"]: {**container["resources"].get("limits", {}), **_others(container)}
                for container in containers_of(pod)
            }

        lines = [
            f"pod {self.pod['metadata']['name']}: {limits(self.pod)} {self.pod['metadata']['annotations']}"
        ]
        for by, admitted in self.admitted.items():
            lines.append(f"{by} admits: {limits(admitted.pod) if admitted.pod else admitted.why_not}")
            lines.append(f"{by} places: {self.answers[by].record or self.answers[by].why_not}")
        lines.append(f"hami on the same cards: {self.on_same_cards}")
        lines.append(f"node {self.node_name}: {self.node['metadata']['annotations']}")
        lines += [f"beside {pod['metadata']['annotations']}" for pod in self.neighbours]
        return "\n  ".join(lines + [f"quota {self.quota['spec']['hard']}" if self.quota else "no quota"])


def _others(container: Json) -> Json:
    return {key: container[key] for key in ("env", "securityContext") if key in container}


def comparable(record: dict[str, str]) -> dict[str, object]:
    """Without the digits of times, and the order of one container's cards, which mean nothing."""
    result: dict[str, object] = {}
    for key in record.keys() - OF_BINDING:
        text = record[key]
        if key in _TIMES:
            result[key] = re.sub(r"\d", "0", text)
        elif key.endswith(("-allocated", "-to-allocate")):
            result[key] = [sorted(slot.split(":")) for slot in text.split(";")]
        elif text.startswith("[{"):
            unordered = re.sub(r'"deviceIndex":\d+', "", text) if key == MIG_RECORD else text
            result[key] = len(json.loads(text)), sorted(unordered[2:-2].split("},{"))
        else:
            result[key] = text
    return result
