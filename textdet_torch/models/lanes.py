"""A few SIMD operations for Numba, which does not keep a block of sums in registers by itself."""

from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

# Six values of this many floats, and one being loaded, fit the register file.
LANES = 64 if binding.get_host_cpu_features().get("avx512f") else 16

_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name=f"Lanes{LANES}")


_lanes = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.gep(data, [arguments[1]])


def _repeated(builder: Any, scalar: Any) -> Any:
    first = builder.insert_element(ir.Constant(_VECTOR, None), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def _call(builder: Any, name: str, *arguments: Any) -> Any:
    kind = ir.FunctionType(_VECTOR, [_VECTOR] * len(arguments))
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32")
    return builder.call(function, arguments, fastmath=("nnan", "nsz"))


def _elementwise(emit: Callable[..., Any]) -> Callable[..., Any]:
    return lambda context, builder, signature, arguments: emit(builder, *arguments)


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """``LANES`` floats of a contiguous array, from flat ``index`` on. Bounds are not checked."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        return builder.load(builder.bitcast(address, _VECTOR.as_pointer()), align=4)

    return _lanes(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """The reverse of :func:`load`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments)
        builder.store(arguments[2], builder.bitcast(address, _VECTOR.as_pointer()), align=4)

    return types.void(array, types.intp, _lanes), emit


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """``value`` in every lane."""
    return _lanes(types.float32), _elementwise(_repeated)


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """``a * b + c``."""
    return _lanes(a, b, c), _elementwise(lambda builder, *abc: _call(builder, "fmuladd", *abc))


@intrinsic
def rsqrt(_: Any, a: Any) -> Any:
    """``1 / sqrt(a)``."""
    return _lanes(a), _elementwise(lambda b, x: b.fdiv(_VECTOR(1.0), _call(b, "sqrt", x)))


@intrinsic
def shrink(_: Any, a: Any, amount: Any) -> Any:
    """``max(0, |a| - amount)``."""

    def emit(builder: Any, x: Any, by: Any) -> Any:
        return _call(builder, "maxnum", builder.fsub(_call(builder, "fabs", x), by), _VECTOR(0.0))

    return _lanes(a, amount), _elementwise(emit)
