"""What the chart renders. test_chart_live.py installs and runs it."""

import json
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from harness.api import Json
from harness.helm import BESIDE_HAMI, CHART, helm, render
from harness.processes import ROOT, built
from harness.programs import ctl

MONITORING = {kind: {"enabled": True} for kind in ("serviceMonitor", "prometheusRule", "dashboard")}


def read(path: Path) -> Json:
    return dict(yaml.safe_load(path.read_text()))


def config_in(config_map: Json) -> Json:
    (text,) = config_map["data"].values()
    return dict(yaml.safe_load(text))


def in_any_order(value: object) -> object:
    """With the lists of resources sorted."""
    if isinstance(value, list):
        return [in_any_order(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: sorted(item, key=str) if key.endswith("managedResources") else in_any_order(item)
        for key, item in value.items()
    }


def rights(*roles: Json) -> set[tuple[str, str, str]]:
    rules = [rule for role in roles for rule in role["rules"]]
    return {
        (g, r, v)
        for rule in rules
        for g in rule["apiGroups"]
        for r in rule["resources"]
        for v in rule["verbs"]
    }


@pytest.fixture(scope="module")
def default(tmp_path_factory: pytest.TempPathFactory) -> dict[str, Json]:
    return render(tmp_path_factory.mktemp("helm"))


def test_lint_and_version(tmp_path: Path) -> None:
    everything: Json = {
        "host": "volcano",
        "certificates": {"source": "cert-manager"},
        "monitoring": MONITORING,
    }
    cases: list[Json] = [{}, everything]
    for values in cases:
        ran = helm(tmp_path, "lint", "--strict", CHART, values=values)
        assert ran.code == 0, ran.out + ran.err
    assert ctl("--version").out.split()[1] == read(CHART / "Chart.yaml")["appVersion"]


@pytest.mark.parametrize(
    "version, tag", [("1.33", "v1.33.0"), ("1.29+", "v1.29.0"), ("v1.30.5-gke.1200", "v1.30.5")]
)
def test_schedulers_image_and_the_policy_follow_the_clusters_version(
    tmp_path: Path, version: str, tag: str
) -> None:
    found = render(tmp_path, version=version)
    scheduler = found["Deployment/cardroom-scheduler"]["spec"]["template"]["spec"]["containers"][0]
    assert scheduler["image"] == f"registry.k8s.io/kube-scheduler:{tag}"
    assert ("ValidatingAdmissionPolicy/cardroom-records" in found) == (tag != "v1.29.0")


def test_webhook_is_on_a_port_that_a_private_gke_cluster_reaches(default: dict[str, Json]) -> None:
    (container,) = default["Deployment/cardroom-webhook"]["spec"]["template"]["spec"]["containers"]
    (port,) = container["ports"]
    assert port["containerPort"] == 10250 and "--listen=0.0.0.0:10250" in container["args"]
    assert default["Service/cardroom-webhook"]["spec"]["ports"][0]["targetPort"] == port["name"]
    assert default["NetworkPolicy/cardroom-webhook"]["spec"]["ingress"] == [
        {"ports": [{"port": port["name"]}]}
    ]


def test_with_secrets_from_elsewhere_every_rendering_is_the_same(tmp_path: Path) -> None:
    values = {
        "host": "volcano",
        "certificates": {"source": "cert-manager"},
        "shim": {"existingSecret": "mine"},
    }
    found = render(tmp_path, values)
    assert found == render(tmp_path, values)
    volumes = found["Deployment/cardroom-shim"]["spec"]["template"]["spec"]["volumes"]
    assert [v["secret"]["secretName"] for v in volumes if v["name"] == "password"] == ["mine"]


def test_schema_names_each_wrong_value(tmp_path: Path) -> None:
    wrong: Json = {
        "host": "yunikorn",
        "schedulerName": "default-scheduler",
        "server": {"replicas": 0},
        "image": {"repository": "a b"},
        "kubeScheduler": {"config": {"extenders": []}},
        "networkPolicy": {"clients": [{}]},
        "webhook": {"enabeld": False},
        "devices": {"extraNames": ["nvidia.com/mig-*"], "exclude": ["huawei"]},
        "config": {
            "preemption": {"mode": "Ask", "backoff": 30, "maxBackoff": "10 minutes"},
            "hami": {"countResource": "gpu", "defaultCores": 101, "deviceConfig": "hami-scheduler-device"},
            "kubernetes": {"countedResources": ["*.com/gpu"]},
        },
    }
    ran = helm(tmp_path, "template", CHART, values=wrong)
    names = "host schedulerName replicas repository extenders clients enabeld mode backoff maxBackoff"
    names += " countResource defaultCores deviceConfig countedResources extraNames exclude"
    assert ran.code != 0
    assert [name for name in names.split() if name not in ran.err] == []


def test_values_are_the_servers_keys_and_defaults() -> None:
    manual = (ROOT / "docs" / "configuration.md").read_text()
    documented = dict(re.findall(r"^\| `(\w+\.\w+)` \| (.*?) \|", manual, re.MULTILINE))
    sections = json.loads((CHART / "values.schema.json").read_text())["properties"]["config"]["properties"]
    assert {f"{name}.{key}" for name in sections for key in sections[name]["properties"]} == set(documented)
    for name, section in read(CHART / "values.yaml")["config"].items():
        for key, value in section.items():
            stated = documented[f"{name}.{key}"]
            assert value == ("" if stated == "none" else yaml.safe_load(stated.strip("`"))), key


def test_changed_config_passes_the_servers_check_and_reaches_the_scheduler(tmp_path: Path) -> None:
    config: Json = {
        "search": {"podSteps": 5_000_000_000},
        "hami": {"memoryResource": "example.com/memory"},
        "preemption": {"victimGroups": [{"name": "job", "labels": ["job"]}], "hardBudgets": True},
        "admission": {"schedulerName": ""},
    }
    found = render(tmp_path, {"config": config, "kubeScheduler": {"config": {"parallelism": 4}}})
    (tmp_path / "config.yaml").write_text(found["ConfigMap/cardroom-server"]["data"]["config.yaml"])
    subprocess.run(
        [built("cardroom-server"), "--check-config", "--config", tmp_path / "config.yaml"], check=True
    )
    rendered = read(tmp_path / "config.yaml")
    assert all(section.items() <= rendered[name].items() for name, section in config.items())

    scheduler = config_in(found["ConfigMap/cardroom-scheduler"])
    assert scheduler["parallelism"] == 4
    assert "example.com/memory" in [entry["name"] for entry in scheduler["extenders"][0]["managedResources"]]
    (webhook,) = found["MutatingWebhookConfiguration/cardroom-pods"]["webhooks"]
    assert "example.com/memory" in webhook["matchConditions"][0]["expression"]


def test_rights_are_those_of_the_example(tmp_path: Path) -> None:
    """But for the way to evict that the config does not use."""
    bodies = yaml.safe_load_all((ROOT / "examples" / "kube-scheduler" / "rbac.yaml").read_text())
    example = rights(*(body for body in bodies if body["kind"] in ("ClusterRole", "Role")))
    soft = render(tmp_path, BESIDE_HAMI)
    hard = render(tmp_path, BESIDE_HAMI | {"config": {"preemption": {"hardBudgets": True}}})
    for found, unused in ((soft, ("", "pods/eviction", "create")), (hard, ("", "pods", "delete"))):
        roles = [found[f"ClusterRole/cardroom-{name}"] for name in ("read", "write")]
        roles += [found[f"Role/cardroom-{name}"] for name in ("server", "devices")]
        assert rights(*roles) == example - {unused}


def test_teams_add_only_the_right_of_their_example(default: dict[str, Json], tmp_path: Path) -> None:
    found = render(tmp_path, {"config": {"teams": {"quotas": "ElasticQuota"}}})
    example, _ = yaml.safe_load_all((ROOT / "examples" / "teams" / "rbac.yaml").read_text())
    role = "ClusterRole/cardroom-read"
    assert rights(found[role]) ^ rights(default[role]) == rights(example)
    assert config_in(found["ConfigMap/cardroom-server"])["teams"] == {"quotas": "ElasticQuota"}


def test_scheduler_configs_are_those_of_the_examples(default: dict[str, Json], tmp_path: Path) -> None:
    def for_host(host: str) -> object:
        text = json.dumps(config_in(render(tmp_path, {"host": host})["ConfigMap/cardroom-host"]))
        return in_any_order(
            json.loads(text.replace("cardroom:PASSWORD@cardroom-shim.gpu.svc:7601", "127.0.0.1:7601"))
        )

    examples = ROOT / "examples"
    assert for_host("volcano") == in_any_order(
        config_in(read(examples / "volcano" / "scheduler-configmap.yaml"))
    )
    assert for_host("koord-scheduler") == in_any_order(read(examples / "koordinator" / "extender.yaml"))
    lease = {"leaderElection": {"resourceName": "cardroom-scheduler", "resourceNamespace": "gpu"}}
    assert in_any_order(config_in(default["ConfigMap/cardroom-scheduler"])) == in_any_order(
        read(examples / "kube-scheduler" / "config.yaml") | lease
    )


def test_only_init_containers_see_the_authoritys_key_and_no_shim_has_a_token(
    default: dict[str, Json]
) -> None:
    with_token = []
    for component in ("server", "scheduler", "webhook"):
        deployment = default[f"Deployment/cardroom-{component}"]["spec"]
        budget = default[f"PodDisruptionBudget/cardroom-{component}"]["spec"]
        assert (deployment["replicas"], deployment["selector"]) == (2, budget["selector"])
        spec = deployment["template"]["spec"]
        volumes = {volume["name"]: volume for volume in spec["volumes"]}
        for container in spec["containers"]:
            assert container["securityContext"]["readOnlyRootFilesystem"] and container["livenessProbe"]
            mounted = [volumes[mount["name"]] for mount in container["volumeMounts"]]
            assert [[item["key"] for item in v["secret"]["items"]] for v in mounted if "secret" in v] in (
                [],
                [["tls.crt"]],
            )
            if spec.get("automountServiceAccountToken", True) or any("projected" in v for v in mounted):
                with_token.append(container["name"])
    assert with_token == ["server", "kube-scheduler"]


def test_shim_is_guarded_even_without_the_other_policies(tmp_path: Path) -> None:
    scheduler = {"namespace": "batch", "podLabels": {"role": "scheduler"}}
    found = render(
        tmp_path, {"host": "volcano", "networkPolicy": {"enabled": False}, "shim": {"scheduler": scheduler}}
    )
    (policy,) = (body["spec"] for body in found.values() if body["kind"] == "NetworkPolicy")
    assert policy["podSelector"] == found["Deployment/cardroom-shim"]["spec"]["selector"]
    peer = {
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "batch"}},
        "podSelector": {"matchLabels": {"role": "scheduler"}},
    }
    assert policy["ingress"] == [{"ports": [{"port": 7601}], "from": [peer]}]


def test_cert_manager_is_asked_for_what_the_chart_would_issue(
    default: dict[str, Json], tmp_path: Path
) -> None:
    found = render(tmp_path, {"certificates": {"source": "cert-manager"}})
    assert not [name for name in found if name.startswith("Secret/")]
    for name in ("cardroom-server", "cardroom-scheduler", "cardroom-webhook"):
        asked = found[f"Certificate/{name}"]["spec"]
        spec = found[f"Deployment/{name}"]["spec"]["template"]["spec"]
        assert {v["secret"]["secretName"] for v in spec["volumes"] if "secret" in v} == {asked["secretName"]}
        issued = " ".join(
            default[f"Deployment/{name}"]["spec"]["template"]["spec"]["initContainers"][0]["args"]
        )
        assert asked["subject"]["organizations"] == re.findall("/O=(.*?)/", issued)
        assert asked.get("dnsNames", []) == re.findall(r"DNS:(\S+)", issued)
        authority = found[f"Issuer/{asked['issuerRef']['name']}"]["spec"]["ca"]["secretName"]
        assert authority == found["Certificate/cardroom-ca"]["spec"]["secretName"]
    annotations = found["MutatingWebhookConfiguration/cardroom-pods"]["metadata"]["annotations"]
    assert annotations["cert-manager.io/inject-ca-from"] == "gpu/cardroom-webhook"


def test_monitoring_objects_carry_the_files_unchanged(tmp_path: Path) -> None:
    found = render(tmp_path, {"monitoring": MONITORING})
    assert found["PrometheusRule/cardroom-server"]["spec"] == read(CHART / "files" / "alerts.yaml")
    (dashboard,) = found["ConfigMap/cardroom-dashboard"]["data"].values()
    assert dashboard == (CHART / "files" / "dashboard.json").read_text()
    monitor, service = found["ServiceMonitor/cardroom-server"]["spec"], found["Service/cardroom-server"]
    assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert monitor["endpoints"][0]["port"] in [port["name"] for port in service["spec"]["ports"]]
