"""What CPU kernels are written in: numbers, SIMD vectors, pointers and loops.

As in Triton, a kernel's Python runs once, and each operation records an LLVM instruction. Python's
own loops and lists therefore unroll, which is what keeps a block of sums in registers.
"""

import math
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, NoReturn, TypeAlias

from llvmlite import ir

FLOAT, INDEX = ir.FloatType(), ir.IntType(64)
UINT8, INT16, INT32 = map(ir.IntType, (8, 16, 32))

FAULT = "fault"  # The global that a checked kernel sets when it reaches outside an array.

Number: TypeAlias = "Value | float"
Index: TypeAlias = "Value | int"

builder: ContextVar[ir.IRBuilder] = ContextVar("builder")


def _operator(on_floats: str, on_integers: str, swapped: bool = False) -> Callable[..., "Value"]:
    def emit(self: "Value", other: Number) -> "Value":
        operands = self._paired(other)[:: -1 if swapped else 1]
        if self.kind == FLOAT:  # Lets a product and a sum become one instruction.
            return Value(getattr(builder.get(), on_floats)(*operands, flags=["contract"]))
        return Value(getattr(builder.get(), on_integers)(*operands))

    return emit


class Value:
    """A scalar or a vector. Scalars and Python numbers broadcast; types do not convert."""

    def __init__(self, node: Any) -> None:
        self.node = node
        self.lanes: int = getattr(node.type, "count", 1)
        self.kind = getattr(node.type, "element", node.type)

    __add__ = __radd__ = _operator("fadd", "add")
    __mul__ = __rmul__ = _operator("fmul", "mul")
    __sub__, __rsub__ = _operator("fsub", "sub"), _operator("fsub", "sub", swapped=True)
    __truediv__, __rtruediv__ = _operator("fdiv", ""), _operator("fdiv", "", swapped=True)
    __floordiv__, __mod__ = _operator("", "udiv"), _operator("", "urem")

    __lshift__ = _operator("", "shl")
    __rshift__ = _operator("", "ashr")
    __and__ = _operator("", "and_")

    def __bool__(self) -> NoReturn:
        raise TypeError("a kernel's values are not known while it is being recorded")

    def __eq__(self, other: object) -> NoReturn:
        self.__bool__()

    def _paired(self, other: Number) -> list[Any]:
        other = other if isinstance(other, Value) else constant(other, self.kind)
        return [value.repeat(max(self.lanes, other.lanes)).node for value in (self, other)]

    def repeat(self, lanes: int) -> "Value":
        """A scalar in each of ``lanes`` lanes."""
        if lanes == self.lanes:
            return self
        single = Value(builder.get().bitcast(self.node, ir.VectorType(self.kind, 1)))
        return single._shuffled(single, [0] * lanes)

    def __getitem__(self, lanes: slice) -> "Value":
        return self._shuffled(self, list(range(self.lanes)[lanes]))

    def interleave(self, other: "Value") -> "Value":
        """A lane of each in turn."""
        order = [lane + side for lane in range(self.lanes) for side in (0, self.lanes)]
        return self._shuffled(other, order)

    def _shuffled(self, other: "Value", order: list[int]) -> "Value":
        mask = ir.VectorType(INT32, len(order))(order)
        return Value(builder.get().shuffle_vector(self.node, other.node, mask))

    def to(self, kind: Any) -> "Value":
        """Convert. Floats are rounded, and must fit. Bytes are unsigned, other integers signed."""
        emit = builder.get()
        target = _shaped(kind, self.lanes)
        if self.kind == FLOAT:
            whole = emit.fptosi(self._function("rint").node, _shaped(INT32, self.lanes))
            return Value(emit.trunc(whole, target))
        if kind == FLOAT:
            return Value((emit.uitofp if self.kind == UINT8 else emit.sitofp)(self.node, target))
        return Value((emit.zext if self.kind == UINT8 else emit.sext)(self.node, target))

    def view(self, kind: Any) -> "Value":
        """The same bits as another type."""
        lanes = self.lanes * _bits(self.kind) // _bits(kind)
        return Value(builder.get().bitcast(self.node, _shaped(kind, lanes)))

    def maximum(self, other: Number) -> "Value":
        """The larger in each lane."""
        return self._chosen(">", other)

    def minimum(self, other: Number) -> "Value":
        """The smaller in each lane."""
        return self._chosen("<", other)

    def _chosen(self, relation: str, other: Number) -> "Value":
        emit, operands = builder.get(), self._paired(other)
        compare = emit.fcmp_ordered if self.kind == FLOAT else emit.icmp_signed
        return Value(emit.select(compare(relation, *operands), *operands))

    def reduce(self, combine: Callable[["Value", "Value"], "Value"]) -> "Value":
        """Combine a power of two of lanes into a scalar."""
        if self.lanes == 1:
            return Value(builder.get().bitcast(self.node, self.kind))
        return combine(self[: self.lanes // 2], self[self.lanes // 2 :]).reduce(combine)

    def abs(self) -> "Value":
        """Of floats."""
        return self._function("fabs")

    def sqrt(self) -> "Value":
        """Of floats."""
        return self._function("sqrt")

    def log(self) -> "Value":
        """Of positive floats, to six digits. LLVM's own would call the C library for each lane."""
        exponent = (self.view(INT32) - 0x3F3504F3) >> 23  # Leaves a factor within a root of 2 of 1.
        factor = (self.view(INT32) - (exponent << 23)).view(FLOAT)
        ratio = (factor - 1) / (factor + 1)
        square = ratio * ratio
        series = ratio * (2 + square * (2 / 3 + square * (2 / 5 + square * (2 / 7))))
        return series + exponent.to(FLOAT) * math.log(2)

    def _function(self, name: str) -> "Value":
        return intrinsic(f"llvm.{name}.{f'v{self.lanes}' * (self.lanes > 1)}f32", self)


def intrinsic(name: str, *values: Value) -> Value:
    """Call one of LLVM's functions whose result has its first argument's type."""
    emit, types = builder.get(), [value.node.type for value in values]
    declared = emit.module.globals.get(name)
    function = declared or ir.Function(emit.module, ir.FunctionType(types[0], types), name)
    return Value(emit.call(function, [value.node for value in values]))


def _bits(kind: Any) -> int:
    return getattr(kind, "width", 32)


def _shaped(kind: Any, lanes: int) -> Any:
    return ir.VectorType(kind, lanes) if lanes > 1 else kind


def constant(number: float, kind: Any = FLOAT, lanes: int = 1) -> Value:
    """``number`` in every lane."""
    return Value(kind(number)).repeat(lanes)


def index(number: Index) -> Value:
    """``number`` as a value, if it is not one yet."""
    return number if isinstance(number, Value) else constant(number, INDEX)


class Pointer:
    """A place in an array; adding moves it by elements.

    In a checked kernel, ``bounds`` are the addresses of the array's start and end.
    """

    def __init__(self, node: Any, bounds: tuple[Any, ...] = ()) -> None:
        self.node, self.bounds = node, bounds
        self.kind = node.type.pointee

    def __add__(self, offset: Index) -> "Pointer":
        return Pointer(builder.get().gep(self.node, [index(offset).node]), self.bounds)

    def view(self, kind: Any) -> "Pointer":
        """The same place, read as another type."""
        return Pointer(builder.get().bitcast(self.node, kind.as_pointer()), self.bounds)

    def first(self, count: Index) -> "Pointer":
        """The same place, as an array of only ``count`` elements."""
        if not self.bounds:
            return self
        start, end = self._address(), (self + count)._address()
        return Pointer(
            self.node,
            (start.maximum(Value(self.bounds[0])).node, end.minimum(Value(self.bounds[1])).node),
        )

    def load(self, lanes: int = 1) -> Value:
        """The next ``lanes`` elements."""
        return Value(builder.get().load(self._holding(lanes), align=1))

    def store(self, value: Value) -> None:
        """The reverse of :meth:`load`."""
        if value.kind != self.kind:
            raise TypeError(f"cannot store {value.kind} in an array of {self.kind}")
        builder.get().store(value.node, self._holding(value.lanes), align=1)

    def _address(self) -> Value:
        return Value(builder.get().ptrtoint(self.node, INDEX))

    def _holding(self, lanes: int) -> Any:
        """The place as a vector's. Out of bounds, a fault is noted and a spare one given."""
        emit, kind = builder.get(), _shaped(self.kind, lanes)
        if not self.bounds:
            return self.view(kind).node
        early = emit.icmp_signed("<", self._address().node, self.bounds[0])
        outside = emit.or_(
            early, emit.icmp_signed(">", (self + lanes)._address().node, self.bounds[1])
        )
        with emit.if_then(outside, likely=False):
            emit.store(INDEX(1), emit.module.globals[FAULT])
        return emit.select(
            outside, _on_stack(self.kind, lanes).view(kind).node, self.view(kind).node
        )


def _on_stack(kind: Any, count: int) -> Pointer:
    emit = builder.get()
    with emit.goto_entry_block():
        node = emit.alloca(ir.ArrayType(kind, count))
    node.align = 64  # On a cache-line boundary, loads run at twice the rate.
    return Pointer(node).view(kind)


def local_array(kind: Any, count: int) -> Pointer:
    """Room on the stack."""
    array = _on_stack(kind, count)
    if FAULT not in builder.get().module.globals:
        return array
    return Pointer(array.node, (array._address().node, (array + count)._address().node))


class Variable:
    """Holds a value that changes from one turn of a :func:`loop` to the next."""

    def __init__(self, value: Value) -> None:
        self._place, self._lanes = _on_stack(value.kind, value.lanes), value.lanes
        self.value = value

    @property
    def value(self) -> Value:
        """What was last set."""
        return self._place.load(self._lanes)

    @value.setter
    def value(self, value: Value) -> None:
        self._place.store(value)


def loop(stop: Index, step: int = 1) -> Iterator[Value]:
    """Like ``range(0, stop, step)`` when the kernel runs."""
    emit, counter = builder.get(), Variable(index(0))
    check, body, after = (emit.append_basic_block() for _ in range(3))
    emit.branch(check)
    emit.position_at_end(check)
    emit.cbranch(emit.icmp_signed("<", counter.value.node, index(stop).node), body, after)
    emit.position_at_end(body)
    yield counter.value
    counter.value += step
    emit.branch(check)
    emit.position_at_end(after)


def shared_loop(counters: Pointer, count: Value) -> Iterator[Value]:
    """Like :func:`loop`, but each turn goes to whichever thread asks first.

    It ends when all turns have, so no thread waits for one that has yet to arrive. ``counters``
    is 16 zeros that the threads share.
    """
    emit = builder.get()
    ask, body, wait, after = (emit.append_basic_block() for _ in range(4))
    taken, finished = counters._holding(1), (counters + 8)._holding(1)
    emit.branch(ask)
    emit.position_at_end(ask)
    turn = emit.atomic_rmw("add", taken, INDEX(1), "monotonic")
    emit.cbranch(emit.icmp_signed("<", turn, count.node), body, wait)
    emit.position_at_end(body)
    yield Value(turn)
    emit.atomic_rmw("add", finished, INDEX(1), "release")
    emit.branch(ask)
    emit.position_at_end(wait)
    done = emit.load_atomic(finished, "acquire", 8)
    emit.cbranch(emit.icmp_signed("<", done, count.node), wait, after)
    emit.position_at_end(after)
