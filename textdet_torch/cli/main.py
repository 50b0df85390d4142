"""The ``textdet`` command. A subcommand is imported only once the arguments have parsed."""

import argparse
import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import resources
from pathlib import Path

from textdet_torch import __version__
from textdet_torch.errors import TextDetError

FORMATS = ("jsonl", "coco", "icdar", "icdar2015", "names")


@contextmanager
def one_line_errors() -> Iterator[None]:
    """End with the cause on one line and status 2, or quietly if the reader has gone away."""
    try:
        yield
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        sys.exit(130)
    except (TextDetError, OSError) as error:
        print("error:", " ".join(str(error).split("\n")), file=sys.stderr)
        sys.exit(2)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="textdet", description="Find words in images.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    model_help = "a model file (default: the shipped word model)"

    detect = commands.add_parser("detect", help="find the words in files, folders or globs")
    add = detect.add_argument
    add(
        "inputs",
        nargs="*",
        metavar="INPUT",
        help="a file, folder or glob; - reads paths from stdin",
    )
    add("--list", action="append", default=[], metavar="FILE", help="a file of paths, one a line")
    add("--out", type=Path, metavar="FILE", help="where results go (default: standard output)")
    add("--format", choices=FORMATS, default="jsonl", help="names lists the images that hold text")
    existing = detect.add_mutually_exclusive_group().add_argument
    existing("--resume", action="store_true", help="finish an interrupted run into --out")
    existing("--overwrite", action="store_true", help="replace an existing --out")
    add("--draw", type=Path, metavar="DIR", help="save each image with its boxes")
    add("--heat-maps", type=Path, metavar="DIR", help="save each image's heat map")
    add("--crops", type=Path, metavar="DIR", help="save each word, turned level")
    add("--model", default="pretrained", metavar="FILE", help=model_help)
    add("--threshold", type=float, help="the least score, 0 to 1 (default: the model's own)")
    add("--scales", choices=("mser", "fixed"), default="mser", help="fixed scans everything")
    add("--stride", type=int, choices=(1, 2), default=1, help="2 speeds up the linear model")
    add("--backend", choices=("auto", "plain", "fused"), default="auto", help="plain is PyTorch")
    add("--device", default="auto", metavar="auto|cpu|cuda")
    add("--workers", type=int, help="threads that decode and detect (default: one a core)")
    add("--ray", nargs="?", const="", metavar="ADDRESS", help="run on Ray, by default a local one")

    export = commands.add_parser("export", help="write a model's network as ONNX")
    export.add_argument("--out", type=Path, required=True, metavar="FILE")
    export.add_argument("--model", default="pretrained", metavar="FILE", help=model_help)

    demo = commands.add_parser("demo", help="draw the words found in a generated scene")
    demo.add_argument("--out", type=Path, default=Path("outputs/demo.jpg"), metavar="FILE")

    commands.add_parser("train", help="train a model; takes Hydra overrides such as vocab=200")
    commands.add_parser("evaluate", help="score a model; takes Hydra overrides such as scales=mser")
    return parser


def main() -> None:
    """Run the subcommand that ``sys.argv`` names."""
    if sys.argv[1:2] in (["train"], ["evaluate"]):
        from textdet_torch.cli.experiments import launch

        launch(sys.argv.pop(1), Path(str(resources.files("textdet_torch.conf"))))
        return
    arguments = _parser().parse_args()
    logging.basicConfig(format="%(message)s")
    warnings.filterwarnings("ignore", module="PIL")  # A file that fails gets an error row.
    with one_line_errors():
        if arguments.command == "detect":
            from textdet_torch.cli.detect import detect

            sys.exit(detect(arguments))
        elif arguments.command == "export":
            from textdet_torch.models.export import export_onnx

            export_onnx(arguments.model, arguments.out)
        else:
            from textdet_torch.cli.demo import demo

            demo(arguments.out)
        print(f"Wrote {arguments.out}", file=sys.stderr)
