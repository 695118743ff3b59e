"""ElasticQuotas of both kinds, and pods of the teams that they make."""

from collections.abc import Mapping, Sequence

from . import koordinator, objects
from .api import Json, Kind
from .dialects import CARD_MIB, KOORDINATOR

ON = {"teams": {"quotas": "ElasticQuota"}}
QUOTAS = Kind("scheduling.x-k8s.io/v1alpha1", "elasticquotas")
KOORDINATOR_QUOTAS = Kind("scheduling.sigs.k8s.io/v1alpha1", "elasticquotas")
RUNTIME = "quota.scheduling.koordinator.sh/runtime"
PRIORITY = 50

# A number stands for so many of nvidia.com/gpu.
Amounts = int | Mapping[str, str]


def definition() -> Json:
    """A CRD of our own for scheduler-plugins' kind."""
    return objects.custom_resource_definition("scheduling.x-k8s.io", "ElasticQuota", "v1alpha1")


def _quota(kind: Kind, name: str, namespace: str, least: Amounts, most: Amounts) -> Json:
    def listed(amounts: Amounts) -> Json:
        return {objects.GPU: str(amounts)} if isinstance(amounts, int) else {**amounts}

    return {
        "apiVersion": kind.api_version,
        "kind": "ElasticQuota",
        "metadata": {"name": name, "namespace": namespace, "labels": {}},
        "spec": {"min": listed(least), "max": listed(most)},
    }


def quota(team: str, least: Amounts, most: Amounts) -> Json:
    """scheduler-plugins', for the namespace `team`."""
    return _quota(QUOTAS, team, team, least, most)


def capacity_quota(team: str, least: int, most: int) -> Json:
    """For CapacityScheduling, which allows none of a resource that no `min` lists."""

    def amounts(cards: int) -> dict[str, str]:
        return {objects.GPU: str(cards), objects.GPU_MEMORY: str(CARD_MIB * cards), "cpu": "32"}

    return quota(team, amounts(least), amounts(most))


def koordinator_quota(team: str, least: Amounts, most: Amounts, parent: str = "", leaf: bool = True) -> Json:
    body = _quota(KOORDINATOR_QUOTAS, team, "default", least, most)
    body["metadata"]["labels"] = {
        "quota.scheduling.koordinator.sh/parent": parent or "koordinator-root-quota",
        "quota.scheduling.koordinator.sh/is-parent": str(not leaf).lower(),
    }
    return body


def percent_quota(team: str, least: int, most: int, parent: str = "", leaf: bool = True) -> Json:
    """Koordinator's, for pods that ask in percent. The numbers are cards."""
    limits = ({koordinator.PERCENT: str(100 * cards)} for cards in (least, most))
    return koordinator_quota(team, next(limits), next(limits), parent, leaf)


def in_koordinator_quota(team: str, pod: Json) -> Json:
    pod["metadata"]["labels"][koordinator.QUOTA] = team
    return pod


def claimant(team: str, name: str, *, mib: int = CARD_MIB, cpu: str = "", priority: int = PRIORITY) -> Json:
    """A pending pod in the namespace `team`."""
    return objects.pod(name, mib=mib, cpu=cpu, priority=priority, namespace=team)


def holder(
    team: str,
    name: str,
    card: int,
    hours: float,
    *,
    node: str = "n1",
    mib: int = CARD_MIB,
    cpu: str = "",
    priority: int = PRIORITY,
) -> Json:
    """One that has run for so many hours on a card of a HAMi node."""
    body = claimant(team, name, mib=mib, cpu=cpu, priority=priority)
    return objects.running(body, node, [card], age_seconds=3600 * hours)


def holders(team: str, hours: Sequence[float], first_card: int = 0, cpu: str = "") -> list[Json]:
    """One on each card from the first, named after the team and the card, as "vision0"."""
    return [holder(team, f"{team}{card}", card, age, cpu=cpu) for card, age in enumerate(hours, first_card)]


def koordinator_claimant(team: str, name: str, priority: int = PRIORITY) -> Json:
    """A pending pod of koord-scheduler that wants one card, as `dialects` makes pods."""
    pod = koordinator.asking(name, {koordinator.PERCENT: "100"})
    pod["spec"] |= {"priority": priority, "schedulerName": "koord-scheduler"}
    return in_koordinator_quota(team, pod)


def koordinator_holders(team: str, hours: Sequence[float], first_card: int = 0) -> list[Json]:
    """As `holders`, on a node of Koordinator."""
    pods = []
    for card, age in enumerate(hours, first_card):
        pods.append(
            objects.running(koordinator_claimant(team, f"{team}{card}"), "n1", age_seconds=3600 * age)
        )
        KOORDINATOR.record(pods[-1], "n1", card, CARD_MIB)
    return pods
