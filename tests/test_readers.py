import json
import logging

import numpy as np
import pytest
from helpers import DATA, arc, needs_data
from PIL import Image

from textdet_torch import TextDetError
from textdet_torch.data import datasets
from textdet_torch.data.folder import folder
from textdet_torch.data.sample import Sample, split_by_image
from textdet_torch.geometry.boxes import to_boxes
from textdet_torch.geometry.outlines import areas as outline_areas
from textdet_torch.geometry.outlines import frames, from_frames

WORD = [10, 20, 50, 30]
CORNERS = [[10, 20], [50, 20], [50, 30], [10, 30]]


def xml(rectangle='x="10" y="20" width="40" height="10"', size='x="100" y="60"', inside=""):
    return (
        f"<tagset>\n<image><imageName>images\\A.JPG</imageName><Resolution {size}/>\n"
        f"<taggedRectangles><taggedRectangle {rectangle}>{inside}</taggedRectangle>"
        "</taggedRectangles></image>\n</tagset>\n"
    )


def coco(bbox=(10, 20, 40, 10), size=(100, 60), **more):
    image = {"id": 7, "file_name": "images\\a.jpg", "width": size[0], "height": size[1]}
    return json.dumps({"images": [image], "annotations": [{"image_id": 7, "bbox": bbox} | more]})


def labelme(label="word"):
    shape = {"label": label, "shape_type": "rectangle", "points": [[50, 30], [10, 20]]}
    return json.dumps({"imagePath": "..\\images\\a.jpg", "shapes": [shape]})


def paddle(text="a, b"):
    return f"images/a.jpg\t{json.dumps([{'transcription': text, 'points': CORNERS}])}\n"


def json_line(**more):
    word = {"box": WORD, "polygon": CORNERS} | more
    return json.dumps({"image": "/elsewhere/a.jpg", "width": 100, "height": 60, "words": [word]})


def cvat(shape='<box label="text" xtl="10.00" ytl="20.00" xbr="50.00" ybr="30.00"/>'):
    image = f'<image name="images/a.jpg" width="100" height="60">{shape}<tag/></image>'
    return f"<annotations>\n{image}</annotations>"


def voc(
    shape="<bndbox><xmin>11</xmin><ymin>21</ymin><xmax>50</xmax><ymax>30</ymax></bndbox>",
    difficult=0,
):
    size = "<size><width>100</width><height>60</height></size>"
    thing = f"<object><name>text</name><difficult>{difficult}</difficult>{shape}</object>"
    return f"<annotation>\n{size}{thing}</annotation>"


def label_studio(text="word", **more):
    value = {"x": 10, "y": 100 / 3, "width": 40, "height": 100 / 6} | more
    common = {"id": "r", "original_width": 100, "original_height": 60}
    result = [
        common | {"type": "rectangle", "value": value},
        common | {"type": "textarea", "value": value | {"text": [text]}},
    ]
    return json.dumps(
        [{"data": {"ocr": "/data/upload/1/0a1b2c3d-a.jpg"}, "annotations": [{"result": result}]}]
    )


def funsd(text="word"):
    return json.dumps({"form": [{"box": [0, 0, 90, 50], "words": [{"box": WORD, "text": text}]}]})


FILES = {
    "cvat": ("annotations.xml", cvat()),
    "cvat polygon": ("annotations.xml", cvat('<polygon points="50,20;50,30;10,30;10,20"/>')),
    "voc": ("Annotations/a.xml", voc()),
    "label studio": ("project.json", label_studio()),
    "funsd": ("annotations/a.json", funsd()),
    "yolo prediction": ("labels/a.txt", f"0 0.3 {25 / 60} 0.4 {10 / 60} 0.87\n"),
    "coco with flags as text": ("all.json", coco(iscrowd="0", ignore="false")),
    "icdar2013": ("gt/gt_a.txt", '10, 20, 49, 29, "1,000"\n'),
    "icdar2013 from a spreadsheet": ("gt/gt_a.txt", '"10";" 20";"49";"29";"word"\n'),
    "icdar2013 with spaces": ("images/a.txt", '10 20 49 29 "a \\"b\\""\n'),
    "icdar2015": ("gt/gt_a.txt", "10,20,50,20,50,30,10,30,2,5\n"),
    "icdar2015 anticlockwise": ("gt/a.TXT", "50,30,50,20,10,20,10,30,word\n"),
    "xml": ("train.xml", xml()),
    "msra": ("images/a.gt", "0 0 10 20 40 10 0.0\n"),
    "yolo": ("labels/a.txt", f"0 0.3 {25 / 60} 0.4 {10 / 60}\n"),
    "yolo polygon": ("labels/a.txt", f"3 0.1 {1 / 3} 0.5 {1 / 3} 0.5 0.5 0.1 0.5\n"),
    "coco": ("annotations/all.json", coco()),
    "coco polygon": ("all.json", coco((0, 0, 1, 1), segmentation=[np.ravel(CORNERS).tolist()])),
    "labelme": ("labels/a.json", labelme()),
    "paddle": ("Label.txt", paddle()),
    "jsonl": ("rows.jsonl", json_line()),
}


def read(root, files, orientation=1, kind=None):
    """Lay out an image that shows as 100x60, and read its annotation."""
    (root / "images").mkdir(exist_ok=True)
    exif = Image.Exif()
    exif[274] = orientation
    Image.new("RGB", (60, 100) if orientation > 4 else (100, 60)).save(
        root / "images/a.JPG", exif=exif
    )
    for name, text in files:
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_bytes(text.encode())
    (sample,) = folder(root, kind, 1, 0).test
    return sample


@pytest.mark.parametrize("messy", [False, True])
@pytest.mark.parametrize("case", FILES)
def test_every_format_reads_clean_or_as_windows_saves_it(tmp_path, case, messy):
    name, text = FILES[case]
    text = "\ufeff" + (text + "\n").replace("\n", "\r\n\r\n") if messy else text
    np.testing.assert_allclose(read(tmp_path, [(name, text)]).words, [CORNERS], atol=1e-4)


@pytest.mark.parametrize("case", [case for case in FILES if case != "msra"])
def test_formats_in_upright_pixels_with_an_exif_orientation(tmp_path, case):
    np.testing.assert_allclose(read(tmp_path, [FILES[case]], 6).words, [CORNERS], atol=1e-4)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_msra_boxes_follow_the_stored_pixels(tmp_path, orientation):
    stored = np.zeros((100, 60) if orientation > 4 else (60, 100), np.uint8)
    stored[20:30, 10:50] = 255
    sample = read(tmp_path, [FILES["msra"]], orientation)
    exif = Image.open(sample.source).getexif()
    Image.fromarray(stored).save(sample.source, exif=exif, quality=100)
    rows, columns = (sample.read()[..., 0] > 128).nonzero()
    expected = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
    assert to_boxes(sample.words).tolist() == [expected]
    assert outline_areas(sample.words) == 400


@pytest.mark.parametrize(
    "file", [("a.json", coco(size=(60, 100))), ("a.xml", xml(size='x="60" y="100"'))]
)
def test_a_stated_size_can_show_that_boxes_are_in_stored_pixels(tmp_path, file):
    assert to_boxes(read(tmp_path, [file], 6).words).tolist() == [[70, 10, 80, 50]]


def test_msra_angles_turn_about_the_centre(tmp_path):
    found = frames(read(tmp_path, [("a.gt", "0 0 10 20 40 10 0.3")]).words)
    np.testing.assert_allclose(np.column_stack(found), [[30, 25, 40, 10, 0.3]], atol=1e-4)


SIXTY = from_frames(np.array([[30, 25]]), np.array([[40, 10]]), np.radians([60]))[0].astype(float)
CURVE = (arc() - [150, 70]) / 5 + [30, 10]


def flat(points, separator=","):
    return separator.join(map(str, np.ravel(points)))


@pytest.mark.parametrize(
    "file",
    [
        ("gt_a.txt", flat(SIXTY) + ",word"),
        ("a.gt", f"0 0 10 20 40 10 {np.pi / 3}"),
        ("a.txt", "0 " + flat(np.roll(SIXTY, 1, axis=0) / [100, 60], " ")),
        ("a.json", coco(segmentation=[SIXTY[::-1].ravel().tolist()])),
        ("a.json", coco(attributes={"rotation": 60})),
        ("a.xml", cvat('<box xtl="10" ytl="20" xbr="50" ybr="30" rotation="60.00"/>')),
        (
            "a.xml",
            voc(
                "<robndbox><cx>30</cx><cy>25</cy><w>40</w><h>10</h>"
                f"<angle>{np.pi / 3}</angle></robndbox>"
            ),
        ),
        ("a.json", label_studio(x=SIXTY[0, 0], y=SIXTY[0, 1] / 0.6, rotation=60)),
    ],
)
def test_a_steep_word_keeps_its_angle_and_sides(tmp_path, file):
    np.testing.assert_allclose(read(tmp_path, [file]).words, [SIXTY], atol=1e-3)


def test_a_word_upside_down_stays_so_where_the_format_orders_its_corners(tmp_path):
    upside_down = np.roll(CORNERS, 2, axis=0)
    np.testing.assert_array_equal(
        read(tmp_path, [("a.txt", flat(upside_down) + ",x")]).words, [upside_down]
    )


@pytest.mark.parametrize("points", [CURVE, CURVE[[0, 3, 6, 7, 10, 13]]], ids=["14", "6"])
@pytest.mark.parametrize("ending", ["", ",word", ",1999", ",a,b"])
def test_an_outline_keeps_all_its_points(tmp_path, points, ending):
    np.testing.assert_allclose(
        read(tmp_path, [("a.jpg.txt", flat(points) + ending)]).words, [points]
    )


@pytest.mark.parametrize(
    "text", ["1,000", "1,000,000", "2,500,300", "3,000 won", "Latin,7", "0.93"]
)
def test_a_number_after_four_corners_is_the_word(tmp_path, text):
    np.testing.assert_array_equal(
        read(tmp_path, [("a.txt", f"{flat(CORNERS)},{text}")]).words, [CORNERS]
    )


def test_total_texts_triangles_and_stray_clicks(tmp_path):
    sample = read(
        tmp_path, [("a.jpg.txt", f"{flat(CORNERS)},a\n" * 3 + "1,1,9,1,9,9,###\n5,5,###")]
    )
    assert (len(sample.words), to_boxes(sample.ignored).tolist()) == (3, [[1, 1, 9, 9]])


def test_au_mstrs_labels_belong_to_their_own_folder(tmp_path):
    for level, script in enumerate(("Bengali", "Latin")):
        (tmp_path / script / "GT").mkdir(parents=True)
        Image.new("L", (100, 60), level).save(tmp_path / script / f"img_00{level}.png")
        for number in range(2):
            (tmp_path / script / f"GT/GT00{number}.txt").write_text(
                f"{flat(CORNERS, ', ')}\n" * (1 + level)
            )
    found = [(sample.name, len(sample.words)) for sample in folder(tmp_path, None, 1, 0).test]
    assert found == [("Bengali/img_000.png", 1), ("Latin/img_001.png", 2)]


def test_yolo_follows_links_and_takes_an_unlabelled_image_for_background(tmp_path):
    for name in ("elsewhere", "set/labels"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "set/images").symlink_to(tmp_path / "elsewhere")
    for level in range(2):
        Image.new("L", (100, 60), level).save(tmp_path / f"elsewhere/{level}.png")
    (tmp_path / "set/labels/0.txt").write_text("0 0.5 0.5 0.2 0.2")
    assert [sample.is_text_free for sample in folder(tmp_path / "set", None, 1, 0).test] == [
        False,
        True,
    ]


@pytest.mark.parametrize(
    "file",
    [
        ("gt_a.txt", '10 20 49 29 "###"'),
        ("gt_a.txt", "10,20,50,20,50,30,10,30,###"),
        ("gt_a.txt", "10,20,50,20,50,30,10,30,Latin,###"),
        ("a.xml", cvat().replace('"text"', '"###"')),
        ("a.xml", voc(difficult=1)),
        ("a.json", label_studio("###")),
        ("a.json", funsd(" ")),
        ("a.gt", "0 1 10 20 40 10 0"),
        ("a.xml", xml(inside="<tag>###</tag>")),
        ("a.json", coco(iscrowd=1)),
        ("a.json", labelme("###")),
        ("Label.txt", paddle("###")),
        ("rows.jsonl", json_line(ignore=True)),
    ],
)
def test_dont_cares(tmp_path, file):
    sample = read(tmp_path, [file])
    assert (len(sample.words), to_boxes(sample.ignored).tolist()) == (0, [WORD])


def test_boxes_past_the_edge_are_cut(tmp_path):
    assert to_boxes(read(tmp_path, [("a.txt", "-5 20 120 29 x")]).words).tolist() == [
        [0, 20, 100, 30]
    ]


def test_character_cuts(tmp_path):
    sample = read(tmp_path, [("a.xml", xml(inside="<segmentation><xOff>15</xOff></segmentation>"))])
    assert to_boxes(sample.characters).tolist() == [[10, 20, 25, 30], [25, 20, 50, 30]]


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (("gt_a.txt", "1 2 9 9 a\n\n1 2 x 9 b"), r"gt_a.txt:3: .*'x'"),
        (("gt_a.txt", "1 2 9 9 a\n1 2 9"), "gt_a.txt:2: expected 4 numbers"),
        (("gt_a.txt", "30 2 9 9 a"), "gt_a.txt:1: .*negative size"),
        (("gt_a.txt", "1 2 nan 9 a"), "gt_a.txt:1: .*finite"),
        (("gt_a.txt", "1 2 9 9 a\n" * 3 + "10,20,50,20,50,30,10,30,b"), "gt_a.txt:4: .*8 numbers"),
        (("gt_a.txt", "500 500 600 600 a"), "outside its 100x60"),
        (("a.xml", xml('x="1" y="2" width="3"')), "a.xml:3: 'height' is missing"),
        (("a.xml", xml()[:-9]), "a.xml:4"),
        (("a.xml", '<!DOCTYPE t [<!ENTITY e "x">]>' + xml()), "entity e is not allowed"),
        (("a.json", coco(size=(200, 120))), "annotated at 200x120"),
        (("a.json", coco(bbox=(1, 2))), "a.json: annotation 1"),
        (("a.json", coco()[:-3]), "a.json: .*line 1"),
        (("rows.jsonl", json_line(box=[0, 0, 9, 9])), "rows.jsonl:1: .*disagree"),
        (("Label.txt", paddle().replace("a.jpg", "b.jpg")), "Label.txt:1: .*no image images/b.jpg"),
        (("notes.md", ""), "no annotations"),
    ],
)
def test_faults_name_the_file_line_and_cause(tmp_path, file, cause):
    with pytest.raises(TextDetError, match=cause):
        read(tmp_path, [file])


def test_two_formats_need_a_choice(tmp_path):
    files = [FILES["yolo"], ("a.json", coco((1, 2, 3, 4)))]
    with pytest.raises(TextDetError, match=r"data\.format="):
        read(tmp_path, files)
    assert to_boxes(read(tmp_path, files, kind="coco").words).tolist() == [[1, 2, 4, 6]]


def test_an_unannotated_image_is_reported_but_an_empty_file_means_no_text(tmp_path, caplog):
    Image.new("L", (9, 9)).save(tmp_path / "lonely.png")
    with caplog.at_level(logging.WARNING):
        assert read(tmp_path, [("gt_a.txt", "")]).is_text_free
    assert "lonely.png" in caplog.text


def test_a_given_split_is_kept_though_names_repeat(tmp_path):
    for level, split in enumerate(("train", "val")):
        for kind in ("images", "labels"):
            (tmp_path / kind / split).mkdir(parents=True)
        Image.new("L", (100, 60), level).save(tmp_path / "images" / split / "1.png")
        (tmp_path / "labels" / split / "1.txt").write_text("0 0.5 0.5 0.2 0.2\n" * (level + 1))
    dataset = folder(tmp_path, None, 0.2, 0)
    found = [(sample.name, len(sample.words)) for sample in dataset.train + dataset.test]
    assert found == [("images/train/1.png", 1), ("images/val/1.png", 2)]


def test_a_seeded_split_keeps_duplicates_together():
    samples = [Sample(str(n), bytes([n % 10])) for n in range(30)]
    rest, held = split_by_image(samples, 0.3, seed=1)
    assert (len(rest), len(held)) == (21, 9)
    assert {s.source for s in rest}.isdisjoint(s.source for s in held)
    assert set(split_by_image(samples[::-1], 0.3, seed=1)[1]) == set(held)


def test_icdar2013_as_distributed(tmp_path):
    for name in ("Task12_Images", "Task1_GT", "Task2_GT"):
        (tmp_path / f"Challenge2_Training_{name}").mkdir()
    Image.new("L", (100, 60)).save(tmp_path / "Challenge2_Training_Task12_Images/7.jpg")
    (tmp_path / "Challenge2_Training_Task1_GT/gt_7.txt").write_text('10 20 49 29 "ab"\n')
    characters = '1 2 3 15 25 10 20 24 29 "a"\n\n#1 2 3 75 45 70 40 79 49 " "\n'
    (tmp_path / "Challenge2_Training_Task2_GT/7_GT.txt").write_text(characters)
    (sample,) = datasets.icdar2013(tmp_path).train
    found = to_boxes(np.vstack([sample.words, sample.characters, sample.ignored]))
    assert found.tolist() == [WORD, [10, 20, 25, 30], [70, 40, 80, 50]]


@needs_data
def test_icdar2003_as_distributed():
    dataset = datasets.icdar2003(DATA / "icdar2003")
    assert (len(dataset.train), len(dataset.test)) == (250, 249)
    assert sum(len(sample.words) for sample in dataset.train) == 1156


@needs_data
def test_the_shipped_model_saw_no_icdar_test_image(detector):
    paths = [*(DATA / "icdar2013/images").iterdir()]
    for line in (DATA / "icdar2013/images.tsv").read_text().splitlines():
        paths += [DATA / line.split("\t")[1]] if "Test" in line.split("\t")[0] else []
    test = [Sample("", path) for path in paths] + datasets.icdar2003(DATA / "icdar2003").test
    assert len(detector.checkpoint.images) > 800
    assert detector.checkpoint.images.isdisjoint(sample.digest for sample in test)
