"""The build, installed outside the checkout: by CMake, from the Debian packages, and as one file."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import objects
from harness.certificates import Secret
from harness.control_plane import SERVER_NAME, ControlPlane
from harness.local_pods import can_mount
from harness.processes import BUILD, ROOT, Processes, built, tool
from harness.programs import Server, ctl

PROGRAMS = ("cardroom-server", "cardroom-shim", "cardroomctl")
SANITIZED = re.search(r"^CMAKE_CXX_FLAGS:.*-fsanitize", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE)


def run(*command: str | Path, cwd: Path | None = None) -> str:
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, cwd=cwd)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def files_in(prefix: Path) -> set[str]:
    return {str(path.relative_to(prefix)) for path in prefix.rglob("*") if path.is_file()}


def test_both_ways_give_programs_that_run_and_a_library_that_links(
    tmp_path: Path, processes: Processes
) -> None:
    """One test, since both ways write into the build folder."""
    if SANITIZED:
        pytest.skip("an outside project cannot link a build with sanitizers")
    run(tool("cmake"), "--install", BUILD, "--prefix", tmp_path / "cmake")
    run(tool("cpack"), "--config", BUILD / "CPackConfig.cmake", "-B", tmp_path / "packages")
    depends = {}
    for package in (tmp_path / "packages").glob("*.deb"):
        run(tool("dpkg-deb"), "--extract", package, tmp_path / "root")
        depends[package.name.split("_")[0]] = run(tool("dpkg-deb"), "--field", package, "Depends")
    assert sorted(depends) == ["cardroom", "libcardroom-dev"]
    assert all(name in depends["cardroom"] for name in ("libgrpc++", "libcurl", "libyaml", "libsimdjson"))
    assert "-dev" not in depends["cardroom"]

    prefixes = (tmp_path / "cmake", tmp_path / "root" / "usr")
    assert files_in(prefixes[0]) == files_in(prefixes[1])
    assert files_in(prefixes[0]) >= {
        "share/bash-completion/completions/cardroomctl",
        "share/cardroom/charts/cardroom/Chart.yaml",
        "share/doc/cardroom/copyright",
        "share/doc/cardroom/docs/install.md",
        "include/cardroom/v1/scheduler.proto",
    }
    server = Server(processes, "--snapshot", ROOT / "examples" / "cluster.yaml")
    # The example as docs/install.md builds it. The second prefix takes the first one's place, so that the
    # example is compiled once and linked twice.
    project, place = tmp_path / "project", tmp_path / "prefix"
    project.mkdir()
    shutil.copy(ROOT / "clients" / "cpp" / "main.cc", project)
    (lists,) = re.findall(r"```cmake\n(.*?)```", (ROOT / "docs" / "install.md").read_text(), re.DOTALL)
    (project / "CMakeLists.txt").write_text(lists)
    for prefix in prefixes:
        shutil.rmtree(place, ignore_errors=True)
        prefix.rename(place)
        for program in PROGRAMS:
            assert re.fullmatch(rf"{program} \d+\.\d+\.\d+\n", run(place / "bin" / program, "--version"))
        example = ["--snapshot", "share/doc/cardroom/examples/cluster.yaml", "--now", "2026-03-02T09:00:00Z"]
        assert "lab/sweep-0" in run(place / "bin" / "cardroomctl", "plan", *example, cwd=place)
        with_plugin = ["env", f"PATH={place / 'bin'}:{os.environ['PATH']}", tool("kubectl"), "cardroom"]
        assert "lab/sweep-0" in run(*with_plugin, "-n", "shop", "plan", *example, cwd=place)

        assert not [path for path in place.rglob("*.cmake") if f"{ROOT}{os.sep}" in path.read_text()]
        run(tool("cmake"), "-GNinja", "-S", project, "-B", project / "build", f"-DCMAKE_PREFIX_PATH={place}")
        assert f"Cardroom_DIR:PATH={place}" in (project / "build" / "CMakeCache.txt").read_text()
        run(tool("cmake"), "--build", project / "build")
        assert "evicts lab/sweep-0" in run(project / "build" / "ask", server.address)
        (project / "build" / "ask").unlink()


def test_one_file_runs_where_no_library_is(
    tmp_path: Path, processes: Processes, cluster: ControlPlane
) -> None:
    if SANITIZED or not can_mount():
        pytest.skip("needs user namespaces, and a build without sanitizers")
    root = tmp_path / "root"
    for folder in ("etc", "proc", "dev"):
        (root / folder).mkdir(parents=True)
    (root / "etc" / "nsswitch.conf").write_text("hosts: files\n")
    (root / "etc" / "hosts").write_text(f"127.0.0.1 {SERVER_NAME}\n::1 {SERVER_NAME}\n")
    run(ROOT / "scripts" / "lib" / "bundle.sh", built("cardroomctl"), root / "cardroomctl")

    def alone(*arguments: str) -> str:
        enter = 'mount --rbind /proc proc; mount --rbind /dev dev; exec unshare --root=. /cardroomctl "$@"'
        return run("unshare", "--mount", "--map-root-user", "sh", "-ec", enter, "-", *arguments, cwd=root)

    example = ROOT / "examples" / "cluster.yaml"
    (root / "a b.yaml").write_text(example.read_text(), encoding="utf-16")
    plan = ["plan", "--now", "2026-03-02T09:00:00Z", "-o", "json", "--snapshot"]
    assert alone(*plan, "a b.yaml") == ctl(*plan, example).out

    secret = Secret(root / "tls", cluster.authority.server(SERVER_NAME), cluster.authority)
    server = Server(processes, "--snapshot", example, *secret.serving_flags(mutual=False))
    address = server.address.replace("127.0.0.1", SERVER_NAME)
    assert "a100-1" in alone("cards", "--server", address, "--server-ca", "tls/ca.crt")

    cluster.add(objects.hami_node("far-node"))
    fields = {"server": f"https://{SERVER_NAME}:{cluster.port}", "certificate-authority": "tls/ca.crt"}
    shutil.copy(cluster.write_kubeconfig(cluster=fields), root / "kubeconfig")
    assert "far-node" in alone("cards", "--kubeconfig", "kubeconfig")
