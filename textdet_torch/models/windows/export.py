"""A window network as ONNX: grey pixels in, window scores out."""

import torch

from textdet_torch.models.export import OnnxForm
from textdet_torch.models.windows.network import WINDOW, WindowNetwork


def onnx_form(network: WindowNetwork) -> OnnxForm:
    """The network as it is."""
    example = torch.zeros(2, 1, 3 * WINDOW + 1, 4 * WINDOW + 1)
    return OnnxForm(network, example, {0: "batch", 2: "height", 3: "width"}, "pixels", ["scores"])
