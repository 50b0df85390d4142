"""Whole jobs: reading order, lines, feeding a recogniser, and redaction.

    python benchmarks/jobs.py DIR [--pdfs FOLDER] [--split test] [--parts PART ...]

DIR is as for the scoreboard. FOLDER holds PDFs of several columns, with a text layer.
"""

import argparse
import re
import time
from collections import Counter
from pathlib import Path

import common
import numpy as np
import peers
import pypdfium2
from sets import Sets

from textdet_torch import TextDetector
from textdet_torch.data.sample import Sample
from textdet_torch.evaluation.protocols import pool
from textdet_torch.evaluation.word_scores import match_words
from textdet_torch.geometry import outlines
from textdet_torch.geometry.boxes import areas, intersections, to_outlines
from textdet_torch.geometry.masks import outline_mask
from textdet_torch.layout.reading_order import arrange
from textdet_torch.redaction import cover

PARTS = ("order", "lines", "reading", "redaction")
_PAGES_A_PDF = 8


def text_layer(page: pypdfium2.PdfPage, dpi: float) -> np.ndarray:
    """The (n, 4) boxes of a page's words, in the file's own order."""
    text, words, open_word = page.get_textpage(), [], False
    for index in range(text.count_chars()):
        letter = chr(pypdfium2.raw.FPDFText_GetUnicode(text, index))
        if not letter.isspace():
            left, bottom, right, top = text.get_charbox(index)
            words += [] if open_word else [[]]
            words[-1].append([left, page.get_height() - top, right, page.get_height() - bottom])
        open_word = not letter.isspace() and letter != "\x02"  # That ends a hyphenated line.
    return (
        np.array([[*np.min(w, axis=0)[:2], *np.max(w, axis=0)[2:]] for w in words]).reshape(-1, 4)
        * dpi
        / 72
    )


def neighbours_in_order(truth: np.ndarray, found: np.ndarray) -> tuple[int, int]:
    """Of the neighbouring pairs among the words that were found, how many we also give in a row."""
    shared = intersections(truth, found) / areas(truth).clip(1e-6)[:, None]
    place = shared.argmax(axis=1)[shared.max(axis=1) > 0.5]
    steps = np.diff(np.unique(place, return_inverse=True)[1])
    return int((steps == 1).sum()), int((steps != 0).sum())


def order(detector: TextDetector, folder: Path) -> str:
    rows, totals = [], np.zeros(2, int)
    for path in sorted(folder.glob("*.pdf")):
        document, counts = pypdfium2.PdfDocument(path), np.zeros(2, int)
        for number in range(min(len(document), _PAGES_A_PDF)):
            words, truth = detector.detect(path, page=number + 1), text_layer(document[number], 200)
            counts += neighbours_in_order(truth, words.boxes) if len(words) and len(truth) else 0
        rows.append([path.name, counts[1], f"{counts[0] / counts[1]:.3f}"])
        totals += counts
    rows.append(["All", totals[1], f"{totals[0] / totals[1]:.3f}"])
    return common.table(["PDF", "Neighbouring pairs", "In the text layer's order"], rows)


def growth() -> str:
    rows = []
    for count in (1000, 10_000, 100_000):
        line, word = np.divmod(np.arange(count), 6)
        column, row = np.divmod(line, round(count**0.5))
        x, y = 330 * column + 50 * word, 16 * row + 16 * (row // 9)
        polygons = to_outlines(np.column_stack([x, y, x + 45, y + 12]))
        rows.append([count, f"{1000 * common.seconds(lambda p=polygons: arrange(p), 3):.0f}"])
    return common.table(["Words", "ms to put in order"], rows)


def lines(detector: TextDetector, samples: list[Sample]) -> str:
    score = pool(match_words("iou", s, detector.detect(s.source).line_polygons) for s in samples)
    figures = (f"{value:.3f}" for value in (score.precision, score.recall, score.f))
    return common.table(
        ["Lines", "Precision", "Recall", "F"], [[f"MSRA-TD500 ({len(samples)} held out)", *figures]]
    )


def _bag(texts: object) -> Counter[str]:
    return Counter(re.findall(r"[a-z0-9]+", " ".join(texts or ()).lower()))


def reading(detector: TextDetector, sets: Sets) -> str:
    engine = peers.rapid_ocr()

    def ours(path: Path) -> list[str]:
        crops = [np.asarray(crop)[..., ::-1] for crop in detector.detect(path).line_crops()]
        return engine.recognize_txt(crops).txts if crops else []

    rows = []
    for name in ("icdar2013", "icdar2015", "total-text", "funsd"):
        samples = sets[name][:100]
        for label, read in (
            ("textdet's line crops", ours),
            ("RapidOCR's whole pipeline", lambda p: engine(p).txts),
        ):
            started = time.perf_counter()
            right = sum((_bag(read(s.source)) & _bag(s.texts)).total() for s in samples)
            took = (time.perf_counter() - started) / len(samples)
            total = sum(_bag(sample.texts).total() for sample in samples)
            rows.append(
                [f"{name} ({len(samples)})", label, f"{right / total:.3f}", f"{1000 * took:.0f}"]
            )
    return common.table(["Set", "PP-OCRv6's recogniser, fed by", "Words read right", "ms"], rows)


def redaction(detector: TextDetector, sets: Sets) -> str:
    rows, query = [], detector.redaction_query()
    for name in (
        "browser",
        "screens",
        "pages",
        "funsd",
        "icdar2013",
        "icdar2015",
        "total-text",
        "no-text",
    ):
        shares, needless = [], []
        for sample in sets[name]:
            pixels = sample.read()
            words = detector.detect(pixels, threshold=query.threshold, scales=query.scales)
            hidden = cover(pixels, words)
            for word in sample.words:
                x0, y0 = word.min(axis=0).clip(0).astype(int)
                part = hidden[y0 : int(word[:, 1].max()) + 1, x0 : int(word[:, 0].max()) + 1]
                inside = (
                    outline_mask((word - [x0, y0])[None], part.shape).view(bool)
                    if part.size
                    else part
                )
                shares.append(part[inside].mean() if inside.any() else 1)
            labels = outlines.join([sample.words, sample.ignored])
            near = outline_mask(outlines.grown(labels, outlines.sizes(labels) / 2), hidden.shape)
            needless.append((hidden > near).mean())
        leaks = [f"{np.mean(np.array(shares) < least):.2%}" if shares else "" for least in (1, 0.8)]
        rows.append([name, len(shares), *leaks, f"{np.mean(needless):.2%}"])
    return common.table(
        ["Set", "Words", "Not wholly hidden", "Over a fifth shows", "Covered needlessly"], rows
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("root", type=Path, metavar="DIR")
    parser.add_argument("--pdfs", type=Path, metavar="FOLDER")
    parser.add_argument("--split", choices=("validation", "test"), default="validation")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--model", default="pretrained", metavar="FILE")
    arguments = parser.parse_args()
    sets = Sets(arguments.root, arguments.split, common.KEPT)
    detector = TextDetector.load(arguments.model, "cpu")
    parts = {
        "order": lambda: (
            (order(detector, arguments.pdfs) + "\n" if arguments.pdfs else "") + growth()
        ),
        "lines": lambda: lines(detector, sets["msra-td500"]),
        "reading": lambda: reading(detector, sets),
        "redaction": lambda: redaction(detector, sets),
    }
    for part in arguments.parts:
        print(parts[part](), flush=True)


if __name__ == "__main__":
    main()
