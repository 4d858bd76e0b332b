"""Read pickled NumPy arrays from an untrusted source.

The pickle never calls NumPy, whose constructors can be made to read arbitrary memory. It populates inert stub
objects, and the array is then built from their bytes.
"""

import io
import pickle
import pickletools
import re
from itertools import islice
from typing import Any

import numpy as np

from medts.errors import DataError

_MAX_OPCODES = 128
"""A pickled array has about 60 opcodes."""
_MAX_OBJECT_REUSES = 8
"""A pickled array reuses one object."""


class _DtypeStub:
    def __init__(self, code: str, *_: object) -> None:
        self.code = code

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.byte_order = state[1]


class _ArrayStub:
    """Pickle protocol 5 passes the fields to `__init__`; earlier protocols pass placeholders, then `__setstate__`."""

    def __init__(self, content: Any, dtype: Any, shape: Any, *_: object) -> None:
        self.content, self.dtype, self.shape = content, dtype, shape

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, self.shape, self.dtype, _, self.content = state


class _ArrayUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        match module.replace("._core", ".core"), name:
            case ("numpy.core.multiarray", "_reconstruct") | ("numpy.core.numeric", "_frombuffer"):
                return _ArrayStub
            case "numpy", "ndarray":
                return None
            case "numpy", "dtype":
                return _DtypeStub
            case "_codecs", "encode":  # Protocol 2 stores bytes as Latin-1 text.
                return lambda text, _: text.encode("latin-1")
        raise pickle.UnpicklingError(f"it imports {module}.{name}")


def _check_opcodes(content: bytes) -> None:
    """Reject `content` if unpickling it could exhaust memory.

    The unpickler allocates its memo up to the largest index, and nested reuse of objects expands exponentially.
    """
    opcodes = [(opcode.name, argument) for opcode, argument, _ in islice(pickletools.genops(content), _MAX_OPCODES + 1)]
    max_memo_index = max((argument or 0 for name, argument in opcodes if name.endswith("PUT")), default=0)
    reuse_count = sum(name.endswith(("GET", "DUP")) for name, _ in opcodes)
    if len(opcodes) > _MAX_OPCODES or max_memo_index > _MAX_OPCODES or reuse_count > _MAX_OBJECT_REUSES:
        raise pickle.UnpicklingError("it contains more than an array")


def unpickle_vector(content: bytes, source_name: object) -> np.ndarray:
    """Return the 1-D numeric array pickled in `content`, without executing any code in it.

    Raise `DataError`, prefixed with `source_name`, for any other content.
    """
    try:
        _check_opcodes(content)
        stub = _ArrayUnpickler(io.BytesIO(content)).load()
        if not isinstance(stub, _ArrayStub):
            raise pickle.UnpicklingError(f"it contains a {type(stub).__name__}")
        if not re.fullmatch(r"[biuf]\d", stub.dtype.code):
            raise pickle.UnpicklingError(f"its elements have the type {stub.dtype.code}")
        vector = np.frombuffer(stub.content, np.dtype(stub.dtype.code).newbyteorder(stub.dtype.byte_order))
        squeezed_shape = [size for size in stub.shape if size != 1]
        if len(vector) == 0 or squeezed_shape not in ([len(vector)], []):
            raise pickle.UnpicklingError(f"its shape is {stub.shape}")
    except Exception as error:  # A corrupt pickle can raise any exception type.
        raise DataError(f"{source_name}: expected a pickled 1-D NumPy array of numbers, but {error}.") from None
    return vector
