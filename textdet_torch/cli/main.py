"""The ``textdet`` command. A subcommand is imported only once the arguments have parsed."""

import argparse
import importlib
import logging
import os
import sys
from importlib import resources
from pathlib import Path

from textdet_torch import __version__
from textdet_torch.cli.errors import one_line_errors
from textdet_torch.errors import require
from textdet_torch.runtime.own_process import set_up_own_process

FORMATS = ("jsonl", "coco", "coco-results", "icdar", "icdar2015", "names")

_MODEL_HELP = "a model file (default: the shipped word model)"


def _add_inputs_and_model(parser: argparse.ArgumentParser, threshold: str) -> None:
    add = parser.add_argument
    add(
        "inputs",
        nargs="*",
        metavar="INPUT",
        help="a file, folder or glob; - reads paths from stdin",
    )
    add("--list", action="append", default=[], metavar="FILE", help="a file of paths, one a line")
    add("--dpi", type=int, default=200, help="the resolution of PDF pages (default: 200)")
    add("--model", default="pretrained", metavar="FILE", help=_MODEL_HELP)
    add("--threshold", type=float, help=f"the least score, 0 to 1 (default: {threshold})")
    add("--backend", choices=("auto", "plain", "fused"), default="auto", help="plain is PyTorch")
    add("--device", default="auto", metavar="auto|cpu|cuda")
    add("--workers", type=int, help="how many images are worked on at once (default: one a core)")


def _add_detect(parser: argparse.ArgumentParser) -> None:
    _add_inputs_and_model(parser, "the model's own")
    add = parser.add_argument
    add("--out", type=Path, metavar="FILE", help="where results go (default: standard output)")
    add("--format", choices=FORMATS, default="jsonl", help="names lists the files that hold text")
    add("--ids", type=Path, metavar="TRUTH.json", help="the COCO file whose ids coco-results uses")
    existing = parser.add_mutually_exclusive_group().add_argument
    existing("--resume", action="store_true", help="finish an interrupted run into --out")
    existing("--overwrite", action="store_true", help="replace an existing --out")
    add(
        "--level",
        choices=("word", "line"),
        default="word",
        help="what is written, drawn and cropped",
    )
    add("--direction", choices=("ltr", "rtl"), default="ltr", help="rtl orders Arabic and Hebrew")
    add(
        "--every",
        type=float,
        default=1.0,
        metavar="SECONDS",
        help="between a video's rows (default: 1); 0 is every frame",
    )
    add("--draw", type=Path, metavar="DIR", help="save each image with its outlines")
    add("--heat-maps", type=Path, metavar="DIR", help="save each image's heat map")
    add("--crops", type=Path, metavar="DIR", help="save each word, upright and straightened")
    add("--scales", choices=("mser", "fixed"), default="mser", help="fixed scans everything")
    add("--stride", type=int, choices=(1, 2), default=1, help="2 speeds up the linear model")
    add("--ray", nargs="?", const="", metavar="ADDRESS", help="run on Ray, by default a local one")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="textdet", description="Find words in images, PDFs and video."
    )
    parser.add_argument("--version", action="version", version=__version__)
    add_command = parser.add_subparsers(dest="command", required=True).add_parser
    _add_detect(add_command("detect", help="find the words in files, folders or globs"))

    redact = add_command("redact", help="copy images and PDFs with all their text hidden")
    _add_inputs_and_model(redact, "well below the model's own")
    redact.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="where the copies go"
    )

    export = add_command("export", help="write a model as ONNX")
    export.add_argument("--out", type=Path, required=True, metavar="FILE")
    export.add_argument("--model", default="pretrained", metavar="FILE", help=_MODEL_HELP)

    demo = add_command("demo", help="draw the words found in a generated sign, page and screen")
    demo.add_argument("--out", type=Path, metavar="FILE", help="default: outputs/demo.jpg")
    for command in (redact, export, demo):
        command.add_argument("--overwrite", action="store_true", help="replace existing files")

    add_command("train", help="train a model; takes Hydra overrides such as vocab=200")
    add_command("evaluate", help="score a model; takes Hydra overrides such as scales=mser")
    return parser


def _check_inputs(arguments: argparse.Namespace) -> None:
    require(arguments.inputs or arguments.list, "name a file, folder or glob, or give --list")
    require(0 <= (arguments.threshold or 0) <= 1, "--threshold must be from 0 to 1")
    require(arguments.workers is None or arguments.workers > 0, "--workers must be at least 1")
    for name in arguments.list:
        require(name == "-" or os.path.exists(name), f"there is no list file {name}")


def main() -> None:
    """Run the subcommand that ``sys.argv`` names."""
    if sys.argv[1:2] in (["train"], ["evaluate"]):
        from textdet_torch.cli.experiments import launch

        launch(sys.argv.pop(1), Path(str(resources.files("textdet_torch.conf"))))
        return
    arguments = _parser().parse_args()
    logging.basicConfig(format="%(message)s")
    set_up_own_process()
    with one_line_errors():
        if "inputs" in arguments:
            _check_inputs(arguments)
        sys.exit(importlib.import_module(f"textdet_torch.cli.{arguments.command}").run(arguments))
