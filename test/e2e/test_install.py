"""The build, installed outside the checkout: by CMake, and from the Debian packages' contents."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness.processes import BUILD, ROOT, Processes, tool
from harness.programs import Server

PROGRAMS = ("cardroom-server", "cardroom-shim", "cardroomctl")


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
    if re.search(r"^CMAKE_CXX_FLAGS:.*-fsanitize", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE):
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

        assert not [path for path in place.rglob("*.cmake") if f"{ROOT}{os.sep}" in path.read_text()]
        run(tool("cmake"), "-GNinja", "-S", project, "-B", project / "build", f"-DCMAKE_PREFIX_PATH={place}")
        assert f"Cardroom_DIR:PATH={place}" in (project / "build" / "CMakeCache.txt").read_text()
        run(tool("cmake"), "--build", project / "build")
        assert "evicts lab/sweep-0" in run(project / "build" / "ask", server.address)
        (project / "build" / "ask").unlink()
