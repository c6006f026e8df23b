"""Machine operations that numba has no name for. LLVM lowers them for any processor."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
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


def _summing(width: int) -> Any:
    """out[row, columns] = Σ weights[link]·matrix[ends[link], columns], over links first..last and
    the `width` columns from `column` on. numba would keep the sums in memory, not in registers."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        _, row, _, _, _, first, last, column = arguments
        out, matrix, ends, weights = (
            context.make_array(signature.args[place])(context, builder, arguments[place])
            for place in (0, 2, 3, 4)
        )
        vector = ir.VectorType(ir.FloatType(), width)

        def columns_of(array: Any, index: Any) -> Any:
            start = builder.mul(index, builder.extract_value(array.shape, 1))
            address = builder.gep(array.data, [builder.add(start, column)])
            return builder.bitcast(address, vector.as_pointer())

        total = cgutils.alloca_once_value(builder, vector(None))
        with cgutils.for_range(builder, last, start=first) as link:
            end, weight = (builder.load(builder.gep(a.data, [link.index])) for a in (ends, weights))
            factors = builder.insert_element(vector(None), weight, ir.IntType(32)(0))
            everywhere = ir.VectorType(ir.IntType(32), width)(None)
            factors = builder.shuffle_vector(factors, factors, everywhere)
            term = builder.load(columns_of(matrix, builder.zext(end, row.type)), align=4)
            builder.store(builder.fadd(builder.load(total), builder.fmul(factors, term)), total)
        builder.store(builder.load(total), columns_of(out, row), align=4)

    @intrinsic
    def sum_columns(
        _: Any,
        out: Any,
        row: Any,
        matrix: Any,
        ends: Any,
        weights: Any,
        first: Any,
        last: Any,
        column: Any,
    ) -> Any:
        return types.void(out, types.int64, matrix, ends, weights, *[types.int64] * 3), generate

    return sum_columns


sum_8_columns, sum_32_columns = _summing(8), _summing(32)
