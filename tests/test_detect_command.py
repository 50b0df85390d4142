import io
import json
import os
import resource
import signal
import subprocess
import time
import zipfile
from pathlib import Path

import numpy as np
import pytest
from helpers import COMMAND, ENVIRONMENT, ROOT
from PIL import Image

from textdet_torch.data.folder import folder
from textdet_torch.geometry.boxes import to_boxes
from textdet_torch.models.checkpoint import Checkpoint

NAMES = ["photos/a/same.png", "photos/b/same.png", "photos/blank.JPG", "photos/é 文, x=1 [2].png"]


@pytest.fixture
def photos(tmp_path, sign):
    for name in NAMES:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (Image.new("L", (50, 40)) if "blank" in name else sign[0]).save(tmp_path / name)
    (tmp_path / "photos/notes.txt").write_text("not an image")
    return tmp_path / "photos"


def rows(text):
    return [json.loads(line) for line in text.splitlines()]


def names(text):
    return [row["image"] for row in rows(text)]


def test_a_folder_gives_the_words_of_detect(textdet, photos, detector):
    status, out, err = textdet("detect", "photos")
    assert (status, names(out)) == (0, NAMES)
    assert "4 images, 15 words, 0 failed, 1 other files skipped" in err
    row, words = rows(out)[0], detector.detect(NAMES[0])
    assert list(row) == ["image", "width", "height", "words"]
    for key, expected in zip(
        row["words"][0],
        (words.boxes, words.polygons, words.scores, words.lines, words.blocks),
        strict=True,
    ):
        np.testing.assert_allclose([word[key] for word in row["words"]], expected, atol=0.06)


def test_globs_lists_and_repeats(textdet, photos, monkeypatch):
    assert names(textdet("detect", "photos/**/same.*", "./photos/a", NAMES[3])[1]) == [
        *NAMES[:2],
        NAMES[3],
    ]
    listing = f"\ufeff{NAMES[3]}\r\n\r\n{NAMES[0]}\r\n".encode()
    Path("list").write_bytes(listing)
    assert names(textdet("detect", "--list", "list")[1]) == [NAMES[3], NAMES[0]]
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(listing)))
    assert names(textdet("detect", "-")[1]) == [NAMES[3], NAMES[0]]


def test_odd_folders_lose_nothing(textdet, photos):
    os.symlink(photos, photos / "a/loop")
    os.mkfifo(photos / "pipe.jpg")
    (photos / "b/same.png").rename(photos / os.fsdecode(b"b/\xff no suffix"))
    assert names(textdet("detect", "photos")[1]) == [
        NAMES[0],
        "photos/b/\udcff no suffix",
        *NAMES[2:],
    ]


def test_bad_files_get_error_rows_and_the_run_goes_on(textdet, photos):
    Path("empty.jpg").touch()
    Path("cut.png").write_bytes(Path(NAMES[0]).read_bytes()[:3000])
    bad = ["empty.jpg", "cut.png", "missing.jpg", "photos/notes.txt", "none*.jpg"]
    status, out, _ = textdet("detect", *bad, NAMES[0])
    assert (status, names(out)) == (1, [*bad, NAMES[0]])
    assert [list(row) for row in rows(out)[:5]] == [["image", "error"]] * 5


def test_a_cut_off_tiff_does_not_pass_for_a_shorter_one(textdet, sign):
    sign[0].save("scan.tif", save_all=True, append_images=[sign[0]] * 2, compression="tiff_lzw")
    whole = Path("scan.tif").read_bytes()
    for share in (0.4, 0.7, 0.9):
        Path("scan.tif").write_bytes(whole[: int(share * len(whole))])
        assert textdet("detect", "scan.tif")[0] == 1


def test_pictures_of_inputs_with_one_name_stay_apart(textdet, photos):
    options = ["--draw", "photos/z", "--heat-maps", "heat", "--crops", "crops"]
    for _ in range(2):  # The second run must not take the first one's pictures for input.
        assert names(textdet("detect", "photos", *options)[1]) == NAMES
    assert len(list(Path("photos/z").iterdir())) == len(list(Path("heat").iterdir())) == 4
    assert len(list(Path("crops").glob("*/*.png"))) == 15


def test_names_of_images_with_text(textdet, photos):
    assert textdet("detect", "photos", "--format", "names")[1].splitlines() == [
        *NAMES[:2],
        NAMES[3],
    ]


@pytest.mark.parametrize("kind", ["jsonl", "coco"])
def test_output_can_be_trained_on(textdet, photos, detector, kind):
    out = "photos/found." + kind.replace("coco", "json")
    assert textdet("detect", "photos", "--format", kind, "--out", out)[0] == 0
    assert Path(out).read_text() == textdet("detect", "photos", "--format", kind)[1]
    samples = folder(photos, None, 1, 0).test
    assert [len(sample.words) for sample in samples] == [5, 5, 0, 5]
    found = detector.detect(NAMES[0]).outlines
    np.testing.assert_allclose(to_boxes(samples[0].words), to_boxes(found), atol=0.1)


def test_icdar_submission(textdet, photos, detector):
    textdet("detect", "photos", "--format", "icdar", "--out", "submit.zip")
    with zipfile.ZipFile("submit.zip") as archive:
        assert len(set(archive.namelist())) == 4
        corners = np.loadtxt(archive.open("res_same.txt"), delimiter=",")
    np.testing.assert_allclose(corners, detector.detect(NAMES[0]).boxes - [0, 0, 1, 1], atol=0.6)


def test_resuming_from_any_byte_gives_the_same_file(textdet, photos, sign):
    sign[0].save("photos/c.tif", save_all=True, append_images=[sign[0]] * 2)
    Path("photos/broken.jpg").touch()
    command = ("detect", "photos", "--out", "out.jsonl", "--resume")
    assert textdet(*command)[0] == 1
    whole = Path("out.jsonl").read_bytes()
    assert [row.get("page") for row in rows(whole)] == [None] * 4 + [1, 2, 3, None]
    ends = [index + 1 for index, byte in enumerate(whole) if byte == 10]
    for length in [0, 9, ends[0] - 1, ends[3], ends[4], ends[5] + 30, len(whole)]:
        Path("out.jsonl").write_bytes(whole[:length])
        assert textdet(*command)[0] == 1
        assert Path("out.jsonl").read_bytes() == whole


def test_an_existing_output_is_protected(textdet, photos, linear):
    command = ("detect", "photos", "--out", "out.jsonl")
    textdet(*command)
    before = Path("out.jsonl").read_bytes()
    linear.save(Path("other"))
    for options, cause in [
        ((), "exists"),
        (("--resume", "--threshold", "0.2"), "another threshold"),
        (("--resume", "--model", "other"), "another model"),
        (("--resume", "--format", "coco"), "not written by this command"),
    ]:
        status, _, err = textdet(*command, *options)
        assert (status, cause in err, err.count("\n")) == (2, True, 1)
        assert Path("out.jsonl").read_bytes() == before
    assert textdet("detect", NAMES[0], "--out", "out.jsonl", "--overwrite")[0] == 0
    assert names(Path("out.jsonl").read_text()) == NAMES[:1]
    assert textdet("detect", "photos", "--out", "photos/notes.txt", "--resume")[0] == 2
    assert Path("photos/notes.txt").read_text() == "not an image"


@pytest.mark.parametrize("kind", ["jsonl", "coco", "icdar"])
def test_earlier_results_survive_a_run_that_cannot_start(textdet, photos, kind):
    options = ("--out", "old", "--format", kind, "--overwrite")
    textdet("detect", "photos", *options)
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    Path("empty").mkdir()
    for arguments in (["MISTYPED"], ["empty"], ["none*.png"], ["photos", "--model", "none"]):
        assert textdet("detect", *arguments, *options)[0] == 2
        assert before == {path: path.read_bytes() for path in before}


def test_resuming_keeps_corrections_and_redoes_replaced_images(textdet, photos):
    command = ("detect", "photos", "--out", "out.jsonl", "--resume")
    textdet(*command)
    corrected = [row | {"words": row["words"][:1]} for row in rows(Path("out.jsonl").read_text())]
    Path("out.jsonl").write_text("\ufeff" + "\r\n\r\n".join(map(json.dumps, corrected)))
    Path(NAMES[0]).write_bytes(Path(NAMES[0]).read_bytes())  # Only copied.
    Image.new("L", (30, 30)).save(NAMES[1])
    assert textdet(*command)[0] == 0
    found = [
        json.loads(line) for line in Path("out.jsonl").read_bytes().splitlines() if line.strip()
    ]
    assert found == [
        corrected[0],
        *corrected[2:],
        {"image": NAMES[1], "width": 30, "height": 30, "words": []},
    ]
    mistyped = Path("out.jsonl").read_bytes().rstrip().replace(b'"width": 30', b'"width" 30')
    Path("out.jsonl").write_bytes(mistyped)
    assert (textdet(*command)[0], Path("out.jsonl").read_bytes()) == (2, mistyped)


def test_a_run_of_format_1_can_be_resumed(textdet, photos):
    model = ROOT / "tests/format1/linear.safetensors"
    settings = dict.fromkeys(("threshold", "draw", "heat_maps", "crops"), "None") | {
        "scales": "mser"
    }
    settings |= {"model": Checkpoint.load(model).fingerprint, "format": "jsonl", "stride": "1"}
    Path("out.jsonl.run").write_text(json.dumps(settings | {"folder": os.getcwd()}, indent=2))
    Path("out.jsonl").write_text(
        json.dumps({"image": NAMES[0], "width": 1, "height": 1, "words": []}) + "\n"
    )
    assert textdet("detect", "photos", "--out", "out.jsonl", "--resume", "--model", model)[0] == 0
    assert [row["width"] for row in rows(Path("out.jsonl").read_text())] == [1, 520, 50, 520]


def test_overwriting_a_folder_of_results_leaves_none_of_the_old(textdet, photos):
    textdet("detect", "photos", "--format", "icdar", "--out", "found")
    Path("found/notes.txt").touch()
    textdet("detect", NAMES[2], "--format", "icdar", "--out", "found", "--overwrite")
    assert sorted(os.listdir("found")) == ["notes.txt", "res_blank.txt"]


def test_the_users_own_photographs_beside_the_pictures_are_read(textdet, photos):
    for _ in range(2):
        assert (
            names(textdet("detect", "photos", "--crops", "photos/a", "--draw", "photos/b")[1])
            == NAMES
        )


@pytest.mark.parametrize("pattern", ["photos", "photos/**/*.png", "photos/*/same.png"])
def test_a_closed_folder_gets_an_error_row(textdet, photos, monkeypatch, pattern):
    def closed(function):
        def call(path, *arguments, **options):
            if str(path).startswith("photos/a"):
                raise PermissionError(13, "Permission denied")
            return function(path, *arguments, **options)

        return call

    for name in ("scandir", "listdir", "lstat"):
        monkeypatch.setattr(os, name, closed(getattr(os, name)))
    status, out, _ = textdet("detect", pattern)
    assert (status, rows(out)[0]) == (
        1,
        {"image": "photos/a", "error": "cannot read the folder photos/a: Permission denied"},
    )
    assert NAMES[1] in names(out)


def test_lines_are_written_and_cropped_on_request(textdet, photos):
    (row,) = rows(textdet("detect", NAMES[0], "--level", "line", "--crops", "crops")[1])
    assert [entry["line"] for entry in row["words"]] == [0, 1]
    assert len(list(Path("crops").glob("*/*.png"))) == 2
    (row,) = rows(textdet("detect", NAMES[0], "--direction", "rtl")[1])
    assert row["words"][0]["box"][0] > row["words"][1]["box"][0]


def test_coco_names_its_images_from_their_folder(textdet, photos):
    document = json.loads(textdet("detect", photos, "--format", "coco")[1])
    assert [f"photos/{image['file_name']}" for image in document["images"]] == NAMES


@pytest.fixture
def many(tmp_path, sign):
    (tmp_path / "many").mkdir()
    sign[0].save(tmp_path / "one.png")
    for number in range(200):
        os.link(tmp_path / "one.png", tmp_path / f"many/{number:03}.png")
    return [f"many/{number:03}.png" for number in range(200)]


def start(*arguments, **options):
    command = [*COMMAND, "detect", "many", *arguments]
    options = {"env": ENVIRONMENT} | options
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options)


def wait_for_rows(process, path):
    deadline = time.monotonic() + 180
    while not (path.exists() and path.stat().st_size):
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize("fault", ["kill", "ctrl-c", "full disk"])
def test_resume_after_a_real_fault(textdet, many, fault):
    def prepare():
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if fault == "full disk":
            resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))

    process = start("--out", "out.jsonl", preexec_fn=prepare)
    if fault != "full disk":
        wait_for_rows(process, Path("out.jsonl"))
        process.send_signal(signal.SIGKILL if fault == "kill" else signal.SIGINT)
    assert "Traceback" not in process.communicate()[1]
    assert process.returncode == {"kill": -9, "ctrl-c": 130, "full disk": 2}[fault]
    assert Path("out.jsonl").read_text().count("\n") < len(many)
    assert textdet("detect", "many", "--out", "out.jsonl", "--resume")[0] == 0
    assert names(Path("out.jsonl").read_text()) == many


def test_a_closed_pipe_ends_quietly(textdet, many):
    process = start(stdout=subprocess.PIPE)
    process.stdout.readline()
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == ("", 141)


# Loaded by every Python process that Ray starts: it stops and records any attempt to reach out.
# It also dies of one image.
LOOPBACK_ONLY = """
import os, socket, sys
log = open(os.path.join(os.path.dirname(__file__), "refused"), "a")
def guard(event, arguments):
    if event == "open" and str(arguments[0]).endswith("deadly.png"):
        os._exit(9)
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if host not in (None, "localhost", "127.0.0.1", "::1", socket.gethostname()):
        print(host, sys.argv, file=log, flush=True)
        raise ConnectionRefusedError(host)
sys.addaudithook(guard)
"""


def children(pid):
    direct = [
        int(n)
        for path in Path(f"/proc/{pid}/task").glob("*/children")
        for n in path.read_text().split()
    ]
    return direct + [grandchild for child in direct for grandchild in children(child)]


def test_ray_survives_a_killed_worker_and_an_image_that_kills_it(textdet, many):
    pytest.importorskip("ray")
    Path("many/broken.jpg").touch()
    os.link("one.png", "many/deadly.png")
    Path("sitecustomize.py").write_text(LOOPBACK_ONLY)
    environment = ENVIRONMENT | {"PYTHONPATH": os.pathsep.join([os.getcwd(), str(ROOT)])}
    process = start("--out", "out.jsonl", "--device", "cpu", "--ray", env=environment)
    try:
        wait_for_rows(process, Path("out.jsonl"))
        titles = {pid: Path(f"/proc/{pid}/cmdline").read_text() for pid in children(process.pid)}
        os.kill(next(pid for pid, title in titles.items() if "MapWorker" in title), signal.SIGKILL)
        assert Path("out.jsonl").read_text().count("\n") < len(many)
        errors = process.communicate(timeout=240)[1]
    finally:
        process.kill()
    assert process.returncode == 1, errors
    assert Path("refused").read_text() == ""
    *same, last = Path("out.jsonl").read_text().splitlines()
    assert same == textdet("detect", "many")[1].splitlines()[:-1]
    assert json.loads(last) == {
        "image": "many/deadly.png",
        "error": "many/deadly.png killed its worker 3 times",
    }
