"""Sizes well above real use. Input past one of them is refused before it fills the memory."""

MAX_COLUMNS = 20_000
MAX_CELL_BYTES = 1_000_000
MAX_CLASSES = 10_000
MAX_UNPACKED_BYTES = 16 * 2**30
# A small packed file may unpack to FREE_UNPACKED_BYTES; a larger one by MAX_PACKING_RATIO.
FREE_UNPACKED_BYTES = 2**28
MAX_PACKING_RATIO = 500


def unpacked_limit(packed_bytes: int) -> int:
    return min(max(FREE_UNPACKED_BYTES, MAX_PACKING_RATIO * packed_bytes), MAX_UNPACKED_BYTES)
