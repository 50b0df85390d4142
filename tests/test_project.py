import ast
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from importlib.metadata import packages_distributions

import pytest
from helpers import ENVIRONMENT, ROOT

LAYERS = [
    "geometry",
    "drawing",
    "sources",
    "dictionary",
    "runtime",
    "layout",
    "formats",
    "data",
    "compiler",
    "evaluation",
    "models",
    "results",
    "redaction",
    "detector",
    "batch",
    "cli",
]
SCENES = ["data.train_images=5", "data.test_images=2"]
SMALL = ["model.windows=200", *SCENES]


def imports():
    for path in (ROOT / "textdet_torch").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                module = getattr(node, "module", None) or node.names[0].name
                yield path.relative_to(ROOT).with_suffix("").parts[1], module.split(".")


def test_imports_point_one_way():
    rank = {name: number for number, name in enumerate(LAYERS)} | {"__init__": 99, "__main__": 99}
    for importer, (package, *inside) in imports():
        if package == "textdet_torch" and inside:
            assert rank.get(inside[0], -1) <= rank.get(importer, -1), (importer, inside)
        assert package not in ("hydra", "omegaconf", "argparse") or importer == "cli"


def test_only_the_registry_names_a_model_family():
    for path in (ROOT / "textdet_torch").rglob("*.py"):
        if path.parent.name not in ("words", "windows", "regions", "kernels"):
            assert not re.search(
                r"textdet_torch\.models\.(words|windows|regions)", path.read_text()
            ), path


def test_every_dependency_is_used_and_pinned():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    listed = {line.partition(">")[0] for line in project["dependencies"]}
    providers = packages_distributions()
    used = {name.lower() for _, module in imports() for name in providers.get(module[0], ())}
    extras = {"onnxscript", "pillow_heif", "ray"}
    brought_along = {"omegaconf", "triton"}  # By Hydra and PyTorch, which choose their versions.
    assert listed == used - extras - brought_along - {"textdet-torch", "textdet_torch"}
    assert listed == {
        line.partition("=")[0] for line in (ROOT / "requirements.txt").read_text().split()
    }


def test_the_gpu_proof_runs_on_a_cpu_without_hydra(tmp_path):
    for name in ("hydra", "omegaconf"):
        (tmp_path / f"{name}.py").write_text("raise ImportError")
    command = [sys.executable, ROOT / "benchmarks/gpu.py", "--device", "cpu", "--quick"]
    environment = ENVIRONMENT | {"PYTHONPATH": str(tmp_path)}
    output = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
    assert output.count("agrees: ") == 3
    assert "training words" in output


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_install_works_away_from_the_checkout(tmp_path, sign, origin):
    source, environment = tmp_path / "source", tmp_path / "environment"
    untracked = shutil.ignore_patterns(".*", "outputs", "build", "*.egg-info")
    shutil.copytree(ROOT, source, ignore=untracked)
    pip, alone = [sys.executable, "-m", "pip", "--quiet"], ["--no-deps", "--no-build-isolation"]
    if origin == "git":
        git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.com"]
        for step in (["init", "-q"], ["add", "."], ["commit", "-q", "--no-gpg-sign", "-m", "All"]):
            subprocess.check_call([*git, *step])
    place = f"git+{source.as_uri()}" if origin == "git" else source
    subprocess.check_call([*pip, "wheel", *alone, "-w", tmp_path, place])
    shutil.rmtree(source)
    subprocess.check_call([sys.executable, "-m", "venv", "--without-pip", environment])
    (wheel,) = tmp_path.glob("*.whl")
    subprocess.check_call([*pip, "--python", environment / "bin/python", "install", *alone, wheel])
    # The dependencies are borrowed. Their folder's own .pth files, which lead here, are not read.
    (packages,) = environment.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    assert (packages / "textdet_torch/py.typed").exists()

    def textdet(*arguments):
        clean = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        command = [environment / "bin/textdet", *arguments]
        return subprocess.check_output(command, cwd=tmp_path, env=clean, text=True)

    sign[0].save(tmp_path / "sign.png")
    assert len(json.loads(textdet("detect", "sign.png"))["words"]) == 5
    assert "Saved" in textdet("train", "vocab=4", *SMALL)
    assert "pixel AUC" in textdet("evaluate")
