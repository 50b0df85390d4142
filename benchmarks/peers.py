"""Detectors, each as a function from an image's path to its outlines.

The others are for benchmarks only; ``docs/results.md`` says how to install them.
"""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from textdet_torch import TextDetector
from textdet_torch.geometry.boxes import to_outlines
from textdet_torch.models.checkpoint import Checkpoint
from textdet_torch.models.export import export_onnx

Peer = Callable[[Path | bytes], np.ndarray]


def ours(detector: TextDetector, **options: str) -> Peer:
    """``detect``."""
    return lambda path: detector.detect(path, **options).outlines


def ours_in_onnx(checkpoint: Checkpoint) -> Peer:
    """The exported graph in ONNX Runtime."""
    import onnxruntime

    with tempfile.TemporaryDirectory() as folder:
        export_onnx(checkpoint, file := Path(folder, "words.onnx"), overwrite=False)
        session = onnxruntime.InferenceSession(file)
    return lambda path: session.run(["outlines"], {"image": _read(path, cv2.IMREAD_COLOR_RGB)})[0]


def _read(source: Path | bytes, flags: int = cv2.IMREAD_COLOR) -> np.ndarray:
    data = source if isinstance(source, bytes) else source.read_bytes()
    return cv2.imdecode(np.frombuffer(data, np.uint8), flags)


def _polygons(found: object) -> np.ndarray:
    return np.array([] if found is None else found, np.float32).reshape(-1, 4, 2)


def pp_ocr_v4_mobile(threads: int = -1) -> Peer:
    """Detection only, with the long side at most 640."""
    from rapidocr_onnxruntime import RapidOCR
    from rapidocr_onnxruntime.ch_ppocr_det.utils import DetPreProcess

    engine = RapidOCR(intra_op_num_threads=threads, det_limit_type="max", det_limit_side_len=640)
    # The package replaces a limit on the long side with one of its own, of 960 or more.
    detector = engine.text_det
    detector.get_preprocess = lambda _: DetPreProcess(640, "max", detector.mean, detector.std)
    # OpenCV's decoder and the bare detector are the peer's fastest way from a file to boxes.
    return lambda path: _polygons(detector(_read(path))[0])


def rapid_ocr() -> Any:
    """PP-OCRv6 small's whole pipeline, with RapidOCR's defaults."""
    from rapidocr import RapidOCR

    return RapidOCR(params={"Global.log_level": "error"})


def pp_ocr_v6_small() -> Peer:
    """Its detection only."""
    engine = rapid_ocr()
    return lambda path: _polygons(engine(path, use_cls=False, use_rec=False).boxes)


def stroke_width_transform() -> Peer:
    """OpenCV's (contrib) version of Epshtein's detector, for both polarities at a side of 640."""
    detect = cv2.text.detectTextSWT

    def find(path: Path) -> np.ndarray:
        image = _read(path)
        factor = min(1, 640 / max(image.shape))
        image = cv2.resize(image, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)
        chains = [detect(image, dark_on_light)[2] for dark_on_light in (True, False)]
        found = np.vstack([np.reshape([] if part is None else part, (-1, 4)) for part in chains])
        return to_outlines(np.hstack([found[:, :2], found[:, :2] + found[:, 2:]]) / factor)

    return find
