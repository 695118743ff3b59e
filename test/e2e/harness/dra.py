"""Builders of objects for Dynamic Resource Allocation. They return plain dicts, free to be changed.

The shared control plane has every DRA feature gate on and serves DeviceTaintRules, and `cluster` is wiped of
all these kinds. `ControlPlane(folder, dra_gates=False)` is one with Kubernetes' defaults. The fixture
`dra_live` is a `dra_live.DraLive`, which runs the resourceclaim controller and either scheduler.

    given = [
        *dra.classes(),
        objects.plain_node("n1"),
        dra.gpu_slice("n1", 1),
        *dra.resident("low", 10, "n1", dra.request(), [dra.result("n1", "gpu-0")]),
    ]
    urgent = [dra.template("one", dra.request()), dra.pod("p", templates=["one"], priority=100)]

    dra_live.start(*given)  # Or `dra_live.start_stock(*given)`, for kube-scheduler alone.
    dra_live.add(*urgent)
    assert dra_live.devices_of("p") == ["n1/gpu-0"]
    dra_live.check(evicted=["low"])

The same objects make a snapshot for `programs.plan`. No controller makes claims from templates there, so
use `dra.claiming("p", dra.request(), priority=100)`, which is a pod and its own claim.
"""

import uuid
from collections.abc import Mapping, Sequence

from . import objects
from .api import Json, Kind
from .objects import Strings

VERSION = "resource.k8s.io/v1"
SLICES = Kind(VERSION, "resourceslices", namespaced=False)
CLASSES = Kind(VERSION, "deviceclasses", namespaced=False)
CLAIMS = Kind(VERSION, "resourceclaims")
TEMPLATES = Kind(VERSION, "resourceclaimtemplates")
TAINT_RULES = Kind("resource.k8s.io/v1alpha3", "devicetaintrules", namespaced=False)

FINALIZER = "resource.kubernetes.io/delete-protection"
PCIE_ROOT = "resource.kubernetes.io/pcieRoot"
ADMIN_NAMESPACE = "dra-admin"

# Each is the name of a driver and of its class, but for MIG, which is a class of NVIDIA's driver.
NVIDIA = "gpu.nvidia.com"
MIG = "mig.nvidia.com"
HAMI = "hami-core-gpu.project-hami.io"
NIC = "dra.net"
CHANNEL = "compute-domain.nvidia.com"

# Of an A100 with 40 GB: each profile's id, MiB, multiprocessors, memory slices, and where those may start.
MIG_PROFILES = {
    "1g.5gb": (19, 4864, 14, 1, range(7)),
    "2g.10gb": (14, 9856, 28, 2, range(0, 6, 2)),
    "3g.20gb": (9, 19968, 42, 4, range(0, 8, 4)),
    "7g.40gb": (0, 40192, 98, 8, range(1)),
}


def device(name: str, attributes: Mapping[str, object] = {}, capacity: Strings = {}) -> Json:
    """An attribute is a string, an int, a bool, or a dict such as {"version": "8.0.0"}."""
    field = {str: "string", int: "int", bool: "bool"}
    typed = {key: v if isinstance(v, dict) else {field[type(v)]: v} for key, v in attributes.items()}
    return {"name": name, "attributes": typed, "capacity": _values(capacity)}


def resource_slice(node: str, driver: str, devices: Sequence[Json], part: int = 0, parts: int = 1) -> Json:
    """One of the `parts` slices of the pool that is named after the node."""
    pool = {"name": node, "generation": 1, "resourceSliceCount": parts}
    return {
        "apiVersion": VERSION,
        "kind": "ResourceSlice",
        "metadata": {"name": f"{node}-{driver}-{part}"},
        "spec": {"driver": driver, "nodeName": node, "pool": pool, "devices": list(devices)},
    }


def gpu(node: str, index: int, memory: str = "80Gi", root: int = 0) -> Json:
    attributes = {
        "type": "gpu",
        "uuid": objects.card_id(node, index),
        "productName": f"NVIDIA A100-SXM4-{memory.removesuffix('Gi')}GB",
        "cudaComputeCapability": {"version": "8.0.0"},
        PCIE_ROOT: f"pci0000:{root:02}",
    }
    return device(f"gpu-{index}", attributes, {"memory": memory})


def gpu_slice(node: str, cards: int = 2, memory: str = "80Gi") -> Json:
    """Whole cards `gpu-<i>` of NVIDIA's driver, each on the PCIe root of its index."""
    return resource_slice(node, NVIDIA, [gpu(node, index, memory, index) for index in range(cards)])


def shared_gpu(node: str, index: int, memory: str = "24Gi") -> Json:
    attributes = {"type": "hami-gpu", "uuid": objects.card_id(node, index), "productName": "NVIDIA A10"}
    body = device(f"hami-gpu-{index}", attributes, {"cores": "100", "memory": memory})
    for name, least, step in (("cores", "0", "1"), ("memory", "1Mi", "1Mi")):
        most = body["capacity"][name]["value"]
        policy = {"default": most, "validRange": {"min": least, "max": most, "step": step}}
        body["capacity"][name]["requestPolicy"] = policy
    return body | {"allowMultipleAllocations": True}


def shared_slice(node: str, cards: int = 1, memory: str = "24Gi") -> Json:
    """Shareable cards `hami-gpu-<i>` of HAMi's driver. A capacity that is not asked for is taken whole."""
    return resource_slice(node, HAMI, [shared_gpu(node, index, memory) for index in range(cards)])


def mig_name(profile: str, start: int, card: int = 0) -> str:
    return f"gpu-{card}-mig-{profile.replace('.', '')}-{MIG_PROFILES[profile][0]}-{start}"


def mig_slices(node: str, cards: int = 1) -> list[Json]:
    """NVIDIA's DynamicMIG: for each card a slice with the whole `gpu-<i>` and every `mig_name` over it."""
    return [_mig_slice(node, card, cards) for card in range(cards)]


def nic_slice(node: str, roots: Sequence[int] = (0,)) -> Json:
    """`nic-<i>` on each of these PCIe roots."""
    nics = [device(f"nic-{index}", {PCIE_ROOT: f"pci0000:{root:02}"}) for index, root in enumerate(roots)]
    return resource_slice(node, NIC, nics)


def channel_slice(node: str) -> Json:
    """The one `channel-0` of a ComputeDomain."""
    return resource_slice(node, CHANNEL, [device("channel-0", {"type": "channel", "id": 0})])


def taint_rule(node: str, driver: str, name: str, taint: Json) -> Json:
    """For one device."""
    return {
        "apiVersion": TAINT_RULES.api_version,
        "kind": "DeviceTaintRule",
        "metadata": {"name": f"{node}-{name}"},
        "spec": {"deviceSelector": {"driver": driver, "pool": node, "device": name}, "taint": taint},
    }


def device_class(name: str, *selectors: str, extended: str = "") -> Json:
    spec: Json = {"selectors": _selectors(selectors)}
    if extended:
        spec["extendedResourceName"] = extended
    return {"apiVersion": VERSION, "kind": "DeviceClass", "metadata": {"name": name}, "spec": spec}


def classes(extended: str = "") -> list[Json]:
    """The five of this module. `extended` is the resource name that means NVIDIA's whole cards."""

    def of_type(driver: str, name: str) -> str:
        return f"device.driver == '{driver}' && device.attributes['{driver}'].type == '{name}'"

    return [
        device_class(NVIDIA, of_type(NVIDIA, "gpu"), extended=extended),
        device_class(MIG, of_type(NVIDIA, "mig")),
        device_class(HAMI, of_type(HAMI, "hami-gpu")),
        device_class(NIC, f"device.driver == '{NIC}'"),
        device_class(CHANNEL, of_type(CHANNEL, "channel")),
    ]


def request(
    of_class: str = NVIDIA,
    count: int | None = 1,
    *,
    name: str = "gpu",
    where: Sequence[str] = (),
    capacity: Strings = {},
    **fields: object,
) -> Json:
    """A count of None means all. `where` has CEL selectors, and `fields` is such as adminAccess=True."""
    mode: Json = (
        {"allocationMode": "All"} if count is None else {"allocationMode": "ExactCount", "count": count}
    )
    exactly: Json = {"deviceClassName": of_class, **mode, **fields}
    if where:
        exactly["selectors"] = _selectors(where)
    if capacity:
        exactly["capacity"] = {"requests": {**capacity}}
    return {"name": name, "exactly": exactly}


def share_request(memory: str, cores: int = 10, count: int = 1, name: str = "gpu") -> Json:
    return request(HAMI, count, name=name, capacity={"memory": memory, "cores": str(cores)})


def mig_request(profile: str, count: int = 1, name: str = "gpu") -> Json:
    return request(MIG, count, name=name, where=[f"device.attributes['{NVIDIA}'].profile == '{profile}'"])


def first_available(*alternatives: Json, name: str = "gpu") -> Json:
    """Of requests with distinct names."""
    return {"name": name, "firstAvailable": [{"name": a["name"], **a["exactly"]} for a in alternatives]}


def claim(name: str, *requests: Json, constraints: Sequence[Json] = (), namespace: str = "default") -> Json:
    """A constraint is such as {"matchAttribute": PCIE_ROOT}."""
    devices = {"requests": list(requests), **({"constraints": list(constraints)} if constraints else {})}
    return {
        "apiVersion": VERSION,
        "kind": "ResourceClaim",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"devices": devices},
    }


def template(
    name: str, *requests: Json, constraints: Sequence[Json] = (), namespace: str = "default"
) -> Json:
    body = claim(name, *requests, constraints=constraints, namespace=namespace)
    return body | {"kind": "ResourceClaimTemplate", "spec": {"spec": body["spec"]}}


def with_claims(body: Json, claims: Sequence[str] = (), templates: Sequence[str] = ()) -> Json:
    """Gives them to the pod's first container. In the pod, each is known by its object's name."""
    entries = [{"name": name, "resourceClaimName": name} for name in claims]
    entries += [{"name": name, "resourceClaimTemplateName": name} for name in templates]
    body["spec"].setdefault("resourceClaims", []).extend(entries)
    uses = body["spec"]["containers"][0]["resources"].setdefault("claims", [])
    uses.extend({"name": entry["name"]} for entry in entries)
    return body


def pod(
    name: str,
    claims: Sequence[str] = (),
    *,
    templates: Sequence[str] = (),
    priority: int = 0,
    cpu: str = "",
    namespace: str = "default",
) -> Json:
    """A pending pod that also serves in a snapshot. For other fields, use `with_claims`."""
    body = objects.pod(name, priority=priority, cpu=cpu, namespace=namespace, spec={"priority": priority})
    body["metadata"]["uid"] = f"uid-{name}"
    return with_claims(body, claims, templates)


def claiming(
    name: str, *requests: Json, priority: int = 0, constraints: Sequence[Json] = (), cpu: str = ""
) -> list[Json]:
    """A claim and its pending pod, both of that name."""
    return [claim(name, *requests, constraints=constraints), pod(name, [name], priority=priority, cpu=cpu)]


def result(node: str, name: str, driver: str = NVIDIA, request: str = "gpu", consumed: Strings = {}) -> Json:
    """One device of an allocation. `consumed` is for a shareable one."""
    share = {"shareID": str(uuid.uuid4()), "consumedCapacity": {**consumed}} if consumed else {}
    return {"request": request, "driver": driver, "pool": node, "device": name, **share}


def share_result(node: str, memory: str, cores: int = 10, card: int = 0) -> Json:
    return result(node, f"hami-gpu-{card}", HAMI, consumed={"memory": memory, "cores": str(cores)})


def allocated(body: Json, node: str, results: Sequence[Json], pods: Sequence[Json] = ()) -> Json:
    """Makes a claim one that a scheduler allocated for these pods.

    `DraLive.add` puts in the UIDs that the API server gave, so add the pods before the claim.
    """
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    allocation = {"devices": {"results": list(results)}, "nodeSelector": {"nodeSelectorTerms": [term]}}
    users = [{"resource": "pods", "name": p["metadata"]["name"], "uid": p["metadata"]["uid"]} for p in pods]
    body["metadata"]["finalizers"] = [FINALIZER]
    body["status"] = {"allocation": allocation, "reservedFor": users}
    return body


def resident(name: str, priority: int, node: str, wanted: Json, results: Sequence[Json]) -> list[Json]:
    """A pod that already runs, and its claim of the same name with the one request `wanted`."""
    running = objects.running(pod(name, [name], priority=priority), node)
    return [running, allocated(claim(name, wanted), node, results, [running])]


def admin_namespace() -> Json:
    """The API server takes claims with admin access only in such a namespace. Wiping leaves it."""
    metadata = {"name": ADMIN_NAMESPACE, "labels": {"resource.kubernetes.io/admin-access": "true"}}
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}


def results_of(body: Json) -> list[Json]:
    """Empty for a claim that is not allocated."""
    allocation = body.get("status", {}).get("allocation") or {}
    return list(allocation.get("devices", {}).get("results", []))


def claim_names_of(body: Json) -> list[str]:
    """Of a pod, as far as they exist, with the one for its extended resources."""
    status = body.get("status", {})
    entries = [
        *body["spec"].get("resourceClaims", []),
        *status.get("resourceClaimStatuses", []),
        status.get("extendedResourceClaimStatus", {}),
    ]
    return [entry["resourceClaimName"] for entry in entries if entry.get("resourceClaimName")]


def _values(amounts: Strings) -> Json:
    return {name: {"value": value} for name, value in amounts.items()}


def _selectors(expressions: Sequence[str]) -> list[Json]:
    return [{"cel": {"expression": expression}} for expression in expressions]


def _mig_slice(node: str, card: int, cards: int) -> Json:
    counter_set = f"gpu-{card}-counter-set"

    def counters(profile: str, start: int) -> Json:
        _, mib, processors, width, _ = MIG_PROFILES[profile]
        places = {f"memory-slice-{index}": "1" for index in range(start, start + width)}
        return _values({"memory": f"{mib}Mi", "multiprocessors": str(processors), **places})

    def consuming(body: Json, profile: str, start: int) -> Json:
        return body | {
            "consumesCounters": [{"counterSet": counter_set, "counters": counters(profile, start)}]
        }

    devices = [consuming(gpu(node, card, "40Gi", card), "7g.40gb", 0)]
    for profile, (_, mib, processors, _, starts) in MIG_PROFILES.items():
        attributes = {"type": "mig", "profile": profile, "parentUUID": objects.card_id(node, card)}
        capacity = {"memory": f"{mib}Mi", "multiprocessors": str(processors)}
        for start in starts:
            part = device(mig_name(profile, start, card), attributes, capacity)
            devices.append(consuming(part, profile, start))
    body = resource_slice(node, NVIDIA, devices, card, cards)
    body["spec"]["sharedCounters"] = [{"name": counter_set, "counters": counters("7g.40gb", 0)}]
    return body
