"""A GPU that is really the CPU, but as strict as a card.

It refuses mixed devices, ``.numpy()`` and CPU generators, and a copy that does not block holds
rubbish until the stream is synchronised. It also counts what would be kernel launches.
"""

import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from types import SimpleNamespace
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

CARD = torch.device("cuda:0")
MAY_MIX = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "view_as", "expand_as"}
INDEXING = {"__getitem__", "__setitem__"}


class Card:
    def __init__(self):
        self.storages, self.launches, self.room = weakref.WeakSet(), 0, float("inf")
        self.local = threading.local()

    def holds(self, tensor):
        return tensor.untyped_storage() in self.storages

    def synchronize(self, *_):
        with torch._C.DisableTorchFunction(), torch.inference_mode():
            for target, source in vars(self.local).pop("pending", []):
                target.copy_(source)


class _Mode(TorchFunctionMode):
    def __init__(self, card):
        super().__init__()
        self.card = card

    def __torch_function__(self, function, types, args=(), kwargs=None):
        card, kwargs, name = self.card, dict(kwargs or {}), getattr(function, "__name__", "")
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        on_card = any(map(card.holds, tensors))
        if name == "__get__" and on_card:
            answers = {"device": CARD, "is_cuda": True, "is_cpu": False}
            if function.__self__.__name__ in answers:
                return answers[function.__self__.__name__]
        if name == "pin_memory":
            return args[0]
        if name in ("to", "cpu"):
            return self._move(name, args, kwargs)
        if name in ("numpy", "__array__"):
            if on_card and not kwargs.get("force"):
                raise TypeError("can't convert cuda:0 device type tensor to numpy")
            return function(*args, **kwargs)
        if name not in MAY_MIX:
            self._refuse_mixing(name, args, tensors, on_card)
        if kwargs.get("device") is not None:
            on_card, kwargs["device"] = torch.device(kwargs["device"]).type == "cuda", "cpu"
        if on_card and kwargs.get("generator") is not None:
            raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")
        kwargs.pop("pin_memory", None)
        before = {tensor.untyped_storage() for tensor in tensors}
        result = function(*args, **kwargs)
        if on_card:
            made = [r for r in tree_leaves(result) if isinstance(r, torch.Tensor)]
            new = [r for r in made if r.untyped_storage() not in before]
            card.launches += name == "__setitem__" or bool(made and (new or name.endswith("_")))
            if any(r.numel() > card.room for r in new):
                raise torch.OutOfMemoryError("CUDA out of memory")
            card.storages.update(r.untyped_storage() for r in new)
        return result

    def _refuse_mixing(self, name, args, tensors, on_card):
        if name in INDEXING:  # Indices may be on the CPU, and a slice may be set from there.
            indices = [t for t in tree_leaves(args[1]) if isinstance(t, torch.Tensor) and t.dim()]
            mixed = not self.card.holds(args[0]) and any(map(self.card.holds, indices))
        else:
            mixed = on_card and any(t.dim() and not self.card.holds(t) for t in tensors)
        if mixed:
            raise RuntimeError(f"{name}: expected all tensors to be on the same device")

    def _move(self, name, args, kwargs):
        card, tensor = self.card, args[0]
        if len(args) > 1 and isinstance(args[1], torch.Tensor):
            device, dtype, lazy = (
                CARD if card.holds(args[1]) else torch.device("cpu"),
                args[1].dtype,
                False,
            )
        else:
            options = {key: value for key, value in kwargs.items() if key != "copy"}
            device, dtype, lazy, _ = torch._C._nn._parse_to(
                *(args[1:] if name == "to" else ["cpu"]), **options
            )
        to_card = card.holds(tensor) if device is None else device.type == "cuda"
        moves = to_card != card.holds(tensor)
        layout = kwargs.get("memory_format", torch.preserve_format)
        result = tensor.to(dtype=dtype or tensor.dtype, copy=moves, memory_format=layout)
        if to_card:
            card.launches += result is not tensor
            card.storages.add(result.untyped_storage())
        elif moves and lazy:
            vars(card.local).setdefault("pending", []).append((result, result.clone()))
            result.fill_(77)
        return result


@contextmanager
def pretend_card(capability=(9, 0)):
    """PyTorch finds one GPU, in this thread and in the pools that it submits to."""
    card, submit = Card(), ThreadPoolExecutor.submit

    def submit_in_mode(pool, function, *arguments):
        def run():
            with _Mode(card):
                return function(*arguments)

        return submit(pool, run)

    answers = {
        "is_available": True,
        "device_count": 1,
        "current_device": 0,
        "get_device_capability": capability,
        "get_device_name": "Pretend card",
        "get_arch_list": ["sm_75", "sm_80", "sm_90", "compute_90"],
        "is_bf16_supported": False,
        "is_current_stream_capturing": False,
        "current_stream": SimpleNamespace(synchronize=card.synchronize),
        "device_of": nullcontext(),
    }
    with ExitStack() as stack:
        for name, answer in answers.items():
            stack.enter_context(patch.object(torch.cuda, name, lambda *_, a=answer, **__: a))
        stack.enter_context(patch.object(torch.cuda, "synchronize", card.synchronize))
        stack.enter_context(patch.object(torch.accelerator, "is_available", lambda: False))
        stack.enter_context(patch.object(ThreadPoolExecutor, "submit", submit_in_mode))
        stack.enter_context(_Mode(card))
        yield card
