"""Vector instructions for blocks of sequences that lie sideways, one in each lane."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 16
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


@intrinsic
def turn(_: Any, source: Any, destination: Any) -> Any:
    """destination[j, i] = source[i, j] for i, j < LANES, in registers. Rows must be contiguous."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def places(number: int) -> list[Any]:
            array = context.make_array(signature.args[number])(context, builder, arguments[number])
            step = builder.extract_value(array.strides, 0)
            offsets = (builder.mul(step, step.type(row)) for row in range(LANES))
            pointer = _VECTOR.as_pointer()
            return [cgutils.pointer_add(builder, array.data, own, pointer) for own in offsets]

        # Zipping each row with the one half a square below, log₂ LANES times, transposes.
        half, order = LANES // 2, ir.VectorType(ir.IntType(32), LANES)
        zips = [order([at + i // 2 + i % 2 * LANES for i in range(LANES)]) for at in (0, half)]
        rows = [builder.load(place, align=4) for place in places(0)]
        for _ in range(half.bit_length()):
            pairs = zip(rows[:half], rows[half:], strict=True)
            rows = [builder.shuffle_vector(*pair, zipped) for pair in pairs for zipped in zips]
        for row, place in zip(rows, places(1), strict=True):
            builder.store(row, place, align=4)

    return types.void(source, destination), generate


def _dots(count: int) -> Any:
    """out[i, j + c] = Σₙ left[i, n] ⊙ right[n, j + c] for c < count, on whole vectors of lanes.

    It is written in LLVM's terms because numba keeps such sums in memory, three times slower.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        left, right, out = (
            context.make_array(kind)(context, builder, array)
            for kind, array in zip(signature.args[:3], arguments[:3], strict=True)
        )
        i = arguments[3]
        columns = [builder.add(arguments[4], arguments[4].type(c)) for c in range(count)]

        def place(array: Any, *indices: Any) -> Any:
            steps = cgutils.unpack_tuple(builder, array.strides)
            offset = builder.add(*map(builder.mul, indices, steps))
            return cgutils.pointer_add(builder, array.data, offset, _VECTOR.as_pointer())

        sums = [cgutils.alloca_once_value(builder, _VECTOR(None)) for _ in columns]
        with cgutils.for_range(builder, builder.extract_value(left.shape, 1)) as n:
            factor = builder.load(place(left, i, n.index), align=4)
            for total, j in zip(sums, columns, strict=True):
                other = builder.load(place(right, n.index, j), align=4)
                term = builder.fmul(factor, other, flags=["fast"])
                builder.store(builder.fadd(builder.load(total), term, flags=["fast"]), total)
        for total, j in zip(sums, columns, strict=True):
            builder.store(builder.load(total), place(out, i, j), align=4)

    @intrinsic
    def dots(_: Any, left: Any, right: Any, out: Any, i: Any, j: Any) -> Any:
        return types.void(left, right, out, types.intp, types.intp), generate

    return dots


four_dots, one_dot = _dots(4), _dots(1)
