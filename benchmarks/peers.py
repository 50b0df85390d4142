"""Other detectors, each as a function from an image's path to (n, 4, 2) polygons.

They are for benchmarks only; ``docs/results.md`` says how to install them.
"""

import logging
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from textdet_torch.geometry.boxes import to_polygons

Peer = Callable[[Path], np.ndarray]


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
    return lambda path: _polygons(detector(cv2.imread(str(path)))[0])


def pp_ocr_v6_small() -> Peer:
    """Detection only, with RapidOCR's defaults."""
    from rapidocr import RapidOCR

    engine = RapidOCR()
    logging.getLogger("RapidOCR").setLevel(logging.ERROR)
    return lambda path: _polygons(engine(str(path), use_cls=False, use_rec=False).boxes)


def stroke_width_transform() -> Peer:
    """OpenCV's (contrib) version of Epshtein's detector, for both polarities at a side of 640."""
    detect = cv2.text.detectTextSWT

    def find(path: Path) -> np.ndarray:
        image = cv2.imread(str(path))
        factor = min(1, 640 / max(image.shape))
        image = cv2.resize(image, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)
        chains = [detect(image, dark_on_light)[2] for dark_on_light in (True, False)]
        found = np.vstack([np.reshape([] if part is None else part, (-1, 4)) for part in chains])
        return to_polygons(np.hstack([found[:, :2], found[:, :2] + found[:, 2:]]) / factor)

    return find
