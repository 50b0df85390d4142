import json
import re
import shutil
import subprocess
import sys
from dataclasses import asdict
from html.parser import HTMLParser
from pathlib import Path

import pytest
import torch
from helpers import ENVIRONMENT, ROOT
from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf
from pycocotools.coco import COCO

from textdet_torch.cli import experiments  # noqa: F401  It registers the configs' resolver.
from textdet_torch.cli.train import recipe_of
from textdet_torch.models.checkpoint import Checkpoint
from textdet_torch.models.registry import MODELS, part_of
from textdet_torch.typed import call_typed

TINY = ["vocab=6", "model.windows=200"]
SCENES = ["data.train_images=5", "data.test_images=2"]
HOSTILE = "<img src=x onerror=alert(1)> & $x_$"


def newest(pattern):
    return max(Path("outputs").glob(pattern), key=lambda path: path.stat().st_mtime_ns)


@pytest.fixture
def own_images(tmp_path, scenes):
    root = tmp_path / "my é (1), 2024.10"
    root.mkdir()
    for number, sample in enumerate(scenes.train[:6]):
        (root / f"{HOSTILE}{number}.jpg").write_bytes(sample.source)
        lines = [",".join(map(str, word.ravel())) + ",word" for word in sample.words]
        (root / f"gt_{HOSTILE}{number}.txt").write_text("\n".join(lines))
    return ["data=folder", f"data.root={root}"]


@pytest.mark.parametrize("model", MODELS)
def test_every_model_config_builds_its_recipe(model):
    with initialize_config_dir(str(ROOT / "conf"), version_base="1.3"):
        config = OmegaConf.to_container(compose("train", [f"model={model}"]), resolve=True)
    assert config["model"].pop("name") == model
    recipe = part_of(model, "recipe")
    vocab = {"vocab": config["vocab"]} if "vocab" in recipe.__dataclass_fields__ else {}
    assert isinstance(call_typed(recipe, config["model"] | vocab), recipe)
    assert config["vocab"] == {"words": 32, "two_layer": 96}.get(model, 200)


def test_the_pretrained_experiment_is_the_shipped_models_recipe(detector):
    with initialize_config_dir(str(ROOT / "conf"), version_base="1.3"):
        config = compose("train", ["experiment=pretrained", "data.root=x"])
    assert config.data.name == "mixture"
    shipped, stages = detector.checkpoint.training, OmegaConf.to_container(config.stages)
    last = recipe_of(OmegaConf.to_container(config.model, resolve=True) | stages[-1], config.vocab)
    assert shipped["stages"] == stages
    assert shipped["model"] | {"fonts": None} == json.loads(
        json.dumps(asdict(last) | {"fonts": None})
    )


def test_a_further_stage_of_the_shipped_model_is_not_trained_as_a_fine_tuning():
    def recipe(*overrides):
        with initialize_config_dir(str(ROOT / "conf"), version_base="1.3"):
            config = compose("train", ["experiment=pretrained", "data.root=x", *overrides])
        return recipe_of(OmegaConf.to_container(config.model, resolve=True) | {"steps": 9}, 32)

    assert recipe("init=pretrained") == recipe()


def test_stages_go_on_from_each_other_and_finished_ones_are_skipped(textdet):
    small = ["model=words", "model.batch_size=2", "model.workers=0", "model.crop=[64,64]", *SCENES]
    assert textdet("train", *small, "stages=[{steps:1}]")[0] == 0
    status, out, _ = textdet("train", *small, "stages=[{steps:1},{steps:2,keep:last}]")
    assert (status, "of 1, on validation" in out, "Step 2 of 2" in out) == (0, False, True)


def test_the_scripts_train_and_evaluate(tmp_path):
    def run(script, *overrides):
        command = [sys.executable, ROOT / script, *overrides]
        return subprocess.check_output(command, cwd=tmp_path, env=ENVIRONMENT, text=True)

    run("train.py", *TINY, *SCENES)
    output = run("evaluate.py", "scales=mser")
    (model,) = tmp_path.glob("outputs/train/*/model.safetensors")
    for expected in (
        str(model),
        "2 synthetic images",
        "window accuracy",
        "95% interval",
        "is usual",
    ):
        assert expected in output
    (results,) = tmp_path.glob("outputs/evaluate/*")
    assert json.loads((results / "metrics.json").read_text())["data"] == "synthetic"
    saved = {"precision_recall.png", "dictionary.png", "heat_maps", "report.html"}
    assert saved < {path.name for path in results.iterdir()}


def test_a_sweep_keeps_every_model(textdet):
    assert textdet("train", "-m", "vocab=3,4", "experiment=thesis", *TINY[1:], *SCENES)[0] == 0
    settings = [
        Checkpoint.load(path).settings for path in sorted(Path("outputs").rglob("*.safetensors"))
    ]
    assert [(s.vocab, s.literal) for s in settings] == [(3, True), (4, True)]


def test_a_sweep_does_not_write_every_model_to_one_file(textdet):
    status, _, err = textdet("train", "-m", "vocab=3,4", "checkpoint=one", *TINY[1:], *SCENES)
    assert (status, "replace its own" in err) == (2, True)
    assert Checkpoint.load("one").settings.vocab == 3


def test_own_images_and_leaving_out_those_trained_on(textdet, own_images):
    status, out, _ = textdet("train", *TINY, *own_images, "checkpoint=é (1).safetensors")
    assert (status, "Read icdar2015 annotations of 6 images" in out) == (0, True)
    assert newest("train/*/samples.jpg").stat().st_size > 10_000
    status, out, _ = textdet("evaluate", *own_images, "data.test_share=1")
    metrics = json.loads(newest("evaluate/*/metrics.json").read_text())
    assert (metrics["images"], len(metrics["left_out"])) == (1, 5)
    assert "é (1).safetensors" in out


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.sources, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_report_is_self_contained_and_names_stay_text(textdet, own_images):
    assert textdet("evaluate", "checkpoint=pretrained", *own_images, "data.test_share=1")[0] == 0
    page = Page(newest("evaluate/*/report.html").read_text())
    assert len(page.sources) == 1 + 2 * 6
    assert all(source.startswith("data:image/") for source in page.sources)
    assert f"{HOSTILE}3.jpg" in page.text


@pytest.mark.parametrize(
    ("kind", "out"),
    [("jsonl", "x.jsonl"), ("coco", "x.json"), ("icdar", "x.zip"), ("icdar2015", "x")],
)
def test_detections_from_a_file_score_like_the_model(textdet, own_images, kind, out):
    def f_score(source):
        assert textdet("evaluate", source, *own_images, "data.test_share=0.5")[0] == 0
        boxes = json.loads(newest("evaluate/*/metrics.json").read_text())["boxes"]
        return boxes["iou_upright" if kind == "icdar" else "iou"]["f"]

    textdet("detect", own_images[1].partition("=")[2], "--format", kind, "--out", out)
    assert f_score(f"detections={out}") == pytest.approx(f_score("checkpoint=pretrained"), abs=0.02)


def test_fine_tuning_prints_f_before_and_after(textdet, own_images):
    overrides = ["model=words", "init=pretrained", "model.steps=2", "model.batch_size=2"]
    status, out, _ = textdet("train", *overrides, *own_images)
    assert (status, "Before fine-tuning" in out, "After training" in out) == (0, True, True)
    for text in (out, textdet("evaluate")[1]):
        assert re.search(r"before fine-tuning +after\n +F, IoU 0.5 +[\d.]+ \(.*\) +[\d.]+ \(", text)
    assert (
        Checkpoint.load(newest("train/*/*.safetensors")).images
        > Checkpoint.load("pretrained").images
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["train", "vocab=0"], "vocab must be from 1"),
        (["train", "vocab=many"], "vocab must be a whole number"),
        (["train", "vocabulary=3"], "vocabulary"),
        (["train", "model=yolo"], "choose from edge_gabor, linear"),
        (["train", "data=icdar2003"], "data.root is needed"),
        (["train", "data=icdar2003", "data.root=nowhere"], "no folder nowhere"),
        (["train", "data=icdar2013", "data.root=."], "Challenge2_Training_Task12_Images"),
        (["train", "init=pretrained"], "init= needs model=words"),
        (["train", "checkpoint=."], "is a folder"),
        (["train", "device=tpu"], "device must be"),
        (["evaluate"], "no model was trained here"),
        (["evaluate", "checkpoint=missing"], "no model file missing"),
        (["evaluate", f"checkpoint={__file__}"], "damaged or not a model"),
        (["evaluate", "scales=all"], "choose from fixed, mser"),
        (["detect", "x.jpg", "--stride", "2"], "has a stride"),
    ],
)
def test_a_fault_gets_one_line(textdet, arguments, cause):
    status, _, err = textdet(*arguments)
    assert (status, err.count("\n")) == (2, 1)
    assert cause in err


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_asking_for_a_missing_gpu(textdet):
    for arguments in (["train", "device=cuda"], ["detect", "x.jpg", "--device", "cuda"]):
        assert textdet(*arguments)[::2] == (
            2,
            "error: device cuda was asked for, but PyTorch finds no GPU\n",
        )


def test_shared_files_name_no_folder_and_the_data_is_still_found(textdet, own_images, tmp_path):
    assert textdet("train", *TINY, *own_images, f"checkpoint={tmp_path / 'client/model'}")[0] == 0
    assert textdet("train", *TINY, *SCENES)[0] == 0
    status, out, _ = textdet("evaluate", f"checkpoint={tmp_path / 'client/model'}")
    assert (status, "2024.10" in out) == (0, True)
    for path in (
        tmp_path / "client/model",
        newest("evaluate/*/report.html"),
        newest("evaluate/*/metrics.json"),
    ):
        assert tmp_path.name.encode() not in path.read_bytes()
    shutil.rmtree("outputs")
    assert "add data= and data.root=" in textdet("evaluate", "checkpoint=client/model")[2]


def test_checkpoint_replaces_a_model_and_nothing_else(textdet):
    Path("notes.txt").write_text("mine")
    command = ("train", *TINY, *SCENES, "checkpoint=notes.txt")
    assert (textdet(*command)[0], Path("notes.txt").read_text()) == (2, "mine")
    assert textdet(*command, "--overwrite")[0] == textdet(*command)[0] == 0


def test_coco_results_go_to_pycocotools_and_back(textdet, sign):
    Path("set/images").mkdir(parents=True)
    for name, size in (("a", (520, 260)), ("b", (521, 260))):
        sign[0].resize(size).save(f"set/images/{name}.png")
    images = [{"id": 40 + n, "file_name": f"{name}.png"} for n, name in enumerate("ba")]
    boxes = [
        {"image_id": 41, "category_id": 7, "bbox": [x0, y0, x1 - x0, y1 - y0]}
        for x0, y0, x1, y1 in sign[1].tolist()
    ]
    annotations = [box | {"id": number} for number, box in enumerate(boxes, 1)]
    truth = {
        "info": {},
        "images": images,
        "annotations": annotations,
        "categories": [{"id": 7, "name": "text"}],
    }
    Path("set/truth.json").write_text(json.dumps(truth))
    assert (
        textdet(
            "detect",
            "set/images",
            "--format",
            "coco-results",
            "--ids",
            "set/truth.json",
            "--out",
            "r.json",
        )[0]
        == 0
    )
    results = COCO("set/truth.json").loadRes("r.json")
    assert len(results.getAnnIds(imgIds=41, catIds=7)) == 5
    assert (
        textdet(
            "evaluate", "detections=r.json", "data=folder", "data.root=set", "data.test_share=1"
        )[0]
        == 0
    )
    metrics = json.loads(newest("evaluate/*/metrics.json").read_text())
    assert (metrics["boxes"]["iou"]["recall"], metrics["covered"], metrics["stray"]) == (1, 1, 0.5)
