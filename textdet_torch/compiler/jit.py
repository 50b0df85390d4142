"""Compiles functions written with :mod:`vectors` for this processor, on their first call.

It uses llvmlite, Numba's back end, directly: a kernel is then ready in a fraction of a second with
no cache on disk, where Numba needs seconds.
"""

import ctypes
import threading
from collections.abc import Callable
from functools import cache, wraps
from itertools import chain, islice
from typing import Any, TypeAlias

import numpy as np
from llvmlite import binding, ir

from textdet_torch.compiler.vectors import (
    FLOAT,
    INDEX,
    INT16,
    UINT8,
    Pointer,
    Value,
    builder,
    index,
)

PROCESSOR = binding.get_host_cpu_name()
FEATURES = binding.get_host_cpu_features()

Signature: TypeAlias = tuple[str, ...]  # Each array's dtype code, or "" for an integer.

_KINDS = {"f": FLOAT, "B": UINT8, "h": INT16, "l": INDEX, "q": INDEX}
_COMPILER_LOCK = threading.Lock()


def has_avx2() -> bool:
    """Whether 16-bit products are faster than float ones."""
    return bool(FEATURES.get("avx2"))


def has_avx512() -> bool:
    """Whether there are 32 registers of 16 floats. Kernels size their blocks by it."""
    return bool(FEATURES.get("avx512bw"))


def kernel(function: Callable[..., Value | None]) -> Callable[..., float]:
    """Make ``function`` callable with arrays and integers, which it sees as pointers and values.

    Keyword arguments are constants, and each set of them is compiled once. The call releases the
    GIL, and returns the function's float, or 0.
    """

    @wraps(function)
    def call(*arguments: np.ndarray | int, **constants: Any) -> float:
        signature = tuple(a.dtype.char if isinstance(a, np.ndarray) else "" for a in arguments)
        with _COMPILER_LOCK:
            compiled = _compile(function, signature, **constants)
        return compiled(*(a.ctypes.data if isinstance(a, np.ndarray) else a for a in arguments))

    return call


def subroutine(function: Callable[..., None]) -> Callable[..., None]:
    """Record ``function`` once in a kernel, however often it is used, so that it compiles soon.

    It takes pointers, values, integers and named tuples of those.
    """

    @wraps(function)
    def call(*arguments: Any) -> None:
        @wraps(function)
        def regrouped(*flat: Any) -> None:
            parts = iter(flat)
            function(
                *(
                    type(a)(*islice(parts, len(a))) if isinstance(a, tuple) else next(parts)
                    for a in arguments
                )
            )

        emit, name = builder.get(), function.__name__
        flat = chain.from_iterable(a if isinstance(a, tuple) else [a] for a in arguments)
        nodes = [(a if isinstance(a, Pointer) else index(a)).node for a in flat]
        if name not in emit.module.globals:
            types = [node.type for node in nodes]
            _record(emit.module, regrouped, types).attributes.add("noinline")
        emit.call(emit.module.globals[name], nodes)

    return call


def _record(module: Any, function: Callable[..., Any], types: list[Any], **constants: Any) -> Any:
    recorded = ir.Function(module, ir.FunctionType(FLOAT, types), function.__name__)
    entry, body = recorded.append_basic_block(), recorded.append_basic_block()
    ir.IRBuilder(entry).branch(body)  # The entry block is kept for local arrays.
    token = builder.set(ir.IRBuilder(body))
    try:
        values = (Pointer(a) if a.type.is_pointer else Value(a) for a in recorded.args)
        result = function(*values, **constants)
        builder.get().ret(FLOAT(0) if result is None else result.node)
    finally:
        builder.reset(token)
    return recorded


def optimised(function: Callable[..., Any], signature: Signature, **constants: Any) -> Any:
    """``function`` as an LLVM module, and the target machine that it is meant for."""
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    target = binding.Target.from_default_triple()
    machine = target.create_target_machine(PROCESSOR, FEATURES.flatten(), jit=True)
    source = ir.Module()
    source.triple, source.data_layout = machine.triple, str(machine.target_data)
    types = [_KINDS[code].as_pointer() if code else INDEX for code in signature]
    _record(source, function, types, **constants)
    module = binding.parse_assembly(str(source), binding.create_context())
    module.verify()
    passes = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(1))
    passes.getModulePassManager().run(module, passes)
    return module, machine


@cache
def _compile(function: Callable[..., Any], signature: Signature, **constants: Any) -> Any:
    engine = binding.create_mcjit_compiler(*optimised(function, signature, **constants))
    engine.finalize_object()
    c_types = [ctypes.c_void_p if code else ctypes.c_int64 for code in signature]
    prototype = ctypes.CFUNCTYPE(ctypes.c_float, *c_types)
    compiled: Any = prototype(engine.get_function_address(function.__name__))
    compiled.engine = engine  # It owns the machine code.
    return compiled
