"""Vectors of 32 numbers as values inside numba functions.

numba's own vectoriser cannot keep a row of running sums in registers, which is most of the work of growing a tree or
counting a kinship. These are LLVM's generic vectors, so they compile to whatever instructions the CPU has.
No access checks its bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 32

_intrinsic: Callable[..., Any] = intrinsic  # numba's own annotation counts the typing context as an argument.


class Lanes(types.Type):
    def __init__(self, dtype: types.Type) -> None:
        self.dtype = dtype
        super().__init__(name=f"Lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), LANES))


_INTS, _FLOATS = Lanes(types.int32), Lanes(types.float32)
_INT_VECTOR, _FLOAT_VECTOR = ir.VectorType(ir.IntType(32), LANES), ir.VectorType(ir.FloatType(), LANES)


def _row_pointer(context: Any, builder: Any, kind: types.Array, array: Any, row: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    vector = ir.VectorType(context.get_data_type(kind.dtype), LANES)
    return builder.bitcast(builder.gep(data, [builder.mul(row, row.type(LANES))]), vector.as_pointer())


@_intrinsic
def load(_: Any, array: Any, row: Any) -> Any:
    """One row of a contiguous int8, int32 or float32 array, taken as rows of `LANES`."""
    kind = _FLOATS if array.dtype == types.float32 else _INTS

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        row = builder.load(_row_pointer(context, builder, array, *arguments), align=1)
        return row if kind == _FLOATS else builder.sext(row, _INT_VECTOR)

    return kind(array, types.int64), build


@_intrinsic
def store(_: Any, array: Any, row: Any, values: Any) -> Any:
    """Write one row of a contiguous int32 or float32 array."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _row_pointer(context, builder, array, *arguments[:2]), align=1)

    return types.none(array, types.int64, Lanes(array.dtype)), build


def _function(signature: Any, body: Callable[..., Any]) -> Any:
    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return body(builder, *arguments)

    if len(signature.args) == 1:
        return intrinsic(lambda _, a: (signature, build))
    return intrinsic(lambda _, a, b: (signature, build))


def _repeat(builder: Any, value: Any) -> Any:
    zeros = ir.Constant(_INT_VECTOR, None)
    return builder.shuffle_vector(builder.insert_element(zeros, value, value.type(0)), zeros, zeros)


def _largest(builder: Any, values: Any) -> Any:
    kind = ir.FunctionType(ir.IntType(32), [_INT_VECTOR])
    reduce = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.smax.v{LANES}i32")
    return builder.call(reduce, [values])


def _count_bits(builder: Any, values: Any) -> Any:
    kind = ir.FunctionType(_INT_VECTOR, [_INT_VECTOR])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.ctpop.v{LANES}i32"), [values])


repeat = _function(_INTS(types.int32), _repeat)
largest = _function(types.int32(_INTS), _largest)
larger = _function(_INTS(_INTS, _INTS), lambda ir_, a, b: ir_.select(ir_.icmp_signed(">", a, b), a, b))
equal = _function(_INTS(_INTS, _INTS), lambda ir_, a, b: ir_.sext(ir_.icmp_signed("==", a, b), _INT_VECTOR))
"""All bits set where the two agree, and none elsewhere."""
count_bits = _function(_INTS(_INTS), _count_bits)
to_float = _function(_FLOATS(_INTS), lambda ir_, a: ir_.sitofp(a, _FLOAT_VECTOR))
float_bits = _function(_INTS(_FLOATS), lambda ir_, a: ir_.bitcast(a, _INT_VECTOR))
"""Floats that are not negative keep their order when their bits are read as integers."""


def _define(symbol: Any, instructions: dict[Lanes, str]) -> None:
    type_callable(symbol)(lambda _: lambda a, b: a if a == b and a in instructions else None)

    @lower_builtin(symbol, Lanes, Lanes)
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instructions[signature.return_type])(*arguments)


_define(operator.add, {_INTS: "add", _FLOATS: "fadd"})
_define(operator.sub, {_INTS: "sub", _FLOATS: "fsub"})
_define(operator.mul, {_INTS: "mul", _FLOATS: "fmul"})
_define(operator.truediv, {_FLOATS: "fdiv"})
_define(operator.and_, {_INTS: "and_"})
_define(operator.or_, {_INTS: "or_"})
_define(operator.xor, {_INTS: "xor"})
