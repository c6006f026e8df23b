"""Two machine operations that numba has no name for. LLVM lowers them for any processor."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

ROW_WIDTH = 16


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start fetching the flat entry `index` of a contiguous array. It is never read or checked."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(8).as_pointer())
        flag = ir.IntType(32)
        shape = ir.FunctionType(ir.VoidType(), [address.type, flag, flag, flag])
        function = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=shape)
        builder.call(function, [address, flag(0), flag(3), flag(1)])  # read, nearest cache, data

    return types.void(array, types.int64), generate


@intrinsic
def add_row(_: Any, totals: Any, row: Any, matrix: Any, other: Any, factor: Any) -> Any:
    """totals[row] += factor·matrix[other], for float64 totals and a float32 matrix of ROW_WIDTH.

    numba would leave so short a loop scalar, at more than twice the cost.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def row_at(place: int, element: Any) -> Any:
            array = context.make_array(signature.args[place])(context, builder, arguments[place])
            rows = builder.bitcast(array.data, ir.VectorType(element, ROW_WIDTH).as_pointer())
            return builder.gep(rows, [arguments[place + 1]])

        wide = ir.VectorType(ir.DoubleType(), ROW_WIDTH)
        factors = wide(None)
        for column in range(ROW_WIDTH):
            factors = builder.insert_element(factors, arguments[4], ir.IntType(32)(column))
        term = builder.fpext(builder.load(row_at(2, ir.FloatType()), align=4), wide)
        total = row_at(0, ir.DoubleType())
        added = builder.fadd(builder.load(total, align=8), builder.fmul(term, factors))
        builder.store(added, total, align=8)

    return types.void(totals, types.int64, matrix, types.int64, types.float64), generate
