"""What CPU kernels are written in: numbers, SIMD vectors, pointers and loops.

As in Triton, a kernel's Python runs once, and each operation records an LLVM instruction. Python's
own loops and lists therefore unroll, which is what keeps a block of sums in registers.
"""

from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, TypeAlias

from llvmlite import ir

FLOAT, INDEX = ir.FloatType(), ir.IntType(64)
UINT8, INT16, INT32 = map(ir.IntType, (8, 16, 32))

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
            return Value(emit.fptosi(self._intrinsic("rint").node, target))
        if kind == FLOAT:
            return Value((emit.uitofp if self.kind == UINT8 else emit.sitofp)(self.node, target))
        return Value((emit.zext if self.kind == UINT8 else emit.sext)(self.node, target))

    def view(self, kind: Any) -> "Value":
        """The same bits as integers of another width."""
        lanes = self.lanes * self.kind.width // kind.width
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
        return self._intrinsic("fabs")

    def sqrt(self) -> "Value":
        """Of floats."""
        return self._intrinsic("sqrt")

    def log(self) -> "Value":
        """Of floats."""
        return self._intrinsic("log")

    def _intrinsic(self, name: str) -> "Value":
        emit, kind = builder.get(), self.node.type
        name = f"llvm.{name}.{f'v{self.lanes}' * (self.lanes > 1)}f32"
        function = emit.module.globals.get(name) or ir.Function(
            emit.module, ir.FunctionType(kind, [kind]), name
        )
        return Value(emit.call(function, [self.node]))


def _shaped(kind: Any, lanes: int) -> Any:
    return ir.VectorType(kind, lanes) if lanes > 1 else kind


def constant(number: float, kind: Any = FLOAT, lanes: int = 1) -> Value:
    """``number`` in every lane."""
    return Value(kind(number)).repeat(lanes)


def index(number: Index) -> Value:
    """``number`` as a value, if it is not one yet."""
    return number if isinstance(number, Value) else constant(number, INDEX)


class Pointer:
    """A place in an array; adding moves it by elements. Bounds are not checked."""

    def __init__(self, node: Any) -> None:
        self.node = node
        self.kind = node.type.pointee

    def __add__(self, offset: Index) -> "Pointer":
        return Pointer(builder.get().gep(self.node, [index(offset).node]))

    def view(self, kind: Any) -> "Pointer":
        """The same place, read as another type."""
        return Pointer(builder.get().bitcast(self.node, kind.as_pointer()))

    def load(self, lanes: int = 1) -> Value:
        """The next ``lanes`` elements."""
        return Value(builder.get().load(self.view(_shaped(self.kind, lanes)).node, align=1))

    def store(self, value: Value) -> None:
        """The reverse of :meth:`load`."""
        assert value.kind == self.kind
        builder.get().store(value.node, self.view(value.node.type).node, align=1)


def local_array(kind: Any, count: int) -> Pointer:
    """Room on the stack, on a cache-line boundary, where loads run at twice the rate."""
    emit = builder.get()
    with emit.goto_entry_block():
        node = emit.alloca(ir.ArrayType(kind, count))
    node.align = 64
    return Pointer(node).view(kind)


class Variable:
    """Holds a value that changes from one turn of a :func:`loop` to the next."""

    def __init__(self, value: Value) -> None:
        self._place, self._lanes = local_array(value.kind, value.lanes), value.lanes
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
