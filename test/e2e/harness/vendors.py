"""Builders of nodes and pods for HAMi's dynamic MIG, for its other vendors, and for counted devices.

The names of resources, annotations and Ascend's templates are HAMi's defaults. The cards are invented, but
each model contains its vendor's word, without which HAMi's scheduler does not see a card.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import yaml

from . import objects
from .api import Json
from .objects import HAMI_BIND_PHASE, HAMI_NODE, Strings

MIG_RECORD = "hami.io/vgpu-mig-allocations"
SOFT_SPLIT_POD = {"huawei.com/vnpu-mode": "hami-core"}
SOFT_SPLIT_NODE = {"hami-vnpu-core": "true"}


def compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


@dataclass(frozen=True)
class Profile:
    """A size of MIG instance. It takes `size` memory slices, from one of `starts`."""

    name: str
    mib: int
    cores: int
    size: int
    starts: Sequence[int]

    def registered(self) -> Json:
        return {
            "name": self.name,
            "memoryMB": self.mib,
            "core": self.cores,
            "sliceCount": int(self.name.partition("g")[0]),
            "placements": [{"start": start, "size": self.size} for start in self.starts],
        }


@dataclass(frozen=True)
class Vendor:
    """One kind of card: how pods ask for it, how it is registered and recorded, and what one card has.

    Use `dataclasses.replace` for other names or sizes.
    """

    name: str  # For the ids of tests.
    section: str  # Of HAMi's device config.
    word: str
    model: str
    count: str
    register: str
    record: str  # The x in "hami.io/x-devices-allocated".
    id_filters: tuple[str, str]  # The annotations that allow and that forbid.
    model_filters: tuple[str, ...] = ()
    memory: str = ""
    cores: str = ""
    unit_mib: int = 1  # Of the resource `memory`.
    default_cores: int = 0
    as_json: bool = True  # The form of its registration.
    card_mib: int = 32000
    card_cores: int = 100
    slots: int = 4
    templates: Mapping[str, int] = field(default_factory=dict)  # MiB by name, smallest first.
    profiles: Sequence[Profile] = ()
    pod_annotations: Strings = field(default_factory=dict)
    node_annotations: Strings = field(default_factory=dict)
    settings: Json = field(default_factory=dict)  # Further fields of its entry in the device config.

    def __str__(self) -> str:
        return self.name

    @property
    def allocated(self) -> str:
        return f"hami.io/{self.record}-devices-allocated"

    @property
    def to_allocate(self) -> str:
        return f"hami.io/{self.record}-devices-to-allocate"

    @property
    def is_ascend(self) -> bool:
        return self.section == "vnpus"

    @property
    def chip_list(self) -> str:
        """The annotation that Ascend's plugin reads beside the record."""
        return f"huawei.com/{self.word}"

    @property
    def recorded_word(self) -> str:
        return self.model if self.section == "amd" else self.word

    def card_id(self, node: str, index: int) -> str:
        return objects.card_id(node, index) if self.section == "nvidia" else f"{self.word}-{node}-{index}"

    def card(self, node: str, index: int, **fields: object) -> Json:
        """An entry of a registration, with the field names of the JSON form."""
        card: Json = {
            "id": self.card_id(node, index),
            "index": index,
            "count": self.slots,
            "devmem": self.card_mib,
            "devcore": self.card_cores,
            "type": self.model,
            "numa": 0,
            "mode": "mig" if self.profiles else "hami-core" if self.section == "nvidia" else "",
            "health": True,
            "migProfiles": [profile.registered() for profile in self.profiles],
        }
        if self.word.startswith("Ascend910"):
            card["custominfo"] = {"NetworkID": 0 if self.settings.get("superPod") else index // 4}
        return card | fields

    def add_to(self, node: Json, cards: int | Sequence[Json] = 2) -> Json:
        """Registers cards on a node, which may have those of other vendors, and advertises their slots."""
        if isinstance(cards, int):
            cards = [self.card(node["metadata"]["name"], index) for index in range(cards)]
        if self.as_json:
            text = compact([{key: value for key, value in card.items() if value} for card in cards])
        else:
            columns = "id", "count", "devmem", "devcore", "type", "numa", "health", "index", "mode"
            rows = (card | {"health": compact(card["health"])} for card in cards)
            text = "".join(",".join(str(row[column]) for column in columns) + ":" for row in rows)
        node["metadata"]["annotations"] |= {self.register: text, **self.node_annotations}
        node["status"]["capacity"][self.count] = str(sum(card["count"] for card in cards))
        node["status"]["allocatable"][self.count] = str(sum(c["count"] for c in cards if c["health"]))
        return node

    def node(self, name: str, cards: int | Sequence[Json] = 2, **options: Any) -> Json:
        """`options` are those of `objects.plain_node`."""
        return self.add_to(objects.plain_node(name, **options), cards)

    def container(self, name: str = "main", *, cards: int = 1, mib: int = 0, cores: int = 0) -> Json:
        """`mib` and `cores` are per card. Each is left out if it is 0 or the vendor has no name for it."""
        wanted = {self.count: cards, self.memory: mib // self.unit_mib, self.cores: cores}
        limits = {key: str(value) for key, value in wanted.items() if key and value}
        return {"name": name, "image": "none", "resources": {"limits": limits}}

    def pod(self, name: str, *, cards: int = 1, mib: int = 0, cores: int = 0, **options: Any) -> Json:
        """A pending pod of one container. `options` are those of `objects.pod`."""
        spec = {"containers": [self.container(cards=cards, mib=mib, cores=cores)], **options.pop("spec", {})}
        annotations = {**self.pod_annotations, **options.pop("annotations", {})}
        return objects.pod(name, spec=spec, annotations=annotations, **options)

    def share(self, container: Json) -> tuple[int, int]:
        """The memory and cores that a record shows for each of its cards, at the least."""
        limits = container["resources"]["limits"]
        if not self.memory:
            return 0, 0
        mib = int(limits.get(self.memory, 0)) * self.unit_mib
        cores = int(limits.get(self.cores, self.default_cores))
        if self.profiles:
            return self.profile_for(mib).mib, self.profile_for(mib).cores
        if mib and self.templates and not self.pod_annotations:
            mib = next((size for size in self.templates.values() if size >= mib), self.card_mib)
        if self.section == "amd":
            cores = max(self.card_cores * cores // 100, 1)
        return mib or self.card_mib, cores

    def profile_for(self, mib: int) -> Profile:
        return next(profile for profile in self.profiles if profile.mib >= mib)

    def record_of(self, pod: Json, node: str, cards: Sequence[int] = (0,), start: int = 0) -> dict[str, str]:
        """The lasting annotations that give these cards to a pod's only container.

        On MIG cards it has the smallest instance that is large enough, from the slice `start`.
        """
        (only,) = pod["spec"]["containers"]
        (mib, cores), ids = self.share(only), [self.card_id(node, index) for index in cards]
        devices = "".join(f"{card},{self.recorded_word},{mib},{cores}:" for card in ids) + ";"
        notes: dict[str, str] = {HAMI_NODE: node, self.allocated: devices}
        if self.profiles:
            profile = self.profile_for(mib)
            instance: Json = {"profile": profile.name, "placement": {"start": start, "size": profile.size}}
            notes[MIG_RECORD] = compact(
                [{"containerIndex": 0, "deviceIndex": i, "gpuUUID": c, **instance} for i, c in enumerate(ids)]
            )
        if self.is_ascend:
            fitting = (name for name, size in self.templates.items() if size >= mib)
            template = "" if self.pod_annotations else next(fitting, "")
            chip: Json = {"temp": template, "memory": mib, "core": cores}
            given = {key: value for key, value in chip.items() if value}
            notes[self.chip_list] = compact([{"UUID": card, **given} for card in ids])
        return notes

    def running(
        self, pod: Json, node: str, cards: Sequence[int] = (0,), *, start: int = 0, age_seconds: float = 0
    ) -> Json:
        """Makes a pod of one container one that already runs with `record_of` these cards."""
        done = {self.to_allocate: ";;", HAMI_BIND_PHASE: "success"}
        pod["metadata"]["annotations"] |= self.record_of(pod, node, cards, start) | done
        pod["metadata"]["labels"][HAMI_NODE] = node
        return objects.running(pod, node, age_seconds=age_seconds)


def ascend(word: str, card_mib: int, templates: Mapping[str, int], **settings: object) -> Vendor:
    """Split by templates. See `soft_split`."""
    return Vendor(
        name=word.lower(),
        section="vnpus",
        word=word,
        model=word,
        count=f"huawei.com/{word}",
        memory=f"huawei.com/{word}-memory",
        cores=f"huawei.com/{word}-core",
        register=f"hami.io/node-register-{word}",
        record=word,
        id_filters=(f"hami.io/use-{word}-uuid", f"hami.io/no-use-{word}-uuid"),
        card_mib=card_mib,
        card_cores=20,
        slots=card_mib // min(templates.values()),
        templates=templates,
        settings=settings,
    )


def soft_split(chip: Vendor) -> Vendor:
    notes: Json = {"pod_annotations": SOFT_SPLIT_POD, "node_annotations": SOFT_SPLIT_NODE}
    return replace(chip, name=f"{chip.name}-soft", card_cores=100, **notes)


def iluvatar(word: str) -> Vendor:
    return Vendor(
        name="iluvatar",
        section="iluvatars",
        word=word,
        model=f"Iluvatar {word}",
        count=f"iluvatar.ai/{word}-vgpu",
        memory=f"iluvatar.ai/{word}.vMem",
        cores=f"iluvatar.ai/{word}.vCore",
        unit_mib=256,
        register=f"hami.io/node-{word}-register",
        as_json=False,
        record=word,
        id_filters=(f"hami.io/use-{word}-uuid", f"hami.io/no-use-{word}-uuid"),
        card_mib=32768,
    )


NVIDIA = Vendor(
    name="nvidia",
    section="nvidia",
    word="NVIDIA",
    model="NVIDIA L40S",
    count=objects.GPU,
    memory=objects.GPU_MEMORY,
    cores=objects.GPU_CORES,
    register=objects.HAMI_REGISTER,
    record="vgpu",
    id_filters=("nvidia.com/use-gpuuuid", "nvidia.com/nouse-gpuuuid"),
    model_filters=("nvidia.com/use-gputype", "nvidia.com/nouse-gputype"),
    card_mib=16000,
    slots=10,
    settings={"resourceMemoryPercentageName": objects.GPU_MEMORY_PERCENTAGE, "defaultGPUNum": 1},
)
# As on a real card, the largest instance has less memory than the card, and the cores are rounded up.
MIG = replace(
    NVIDIA,
    name="mig",
    model="NVIDIA A100-SXM4-80GB",
    card_mib=81000,
    slots=7,
    profiles=(
        Profile("1g.10gb", 10000, 15, 1, range(7)),
        Profile("2g.20gb", 20000, 29, 2, (0, 2, 4)),
        Profile("3g.40gb", 40000, 43, 4, (0, 4)),
        Profile("7g.80gb", 80000, 100, 8, (0,)),
    ),
)
ASCEND = ascend("Ascend910B3", 65536, {"vir05_1c_16g": 16384, "vir10_3c_32g": 32768})
ASCEND_SOFT = soft_split(ASCEND)
ASCEND_310P = ascend(
    "Ascend310P", 21527, {"vir01": 3072, "vir02": 6144, "vir04": 12288}, memoryCapacity=24576
)
ASCEND_910C = ascend("Ascend910C", 65536, ASCEND.templates, superPod=True)
HYGON = Vendor(
    name="hygon",
    section="hygon",
    word="DCU",
    model="DCU-Q7",
    count="hygon.com/dcunum",
    memory="hygon.com/dcumem",
    cores="hygon.com/dcucores",
    default_cores=100,
    register="hami.io/node-dcu-register",
    as_json=False,
    record="dcu",
    id_filters=("hygon.com/use-gpuuuid", "hygon.com/nouse-gpuuuid"),
    model_filters=("hygon.com/use-dcutype", "hygon.com/nouse-dcutype"),
)
ILUVATAR = iluvatar("MR-V100")
AMD = Vendor(
    name="amd",
    section="amd",
    word="AMD",
    model="AMD Instinct Q9",
    count="amd.com/gpu",
    memory="amd.com/gpumem",
    cores="amd.com/gpucores",
    default_cores=100,
    register="hami.io/node-amd-register",
    record="amd",
    id_filters=("amd.com/use-gpu-uuid", "amd.com/nouse-gpu-uuid"),
    model_filters=("amd.com/use-gputype", "amd.com/nouse-gputype"),
    card_cores=208,
)
BIREN = Vendor(
    name="biren",
    section="biren",
    word="Biren",
    model="Biren Q1",
    count="birentech.com/gpu",
    register="hami.io/node-biren-register",
    record="Biren",
    id_filters=("birentech.com/use-gpuuuid", "birentech.com/nouse-gpuuuid"),
    card_mib=0,
    card_cores=0,
    slots=1,
)
VASTAI = replace(
    BIREN,
    name="vastai",
    section="vastai",
    word="Vastai",
    model="Vastai",
    count="vastaitech.com/va",
    register="hami.io/node-va-register",
    record="Vastai",
    id_filters=("vastaitech.com/use-gpuuuid", "vastaitech.com/nouse-gpuuuid"),
)
# Each kind of card that Cardroom serves beside NVIDIA's shared ones.
VENDORS = (MIG, ASCEND, ASCEND_SOFT, ASCEND_310P, ASCEND_910C, HYGON, ILUVATAR, AMD, BIREN, VASTAI)

# Resources of plain device plugins, which are only counted.
COUNTED = ("nvidia.com/mig-1g.10gb", "metax-tech.com/gpu", "enflame.com/gcu", AMD.count)


def counted_node(name: str, resource: str, count: int, **options: Any) -> Json:
    node = objects.plain_node(name, **options)
    for amounts in ("capacity", "allocatable"):
        node["status"][amounts][resource] = str(count)
    return node


def counted_pod(name: str, resource: str, count: int = 1, **options: Any) -> Json:
    pod = objects.pod(name, **options)
    pod["spec"]["containers"][0]["resources"]["limits"][resource] = str(count)
    return pod


def quota(limits: Mapping[str, int], namespace: str = "default") -> Json:
    """`limits` are by the name of the resource."""
    return {
        "apiVersion": "v1",
        "kind": "ResourceQuota",
        "metadata": {"name": "cards", "namespace": namespace},
        "spec": {"hard": {f"limits.{resource}": str(limit) for resource, limit in limits.items()}},
    }


def device_config(vendors: Sequence[Vendor] = VENDORS) -> Json:
    """HAMi's device config for these vendors, and for NVIDIA's cards."""
    config: Json = {"iluvatars": [], "vnpus": {"configs": []}}
    for vendor in {vendor.word: vendor for vendor in (NVIDIA, *vendors)}.values():
        names = {
            "resourceName" if vendor.is_ascend else "resourceCountName": vendor.count,
            "resourceMemoryName": vendor.memory,
            "resourceCoreName": vendor.cores,
        }
        entry: Json = {key: name for key, name in names.items() if name}
        chip = {"chipName": vendor.word, "commonWord": vendor.word}
        if vendor.is_ascend:
            templates = [{"name": name, "memory": mib} for name, mib in vendor.templates.items()]
            sizes = {"memoryAllocatable": vendor.card_mib, "memoryCapacity": vendor.card_mib}
            config["vnpus"]["configs"].append(
                chip | entry | sizes | {"templates": templates} | vendor.settings
            )
        elif vendor.section == "iluvatars":
            config["iluvatars"].append(chip | entry)
        else:
            config[vendor.section] = entry | vendor.settings
    return config


def device_config_map(config: Json) -> Json:
    """Where HAMi's chart keeps the device config."""
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "hami-scheduler-device", "namespace": "kube-system"},
        "data": {"device-config.yaml": yaml.safe_dump(config)},
    }
