"""The storage of a cluster of `random_rules`, in the state in which its controllers would leave it."""

import itertools
from collections.abc import Sequence

from . import objects
from .api import Json
from .random_rules_dice import BETA_REGION, BETA_ZONE, HOST, NODE_LABELS, REGION, REGIONS, ZONE, ZONES, Dice

_STORAGE = "storage.k8s.io/v1"
_DRIVERS = ("disk.example.com", "file.example.com")
_NO_PROVISIONER = "kubernetes.io/no-provisioner"
_ONCE, _MANY, _ONE_POD = "ReadWriteOnce", "ReadWriteMany", "ReadWriteOncePod"


def _object(version: str, kind: str, name: str, **fields: object) -> Json:
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name, "annotations": {}}, **fields}


class Storage:
    """Gives pods volumes. `objects` are to be created after the pods, which own some of them."""

    def __init__(self, dice: Dice, nodes: Sequence[str]) -> None:
        self._dice = dice
        self._nodes = nodes
        self._numbers = itertools.count()
        self._in_use: list[Json] = []  # The claims of running pods, but for ephemeral ones.
        self._idle: list[Json] = []  # Volumes that are attached, with no pod or claim.
        self.objects: list[Json] = []
        self._add_classes()
        for node in nodes:
            self._add_limits(node)
        # kube-scheduler takes the smallest volume that serves, and any among equals, so sizes differ.
        for size in dice.sample(range(1, 40), 2 * len(nodes)):
            self._add_free_volume(size)

    def add_to_running(self, pod: Json) -> None:
        dice = self._dice
        for _ in range(dice.choice((1, 1, 2))):
            if dice.chance(0.15) and self._share(pod, _ONCE):
                continue
            if dice.chance(0.05):
                self._mount(pod, "absent")
                continue
            ephemeral = dice.chance(0.15)
            claim = self._claim(pod, "anywhere", _ONE_POD if dice.chance(0.25) else _ONCE, ephemeral)
            if dice.chance(0.9):
                volume = self._bind(claim, self._volume("anywhere"))
                if dice.chance(0.5):
                    self._attach(volume, pod["spec"]["nodeName"])
            if not ephemeral:
                self._in_use.append(claim)

    def add_to_pending(self, pod: Json, traits: set[str]) -> None:
        """Each recipe adds a volume and returns its trait."""
        recipes = {
            self._with_node_affinity: 3,
            self._with_zone_labels: 6,
            self._unusable: 5,
            self._provisioned: 3,
            self._static: 5,
            self._selected: 3,
            self._shared: 2,
            self._exclusive: 2,
            self._attached: 1,
        }
        for recipe in self._dice.choices(
            list(recipes), list(recipes.values()), k=self._dice.choice((1, 1, 2))
        ):
            traits.add(recipe(pod))
        if any("ephemeral" in volume for volume in pod["spec"]["volumes"]):
            traits.add("ephemeral volume")

    def _with_node_affinity(self, pod: Json) -> str:
        volume = self._bind(self._any_claim(pod, "anywhere"), self._volume("anywhere"))
        volume["spec"]["nodeAffinity"] = {"required": self._dice.node_terms(self._nodes)}
        return "volume with node affinity"

    def _with_zone_labels(self, pod: Json) -> str:
        dice = self._dice
        volume = self._bind(self._any_claim(pod, "anywhere"), self._volume("anywhere"))
        values = {ZONE: ZONES, BETA_ZONE: ZONES, REGION: REGIONS, BETA_REGION: REGIONS}
        keys = dice.sample(list(values), dice.choice((1, 1, 1, 2)))
        labels = volume["metadata"]["labels"] = {key: "__".join(dice.some(values[key])) for key in keys}
        if any("__" in value for value in labels.values()):
            return "volume in several zones"
        return "volume with a beta label" if {BETA_ZONE, BETA_REGION} & set(keys) else "volume in a zone"

    def _unusable(self, pod: Json) -> str:
        flaws = (
            "missing",
            "unbound",
            "being deleted",
            "lost",
            "half bound",
            "without its volume",
            "not its own",
        )
        flaw = self._dice.choice(flaws)
        if flaw == "unbound":
            self._any_claim(pod, self._dice.choice(("immediate", "immediate", "absent", "")))
            return "claim unbound"
        claim = self._claim(pod, "anywhere", ephemeral=flaw == "not its own" or self._dice.chance(0.25))
        volume = self._bind(claim, self._volume("anywhere"))
        match flaw:
            case "missing":
                self.objects.remove(claim)
            case "being deleted":
                claim["metadata"]["deletionTimestamp"] = objects.timestamp()
            case "lost":
                claim["status"] = {"phase": "Lost"}
            case "half bound":
                claim["metadata"]["annotations"].clear()
                del claim["status"]
            case "without its volume":
                self.objects.remove(volume)
            case "not its own":
                claim["metadata"]["ownerReferences"][0]["uid"] = "an-earlier-pod"
        return f"claim {flaw}"

    def _provisioned(self, pod: Json) -> str:
        self._any_claim(pod, self._dice.choice(("zonal-0", "zonal-1")))
        return "allowedTopologies"

    def _static(self, pod: Json) -> str:
        """Two claims of one pod compete for a node's volumes."""
        dice = self._dice
        storage_class = dice.choice(("local", "local", "local", "mixed"))
        count = dice.choice((1, 1, 2))
        for _ in range(count):
            claim = self._any_claim(pod, storage_class)
            claim["spec"]["resources"]["requests"]["storage"] = f"{dice.randint(1, 25)}Gi"
            self._vary(claim["spec"], 0.06)
            if dice.chance(0.3):
                claim["spec"]["selector"] = {"matchLabels": {"speed": "fast"}}
            if dice.chance(0.2):
                self._add_free_volume(dice.randint(10, 40), storage_class)["spec"]["claimRef"] = _reference(
                    claim
                )
        return "static volume" if count == 1 else "several static volumes"

    def _selected(self, pod: Json) -> str:
        claim = self._any_claim(pod, self._dice.choice(("anywhere", "anywhere", "zonal-0", "mixed", "local")))
        node = self._dice.choice([*self._nodes, "absent"])
        claim["metadata"]["annotations"]["volume.kubernetes.io/selected-node"] = node
        return "selected node"

    def _shared(self, pod: Json) -> str:
        return "shared volume" if self._share(pod, _ONCE) else self._attached(pod)

    def _exclusive(self, pod: Json) -> str:
        if self._dice.chance(0.6) and self._share(pod, _ONE_POD):
            return "ReadWriteOncePod in use"
        self._bind(self._claim(pod, "anywhere", _ONE_POD), self._volume("anywhere"))
        return "ReadWriteOncePod"

    def _attached(self, pod: Json) -> str:
        """Its volume is still attached to some node, as after its last pod has gone."""
        volume = self._bind(self._any_claim(pod, "anywhere"), self._volume("anywhere"))
        if self._idle:
            volume["spec"]["csi"] = self._dice.choice(self._idle)["spec"]["csi"]
        return "volume attached already"

    def _share(self, pod: Json, mode: str) -> bool:
        claims = [
            claim["metadata"]["name"]
            for claim in self._in_use
            if claim["metadata"]["namespace"] == pod["metadata"]["namespace"]
            and claim["spec"]["accessModes"] == [mode]
        ]
        if claims:
            self._mount(pod, self._dice.choice(claims))
        return bool(claims)

    def _add(self, body: Json) -> Json:
        self.objects.append(body)
        return body

    def _name(self, prefix: str) -> str:
        return f"{prefix}-{next(self._numbers)}"

    def _add_classes(self) -> None:
        dice = self._dice

        def add(name: str, provisioner: str, mode: str = "WaitForFirstConsumer", terms: int = 0) -> None:
            fields = {"provisioner": provisioner, "volumeBindingMode": mode}
            topologies = [{"matchLabelExpressions": self._topology()} for _ in range(terms)]
            distinct = list({str(term): term for term in topologies}.values())
            self._add(_object(_STORAGE, "StorageClass", name, **fields, allowedTopologies=distinct))

        add("immediate", _DRIVERS[0], "Immediate")
        add("anywhere", _DRIVERS[0])
        add("local", _NO_PROVISIONER)
        for name in ("zonal-0", "zonal-1", "mixed"):
            add(name, dice.choice(_DRIVERS), terms=dice.choice((1, 1, 2)))
        self._add(_object(_STORAGE, "CSIDriver", _DRIVERS[0], spec={}))

    def _topology(self) -> list[Json]:
        keys = sorted(self._dice.sample(list(NODE_LABELS), self._dice.choice((1, 1, 2))))
        return [{"key": key, "values": sorted(self._dice.some(NODE_LABELS[key]))} for key in keys]

    def _add_limits(self, node: str) -> None:
        dice = self._dice
        drivers: list[Json] = [{"name": name, "nodeID": node} for name in _DRIVERS if dice.chance(0.9)]
        for driver in drivers:
            if dice.chance(0.8):
                driver["allocatable"] = {"count": dice.choice((0, 1, 2, 2, 3, 3, 4, 5, 6))}
        if dice.chance(0.9):
            self._add(_object(_STORAGE, "CSINode", node, spec={"drivers": drivers}))
        for _ in range(dice.choice((0, 0, 1, 2))):
            volume = self._volume("immediate")
            self._attach(volume, node)
            if dice.chance(0.1):
                self.objects.remove(volume)
            else:
                self._idle.append(volume)

    def _attach(self, volume: Json, node: str) -> None:
        source = {"persistentVolumeName": volume["metadata"]["name"]}
        spec = {"attacher": volume["spec"]["csi"]["driver"], "nodeName": node, "source": source}
        self._add(_object(_STORAGE, "VolumeAttachment", self._name("attachment"), spec=spec))

    def _volume(self, storage_class: str, size: int = 1) -> Json:
        name = self._name("volume")
        spec = {
            "storageClassName": storage_class,
            "capacity": {"storage": f"{size}Gi"},
            "accessModes": [_ONCE],
            "csi": {"driver": _DRIVERS[self._dice.chance(0.25)], "volumeHandle": name},
        }
        return self._add(_object("v1", "PersistentVolume", name, spec=spec))

    def _add_free_volume(self, size: int, storage_class: str = "") -> Json:
        dice = self._dice
        volume = self._volume(storage_class or dice.choice(("local", "local", "local", "mixed")), size)
        spec = volume["spec"]
        host = {"key": HOST, "operator": "In", "values": dice.some(self._nodes)}
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [{"matchExpressions": [host]}]}}
        self._vary(spec, 0.1)
        # Only a CSI volume may have an attributes class.
        if "volumeAttributesClassName" not in spec and dice.chance(0.85):
            del spec["csi"]
            spec["local"] = {"path": "/mnt/disk"}
        volume["metadata"]["labels"] = {"speed": dice.choice(("fast", "slow"))}
        volume["status"] = {"phase": "Released" if dice.chance(0.08) else "Available"}
        if dice.chance(0.08):
            spec["claimRef"] = {"namespace": "default", "name": "another"}
        if dice.chance(0.05):
            volume["metadata"]["deletionTimestamp"] = objects.timestamp()
        return volume

    def _vary(self, spec: Json, chance: float) -> None:
        """What a claim and a volume must agree on."""
        if self._dice.chance(chance):
            spec["volumeMode"] = "Block"
        if self._dice.chance(2 * chance):
            spec["accessModes"] = self._dice.choice(([_MANY], [_ONCE, _MANY]))
        if self._dice.chance(chance):
            spec["volumeAttributesClassName"] = "gold"

    def _mount(self, pod: Json, claim: str) -> None:
        volume = {"name": self._name("mount"), "persistentVolumeClaim": {"claimName": claim}}
        pod["spec"].setdefault("volumes", []).append(volume)

    def _any_claim(self, pod: Json, storage_class: str) -> Json:
        return self._claim(pod, storage_class, ephemeral=self._dice.chance(0.2))

    def _claim(self, pod: Json, storage_class: str, mode: str = _ONCE, ephemeral: bool = False) -> Json:
        """An unbound claim that the pod uses."""
        name = self._name("claim")
        spec = {
            "storageClassName": storage_class,
            "accessModes": [mode],
            "resources": {"requests": {"storage": "1Gi"}},
        }
        claim = _object("v1", "PersistentVolumeClaim", name, spec=spec)
        claim["metadata"]["namespace"] = pod["metadata"]["namespace"]
        if ephemeral:
            template = {"volumeClaimTemplate": {"spec": {**spec}}}
            pod["spec"].setdefault("volumes", []).append({"name": name, "ephemeral": template})
            owner = {"apiVersion": "v1", "kind": "Pod", "name": pod["metadata"]["name"], "controller": True}
            claim["metadata"] |= {"name": f"{owner['name']}-{name}", "ownerReferences": [owner]}
        else:
            self._mount(pod, name)
        return self._add(claim)

    def _bind(self, claim: Json, volume: Json) -> Json:
        claim["spec"]["volumeName"] = volume["metadata"]["name"]
        claim["metadata"]["annotations"]["pv.kubernetes.io/bind-completed"] = "yes"
        volume["spec"] |= {"claimRef": _reference(claim), "accessModes": claim["spec"]["accessModes"]}
        claim["status"], volume["status"] = {"phase": "Bound"}, {"phase": "Bound"}
        return volume


def _reference(claim: Json) -> Json:
    return {"namespace": claim["metadata"]["namespace"], "name": claim["metadata"]["name"]}
