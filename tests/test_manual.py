import io
import json
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, text_pdf, write_video, write_words

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SMALL = ["model.windows=200", "data.train_images=5", "data.test_images=2"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, _, anchor in re.findall(r"\]\((?!http)([^)#]*)(#([^)]*))?\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings
        ]


def test_the_files_that_the_architecture_names_exist():
    text = (ROOT / "docs/architecture.md").read_text().partition("## Checks")[0]
    names = re.findall(r"`([\w/]+(?:\.py|/))`", text)
    assert len(names) > 40
    for name in names:
        assert any((ROOT / "textdet_torch").rglob(name)), name


def examples(text):
    return re.findall(r"```(python|sh)\n(.*?)```", text, re.DOTALL)


def recipe(heading):
    return (ROOT / "docs/recipes.md").read_text().split(f"## {heading}\n")[1].split("\n## ")[0]


@pytest.fixture
def follow(textdet, sign, scenes, monkeypatch):
    """Runs a text's examples among the files that they name, and returns their variables."""
    for folder in ("photos", "labelled", "unlabelled"):
        Path(folder).mkdir()
    sign[0].save("photos/sign.jpg")
    for number, sample in enumerate(scenes.train[:5]):
        for folder in ("labelled", "unlabelled"):
            Path(f"{folder}/{number}.jpg").write_bytes(sample.source)
        lines = [",".join(map(str, word.ravel())) + ",word" for word in sample.words]
        Path(f"labelled/{number}.txt").write_text("\n".join(lines))

    def command(line):
        feed, _, command = line.rpartition("textdet ")
        Path("stdin").write_bytes(subprocess.check_output(feed.rstrip("| ") or ":", shell=True))
        arguments = command.replace('"', "").split()
        if arguments[0] == "train":
            arguments += ["model.steps=2"] if "model=words" in arguments else SMALL
        with open("stdin") as stdin:
            monkeypatch.setattr("sys.stdin", stdin)
            status, _, errors = textdet(*arguments)
        assert status == 0, (line, errors)

    def run(text):
        variables = {}
        assert examples(text)
        for language, code in examples(text):
            if language == "python":
                exec(code, variables)
            else:
                list(map(command, code.splitlines()))
        return variables

    return run


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if examples(page.read_text()) and page.stem != "recipes"],
    ids=lambda page: page.name,
)
def test_the_examples_run(page, follow):
    follow(page.read_text())


def test_reading_the_text(follow):
    pytest.importorskip("rapidocr")
    assert list(follow(recipe("Read the text"))["texts"]) == ["Fresh bread daily", "Open Sunday"]


def test_redacting_a_folder(follow, detector):
    follow(recipe("Redact a folder"))
    assert len(detector.detect("redacted/sign.jpg")) == 0


def test_pdfs(follow):
    text_pdf(Path("report.pdf"), ["First page", "Second"])
    follow(recipe("PDFs"))
    first, _ = map(json.loads, Path("report.jsonl").read_text().splitlines())
    assert first["words"][0]["box"][0] * 72 / first["dpi"] == pytest.approx(30, abs=3)
    assert len(list(Path("pages").iterdir())) == 2


def test_subtitles(follow):
    frame = write_words((640, 360), [("Corner shop", 60, 40, 40), ("Where were you", 180, 300, 30)])
    write_video("clip.mp4", frame, [0, 0.5, 1, 1.1])
    follow(recipe("Subtitles"))
    saved = sorted(path.name for path in Path().glob("subtitle-*"))
    assert saved == ["subtitle-000000.0-0.png", "subtitle-000001.0-0.png"]


def test_the_web_service(follow):
    app, statuses = follow(recipe("A web service"))["app"], []

    def post(body):
        request = {"wsgi.input": io.BytesIO(body), "CONTENT_LENGTH": str(len(body))}
        return json.loads(b"".join(app(request, lambda status, _: statuses.append(status))))

    assert len(post(Path("photos/sign.jpg").read_bytes())["words"]) == 5
    assert "not an image" in post(b"photos/sign.jpg")["error"]
    assert statuses == ["200 OK", "400 Bad Request"]


def test_onnx_runs_with_neither_pytorch_nor_this_package(follow, exported, sign):
    (_, command), (_, code) = examples(recipe("Run without PyTorch"))
    Path(command.split()[-1]).write_bytes(exported.read_bytes())
    (packages := Path("packages")).mkdir()
    for path in Path(sysconfig.get_path("purelib")).iterdir():
        if path.name.startswith(("numpy", "cv2", "opencv", "onnxruntime")):
            (packages / path.name).symlink_to(path)
    program = f"import sys; sys.path.append('packages')\n{code}print(polygons.tolist())"
    output = subprocess.check_output([sys.executable, "-I", "-S", "-c", program])
    assert len(code.splitlines()) <= 5
    found = np.sort(np.array(json.loads(output)).mean(axis=1), axis=0)
    np.testing.assert_allclose(found, np.sort(sign[1].reshape(-1, 2, 2).mean(1), axis=0), atol=5)


def test_labelling_and_fine_tuning(follow):
    follow(recipe("Label and fine-tune"))
    assert Path("tuned.safetensors").exists()
