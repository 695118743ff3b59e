"""Fixtures on the harness. A failed test's report shows the logs of the processes that it used."""

import contextlib
import os
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import pytest

from harness.api import Api
from harness.control_plane import ControlPlane
from harness.dra_live import DraLive
from harness.kubelet import Kubelet
from harness.live import Live
from harness.processes import MissingTool, Processes
from harness.proxy import Proxy
from harness.real_node.cluster import RealCluster

# A program that is given no cluster must not find the developer's own.
os.environ["KUBECONFIG"] = "/nonexistent/kubeconfig"
os.environ.pop("KUBERNETES_SERVICE_HOST", None)


@pytest.fixture(scope="session")
def control_plane(tmp_path_factory: pytest.TempPathFactory) -> Iterator[ControlPlane]:
    """One per pytest worker. Tests ask for `cluster` instead."""
    with contextlib.closing(ControlPlane(tmp_path_factory.mktemp("control-plane"))) as plane:
        yield plane


@pytest.fixture
def cluster(control_plane: ControlPlane) -> ControlPlane:
    """Running and empty."""
    control_plane.wipe()
    return control_plane


@pytest.fixture
def api(cluster: ControlPlane) -> Api:
    return cluster.api


@pytest.fixture
def processes(tmp_path: Path) -> Iterator[Processes]:
    """For what the test starts. All are killed after it."""
    with contextlib.closing(Processes(tmp_path)) as group:
        yield group


@pytest.fixture
def kubelet(cluster: ControlPlane) -> Iterator[Kubelet]:
    """The test fails if violations are left at its end."""
    with contextlib.closing(Kubelet(cluster.api)) as stand_in:
        yield stand_in
        cluster.api_server.resume()
    assert stand_in.violations == []


@pytest.fixture
def live(cluster: ControlPlane, kubelet: Kubelet, processes: Processes) -> Iterator[Live]:
    """The server, the shim and kube-scheduler, ready to be started."""
    with contextlib.closing(Live(processes, cluster, kubelet)) as stack:
        yield stack


@pytest.fixture
def dra_live(cluster: ControlPlane, kubelet: Kubelet, processes: Processes) -> Iterator[DraLive]:
    """As `live`, in a cluster that has claims."""
    with contextlib.closing(DraLive(processes, cluster, kubelet)) as stack:
        yield stack


@pytest.fixture
def real(cluster: ControlPlane, processes: Processes) -> Iterator[RealCluster]:
    """As `live`, for nodes with real kubelets. Do not ask for `kubelet` too: it would act on them."""
    with contextlib.closing(RealCluster(processes, cluster)) as stack:
        yield stack


@pytest.fixture
def proxy(cluster: ControlPlane) -> Iterator[Proxy]:
    """In front of the API server."""
    with contextlib.closing(Proxy(cluster.port)) as in_front:
        yield in_front


@pytest.fixture
def proxied_kubeconfig(cluster: ControlPlane, proxy: Proxy) -> Path:
    return cluster.write_kubeconfig(cluster={"server": f"https://127.0.0.1:{proxy.port}"})


@pytest.hookimpl(hookwrapper=True)  # type: ignore[misc]
def pytest_runtest_makereport(item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
    report: pytest.TestReport = (yield).get_result()
    if not report.failed:
        return
    if call.excinfo and call.excinfo.errisinstance(MissingTool):
        report.outcome = "skipped"
        report.longrepr = (str(item.path), 0, str(call.excinfo.value))
        return
    fixtures: dict[str, Any] = getattr(item, "funcargs", {})
    if "kubelet" in fixtures and fixtures["kubelet"].violations:
        report.sections.append(("kubelet violations", "\n".join(fixtures["kubelet"].violations)))
    logs = [(process, 60) for process in fixtures["processes"].all] if "processes" in fixtures else []
    if "control_plane" in fixtures:
        logs.append((fixtures["control_plane"].api_server, 5))
    report.sections += [(f"end of {process.log}", process.tail(lines)) for process, lines in logs]
