"""Compiles functions written with :mod:`vectors` for this processor, on their first call.

It uses llvmlite directly, so that a kernel is ready in a fraction of a second with no cache on
disk. With the variable ``TEXTDET_CHECK_BOUNDS=1``, kernels check every load and store.
"""

import ctypes
import operator
import os
import threading
from collections.abc import Callable, Iterator
from functools import cache, wraps
from inspect import signature
from itertools import islice
from typing import Annotated, Any, TypeAlias, get_args

import numpy as np
from llvmlite import binding, ir

from textdet_torch.compiler.vectors import (
    FAULT,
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
CHECK_BOUNDS = os.environ.get("TEXTDET_CHECK_BOUNDS") == "1"

KINDS = {"uint8": UINT8, "int16": INT16, "int64": INDEX, "float32": FLOAT}
Bytes: TypeAlias = Annotated[Pointer, "uint8"]
Shorts: TypeAlias = Annotated[Pointer, "int16"]
Indices: TypeAlias = Annotated[Pointer, "int64"]
Floats: TypeAlias = Annotated[Pointer, "float32"]


def has_avx2() -> bool:
    """Whether 16-bit products are faster than float ones."""
    return bool(FEATURES.get("avx2"))


def has_avx512() -> bool:
    """Whether there are 32 registers of 16 floats. Kernels size their blocks by it."""
    return bool(FEATURES.get("avx512bw"))


def has_byte_products() -> bool:
    """Whether VNNI multiplies bytes, twice as many a cycle as 16-bit integers."""
    return bool(FEATURES.get("avx512vnni" if has_avx512() else "avxvnni"))


def kernel(function: Callable[..., Value | None]) -> Callable[..., float]:
    """Make ``function`` callable with arrays and integers, which it sees as pointers and values.

    An array must be contiguous and of the type that its annotation names. Keyword arguments are
    constants, and each set of them is compiled once. The call releases the GIL, and returns the
    function's float, or 0.
    """
    dtypes = _dtypes(function)

    @wraps(function)
    def call(*arguments: Any, **constants: Any) -> float:
        flat = []
        for (name, dtype), argument in zip(dtypes.items(), arguments, strict=True):
            if dtype is None:
                flat.append(operator.index(argument))
            elif (
                isinstance(argument, np.ndarray)
                and argument.dtype == dtype
                and argument.flags.c_contiguous
            ):
                address = argument.ctypes.data
                flat += [address, address, address + argument.nbytes] if CHECK_BOUNDS else [address]
            else:
                raise TypeError(f"{function.__name__} needs {name} as a contiguous {dtype} array")
        with _compiler_lock(os.getpid()):
            compiled = _compile(function, CHECK_BOUNDS, **constants)
        result: float = compiled(*flat)
        if CHECK_BOUNDS and compiled.fault.value:
            compiled.fault.value = 0
            raise IndexError(f"{function.__name__} reached outside an array")
        return result

    return call


@cache
def _compiler_lock(process: int) -> threading.Lock:
    return threading.Lock()


def _dtypes(function: Callable[..., Any]) -> dict[str, str | None]:
    """For each argument, an array's type, or ``None`` for an integer."""
    parameters = [p for p in signature(function).parameters.values() if p.kind != p.KEYWORD_ONLY]
    return {
        p.name: None if p.annotation is Value else get_args(p.annotation)[1] for p in parameters
    }


def subroutine(function: Callable[..., None]) -> Callable[..., None]:
    """Record ``function`` once for each set of types and keywords, so that a kernel compiles soon.

    It takes pointers, values, integers and named tuples of those.
    """

    @wraps(function)
    def call(*arguments: Any, **constants: Any) -> None:
        emit, nodes = builder.get(), list(_nodes(arguments))
        types = [node.type for node in nodes]
        name = f"{function.__name__} {constants} {' '.join(map(str, types))}"
        if name not in emit.module.globals:
            recorded = ir.Function(emit.module, ir.FunctionType(FLOAT, types), name)
            recorded.attributes.add("noinline")
            _record(recorded, function, _like(arguments, iter(recorded.args)), constants)
        emit.call(emit.module.globals[name], nodes)

    return call


def _nodes(argument: Any) -> Iterator[Any]:
    if isinstance(argument, tuple):
        for part in argument:
            yield from _nodes(part)
    else:
        yield from (
            (argument.node, *argument.bounds)
            if isinstance(argument, Pointer)
            else [index(argument).node]
        )


def _like(argument: Any, nodes: Iterator[Any]) -> Any:
    """The reverse of :func:`_nodes`."""
    if isinstance(argument, tuple):
        parts = [_like(part, nodes) for part in argument]
        return getattr(argument, "_make", tuple)(parts)
    if isinstance(argument, Pointer):
        return Pointer(next(nodes), tuple(islice(nodes, len(argument.bounds))))
    return Value(next(nodes))


def _record(recorded: Any, function: Callable[..., Any], arguments: Any, constants: Any) -> None:
    entry, body = recorded.append_basic_block(), recorded.append_basic_block()
    ir.IRBuilder(entry).branch(body)  # The entry block is kept for local arrays.
    token = builder.set(ir.IRBuilder(body))
    try:
        result = function(*arguments, **constants)
        builder.get().ret(FLOAT(0) if result is None else result.node)
    finally:
        builder.reset(token)


def optimised(function: Callable[..., Any], checked: bool, **constants: Any) -> Any:
    """``function`` as an LLVM module, and the target machine that it is meant for."""
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    target = binding.Target.from_default_triple()
    machine = target.create_target_machine(PROCESSOR, FEATURES.flatten(), jit=True)
    source = ir.Module()
    source.triple, source.data_layout = machine.triple, str(machine.target_data)
    if checked:
        ir.GlobalVariable(source, INDEX, FAULT).initializer = INDEX(0)
    dtypes, bounds = _dtypes(function).values(), [INDEX] * 2 * checked
    types = [t for d in dtypes for t in ([KINDS[d].as_pointer(), *bounds] if d else [INDEX])]
    recorded = ir.Function(source, ir.FunctionType(FLOAT, types), function.__name__)
    nodes = iter(recorded.args)
    arguments = [
        Pointer(next(nodes), tuple(islice(nodes, len(bounds)))) if d else Value(next(nodes))
        for d in dtypes
    ]
    _record(recorded, function, arguments, constants)
    module = binding.parse_assembly(str(source), binding.create_context())
    module.verify()
    passes = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(1))
    passes.getModulePassManager().run(module, passes)
    return module, machine


@cache
def _compile(function: Callable[..., Any], checked: bool, **constants: Any) -> Any:
    engine = binding.create_mcjit_compiler(*optimised(function, checked, **constants))
    engine.finalize_object()
    count = sum(3 if dtype and checked else 1 for dtype in _dtypes(function).values())
    prototype = ctypes.CFUNCTYPE(ctypes.c_float, *[ctypes.c_int64] * count)
    compiled: Any = prototype(engine.get_function_address(function.__name__))
    compiled.engine = engine  # It owns the machine code.
    if checked:
        compiled.fault = ctypes.c_int64.from_address(engine.get_global_value_address(FAULT))
    return compiled
