"""The product works outside the checkout. Its dependencies come from this environment, so nothing is downloaded."""

import shutil
import subprocess
import sys
import sysconfig
from importlib import metadata

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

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


def test_the_declared_dependencies_cover_all_that_a_worker_imports():
    """The test tools bring packages of their own, which would hide one that is missing."""
    needed, waiting = set(), [Requirement("turnkeeper")]
    while waiting:
        package = waiting.pop()
        needed.add(canonicalize_name(package.name))
        for each in map(Requirement, metadata.requires(package.name) or ()):
            if not each.marker or any(each.marker.evaluate({"extra": extra}) for extra in ("", *package.extras)):
                waiting += [each] if each.extras or canonicalize_name(each.name) not in needed else []
    owners = metadata.packages_distributions()
    absent = [module for module, names in owners.items() if not needed & set(map(canonicalize_name, names))]

    hide = f"import sys; sys.modules.update(dict.fromkeys(set({absent}) - set(sys.modules) - sys.stdlib_module_names))"
    run(sys.executable, "-c", f"{hide}; import turnkeeper_ops.cli.foreground, turnkeeper_ops.doctor, alembic, psycopg")
    assert "pytest" in absent
