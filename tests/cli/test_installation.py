"""The product works outside the checkout. Its dependencies come from this environment, so nothing is downloaded."""

import shutil
import subprocess
import sys
import sysconfig

import pytest

from support.processes import ROOT


def run(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True, **options).stdout


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_it_runs_when_installed_from(way, tmp_path):
    source, target = tmp_path / "source", tmp_path / "installed"
    for name in ("shared", "workers", "ops"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, source)
    pip, offline = [sys.executable, "-m", "pip"], ["--no-deps", "--no-build-isolation", "--no-index"]
    if way == "wheel":
        run(*pip, "wheel", *offline, "--wheel-dir", tmp_path, source)
        [package] = tmp_path.glob("*.whl")
    else:
        for step in (
            ["init"],
            ["add", "."],
            ["-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "-m", "t"],
        ):
            run("git", *step, cwd=source)
        package = f"git+{source.as_uri()}"
    run(*pip, "install", *offline, "--target", target, package)
    shutil.rmtree(source)
    shutil.copy(ROOT / "examples/auditor.py", tmp_path)

    # -S leaves out the path file that points at the checkout.
    environment = {"PYTHONPATH": f"{target}:{sysconfig.get_path('purelib')}"}
    report = run(
        sys.executable, "-S", target / "bin/turnkeeper", "run", "auditor.py", "Audit .", cwd=tmp_path, env=environment
    )

    assert report.startswith("Audit of .")
