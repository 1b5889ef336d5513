"""Raw memory access for kernels that read rows scattered over several frames.

Numba's cache does not notice edits here: delete the `__pycache__` folders after changing this file.
"""

from functools import partial
from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

inner: Any = partial(njit, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)
"""Compiles a function that only kernels call. Leaving out the wrappers shortens the first start."""

helper: Any = partial(inner, _nrt=False)
"""Like `inner`, for a function that allocates nothing.

Numba otherwise counts references to each array passed, atomically, which costs more than a small helper's work.
"""


@intrinsic
def row_at(typing_context: Any, address: Any, like: Any) -> Any:
    """The row of pixels at `address`, with the length and type of the array `like`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        model = context.make_array(like)(context, builder, arguments[1])
        row = context.make_array(like)(context, builder)
        data = builder.inttoptr(arguments[0], model.data.type)
        populate_array(row, data, model.shape, model.strides, model.itemsize, meminfo=None)
        return row._getvalue()

    return like(types.int64, like), emit


@intrinsic
def copy_bytes(typing_context: Any, target: Any, source: Any, count: Any) -> Any:
    """Copy `count` bytes between two addresses."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        to, origin = (builder.inttoptr(address, ir.IntType(8).as_pointer()) for address in arguments[:2])
        cgutils.raw_memcpy(builder, to, origin, arguments[2], 1)
        return context.get_dummy_value()

    return types.void(types.int64, types.int64, types.int64), emit


@intrinsic
def bit_count(typing_context: Any, word: Any) -> Any:
    """The number of set bits in a 64-bit word."""
    return types.int64(types.uint64), lambda context, builder, signature, arguments: builder.ctpop(
        arguments[0]
    )
