"""The chart's accounts, rights and scheduler config, for programs that run outside its pods."""

import functools
from pathlib import Path

import yaml

from .api import Json, Kind
from .control_plane import ControlPlane
from .helm import BESIDE_HAMI, render
from .waiting import wait_for

NAMESPACE = "kube-system"
SERVER = "cardroom-server"
SCHEDULER = "cardroom-scheduler"


@functools.cache
def _rendered(folder: Path, dra: bool, hard_budgets: bool = False, quotas: str = "None") -> dict[str, Json]:
    config = {"preemption": {"hardBudgets": hard_budgets}, "teams": {"quotas": quotas}}
    return render(folder, BESIDE_HAMI | {"config": config, "dra": {"enabled": dra}}, NAMESPACE)


class Rights:
    """Creates those of a release that sets only `dra.enabled`, in a cluster with HAMi's device config."""

    def __init__(self, cluster: ControlPlane, dra: bool = False) -> None:
        self._cluster, self._dra = cluster, dra
        found = _rendered(cluster.folder, dra)
        for body in found.values():
            if body["kind"] == "ServiceAccount" or body["apiVersion"].startswith("rbac."):
                cluster.api.create(body)
        self._write = found["ClusterRoleBinding/cardroom-write"]
        (text,) = found[f"ConfigMap/{SCHEDULER}"]["data"].values()
        self.scheduler_config: Json = yaml.safe_load(text)
        self.server_token = cluster.service_account_token(SERVER, NAMESPACE)
        self.scheduler_token = cluster.service_account_token(SCHEDULER, NAMESPACE)
        self._wait(SCHEDULER, "list", "persistentvolumes", True)
        self._wait(SERVER, "list", "pods", True)
        self._wait(SERVER, "delete", "pods", True)
        self._wait(SERVER, "get", "configmaps", True, namespace=NAMESPACE, name="hami-scheduler-device")

    def use_hard_budgets(self) -> None:
        """As an upgrade to that value does: the server may evict pods, and no longer delete them."""
        role = _rendered(self._cluster.folder, self._dra, True)["ClusterRole/cardroom-write"]
        self._cluster.api.patch(Kind.of(role), role["metadata"]["name"], {"rules": role["rules"]})
        self._wait(SERVER, "delete", "pods", False)

    def use_teams(self) -> None:
        """As an upgrade to that value does: the server may also watch scheduler-plugins' ElasticQuotas."""
        role = _rendered(self._cluster.folder, self._dra, quotas="ElasticQuota")["ClusterRole/cardroom-read"]
        self._cluster.api.patch(Kind.of(role), role["metadata"]["name"], {"rules": role["rules"]})
        self._wait(SERVER, "watch", "elasticquotas", True, group="scheduling.x-k8s.io")

    def let_read(self, resource: str, allowed: bool) -> None:
        """Takes away or restores the server's right to read a resource of the core group."""
        role = _rendered(self._cluster.folder, self._dra)["ClusterRole/cardroom-read"]
        rules = [
            rule | {"resources": [name for name in rule["resources"] if allowed or name != resource]}
            for rule in role["rules"]
        ]
        self._cluster.api.patch(Kind.of(role), role["metadata"]["name"], {"rules": rules})
        self._wait(SERVER, "list", resource, allowed)

    def revoke_writes(self) -> None:
        self._cluster.api.delete(Kind.of(self._write), self._write["metadata"]["name"])
        self._wait(SERVER, "patch", "pods", False)

    def _wait(self, account: str, verb: str, resource: str, allowed: bool, **target: str) -> None:
        spec = {
            "user": f"system:serviceaccount:{NAMESPACE}:{account}",
            "resourceAttributes": {"verb": verb, "resource": resource, **target},
        }
        api, path = self._cluster.api, "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        wait_for(
            f"the right of {account} to {verb} {resource} to be {allowed}",
            lambda: bool(api.call("POST", path, {"spec": spec})["status"]["allowed"] == allowed),
        )
