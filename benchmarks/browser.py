"""Screenshots of code, tables and terminals from a real browser, with a box on each token's ink.

The text is Python's own library. Chromium opens only local files, with its networking off.
"""

import html
import json
import keyword
import os
import re
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path

import numpy as np

from textdet_torch.data.sample import Sample
from textdet_torch.geometry.boxes import to_outlines
from textdet_torch.sources.pages import read_image

_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --hide-scrollbars --window-size=1280,900"
).split()
_THEMES = [  # The ground, the text, and other colours.
    ("#fff", "#1f2328", "#cf222e #0550ae #6e7781 #8250df"),
    ("#1e1e1e", "#d4d4d4", "#569cd6 #ce9178 #6a9955 #dcdcaa"),
    ("#fdf6e3", "#586e75", "#268bd2 #859900 #93a1a1 #cb4b16"),
    ("#000", "#ccc", "#3b78ff #16c60c #e74856 #c19c00"),
]
_MEASURE = """<script>
const boxes = [...document.querySelectorAll("t")].map(t => t.getBoundingClientRect())
  .map(r => [r.left, r.top, r.right, r.bottom]);
document.title = JSON.stringify(boxes);
</script>"""


def screenshots(folder: Path, seed: int, count: int = 24) -> list[Sample]:
    """They are kept in ``folder``. Without Chromium there are none."""
    if not (browser := shutil.which("chromium") or shutil.which("google-chrome")):
        return []
    folder.mkdir(parents=True, exist_ok=True)
    samples = []
    for number in range(count):
        image = folder.resolve() / f"{seed}-{number}.png"
        if not (labels := image.with_suffix(".npy")).exists():
            np.save(
                labels,
                _shoot(
                    browser,
                    _page(np.random.default_rng([seed, number]), number),
                    image,
                    1 + (number % 5 == 4),
                ),
            )
        samples.append(Sample(image.name, image, to_outlines(np.load(labels))))
    return samples


def _page(rng: np.random.Generator, number: int) -> str:
    ground, text, colours = _THEMES[number // 3 % len(_THEMES)]
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    source = (
        rng.choice([f for f in files if f.stat().st_size > 40_000]).read_text("utf-8").splitlines()
    )
    start, palette = rng.integers(100, len(source) - 100), colours.split()

    def tokens(line: str, colour: str = "") -> str:
        def marked(token: re.Match[str]) -> str:
            own = (
                palette[0]
                if keyword.iskeyword(token[0])
                else palette[1]
                if token[0][0] in "'\""
                else colour
            )
            return f'<t style="color:{own}">{html.escape(token[0])}</t>'

        return re.sub(r"\S+", marked, line)

    def cell(column: int) -> str:
        word, value = rng.choice(files).stem, rng.normal() * 10 ** (column % 5)
        return tokens(
            [word, f"{value:.2f}", f"{rng.integers(10)}", f"{value:+.1%}", f"{value:,.0f}"][
                column % 5
            ]
        )

    if number % 3 == 0:
        lines = enumerate(source[start : start + 80], start)
        body = "\n".join(
            f"{tokens(f'{n:4}', palette[2])}  {tokens(line, palette[2] * ('#' in line))}"
            for n, line in lines
        )
    elif number % 3 == 1:
        columns = rng.permutation(11)
        rows = ("".join(f"<td>{cell(column)}</td>" for column in columns) for _ in range(50))
        body = f"<table><tr>{'</tr><tr>'.join(rows)}</tr></table>"
    else:
        listed = [
            f"-rw-r--r-- 1 root root {f.stat().st_size:7} Mar {n % 28 + 1:2} 09:{n:02} {f.name}"
            for n, f in enumerate(rng.choice(files, 22))
        ]
        found = [
            f"lib/{n}.py:{n + start}:{line}"
            for n, line in enumerate(source[start : start + 50])
            if line
        ]
        lines = [
            "user@host:~/src$ ls -l | head",
            *listed,
            "user@host:~/src$ grep -rn . lib",
            *found,
        ]
        body = "\n".join(tokens(line, palette[1] * line.startswith("user")) for line in lines)
    faces = ["sans-serif", "serif", "Arial"] if number % 3 == 1 else ["monospace", "Courier New"]
    font = f"{rng.integers(11, 17)}px/{rng.uniform(1.2, 1.5):.2f} {rng.choice(faces)}"
    style = f"body{{background:{ground};color:{text};font:{font};white-space:pre}}"
    style += "table{font:inherit;border-collapse:collapse}"
    style += "td{border:1px solid #8886;padding:2px 8px}"
    return f"<!doctype html><meta charset=utf-8><style>{style}</style><body>{body}{_MEASURE}"


def _shoot(browser: str, page: str, image: Path, density: int) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "page.html")).write_text(page, "utf-8")
        flags = [
            *_FLAGS,
            "--host-resolver-rules=MAP * ~NOTFOUND",
            f"--user-data-dir={folder}",
            f"--force-device-scale-factor={density}",
        ]
        flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
        command = [browser, *flags, f"--screenshot={image}", "--dump-dom", file.as_uri()]
        document = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    rectangles = np.array(json.loads(document.partition("<title>")[2].partition("</title>")[0]))
    pixels, boxes = read_image(image).astype(int), []
    for x0, y0, x1, y1 in (rectangles * density).round().astype(int).tolist():
        rows, columns = (np.abs(pixels[y0:y1, x0:x1] - pixels[0, 0]).max(axis=2) > 40).nonzero()
        if len(rows):  # Tokens at the window's edge count for what shows of them.
            boxes.append(
                [x0 + columns.min(), y0 + rows.min(), x0 + columns.max() + 1, y0 + rows.max() + 1]
            )
    return np.array(boxes)
