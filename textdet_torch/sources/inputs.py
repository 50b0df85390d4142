"""What callers may hand over as an image, and how a file among those is opened."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, TypeAlias

import numpy as np
import torch
from PIL import Image

from textdet_torch.errors import ImageError

File: TypeAlias = str | os.PathLike[str] | bytes
ImageSource: TypeAlias = File | Image.Image | np.ndarray | torch.Tensor


def is_file(source: object) -> bool:
    """Whether ``source`` is a path or a file's bytes."""
    return isinstance(source, str | os.PathLike | bytes)


def name_of(source: object) -> str:
    """What messages call it."""
    return os.fspath(source) if isinstance(source, str | os.PathLike) else "the image"


def open_file(source: File) -> BinaryIO:
    """Decoders get this and not a name: they would map the file, and crash if it shrank."""
    return io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb")


@contextmanager
def faults_named(name: str) -> Iterator[None]:
    """Report any failure in the block as an ``ImageError`` that names the input."""
    try:
        yield
    except Image.DecompressionBombError as error:
        limit = 2e-6 * (Image.MAX_IMAGE_PIXELS or 0)
        raise ImageError(
            f"cannot read {name}: it is over the limit of {limit:.3g} megapixels, "
            "which is twice Pillow's Image.MAX_IMAGE_PIXELS"
        ) from error
    except Exception as error:  # Decoders report damage with many exception types.
        cause = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
        raise ImageError(f"cannot read {name}: {cause}") from error
