"""Validate and read MATLAB files. SciPy allocates any declared size, and can crash on a single corrupt byte."""

import math
import os
import struct
import zlib
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from pymatreader import read_mat
from scipy.io.matlab import matfile_version

from medts.errors import DataError
from medts.expansion import DECOMPRESSION_CHUNK_BYTES, check_compression_ratio

HDF5_VERSION = 2
"""`matfile_version` returns 0 for version 4, 1 for versions 5 to 7, and 2 for version 7.3."""

_VERSION_4 = 0
_VERSION_4_HEADER_BYTES = 20
_VERSION_4_ITEM_BYTES = (8, 4, 4, 2, 2, 1)  # by the tens digit of a matrix's type code
_HEADER_BYTES, _TAG_BYTES = 128, 8
_MATRIX, _COMPRESSED = 14, 15
_PRIMITIVE_TYPES = {*range(1, 8), 9, 12, 13, 16, 17, 18}
_CONTAINER_CLASSES, _SPARSE, _OPAQUE = (1, 2, 3, 16, 17), 5, 17  # matrix classes
_MAX_UNCHECKED_CELL_COUNT = 1 << 16  # an array of structs without fields occupies no bytes


def read_variables(path: Path, names: Sequence[str]) -> dict[str, Any]:
    """Read those variables in `names` that `path` contains, with structs as dicts and singleton axes removed."""
    check_file(path)
    return read_mat(path, variable_names=names)


def check_file(path: Path) -> int:
    """Validate the sizes that the MATLAB file at `path` declares, and return SciPy's major version number for it."""
    version = matfile_version(path)[0]
    if version == HDF5_VERSION:
        _check_hdf5(path)
    elif version == _VERSION_4:
        _check_version_4(path)
    else:
        check_structure(path.read_bytes())
    return version


def check_structure(content: bytes) -> None:
    """Raise `DataError` if `content`, a file of version 5 to 7, is a decompression bomb or has an invalid matrix."""
    if not (byte_order := {b"IM": "<", b"MI": ">"}.get(content[_HEADER_BYTES - 2 : _HEADER_BYTES])):
        raise DataError("it does not begin with a MATLAB header")
    decompressed_bytes = 0
    pending = [memoryview(content)[_HEADER_BYTES:]]
    while pending:
        for element_type, body in _iterate_elements(pending.pop(), byte_order):
            if element_type == _COMPRESSED:
                decompressor, decompressed = zlib.decompressobj(), bytearray()
                step = DECOMPRESSION_CHUNK_BYTES // 64  # zlib expands a chunk by a factor of at most 1,000
                for offset in range(0, len(body), step):
                    decompressed += decompressor.decompress(body[offset : offset + step])
                    check_compression_ratio(decompressed_bytes + len(decompressed), len(content))
                decompressed_bytes += len(decompressed)
                pending.append(memoryview(decompressed))
            elif element_type == _MATRIX and body and _check_matrix(body, byte_order):
                pending.append(body)


def _iterate_elements(data: memoryview, byte_order: str) -> Iterator[tuple[int, memoryview]]:
    """Yield the type and the body of each data element in `data`."""
    offset = 0
    while offset + _TAG_BYTES <= len(data):
        element_type, size = struct.unpack_from(f"{byte_order}II", data, offset)
        if 0 < element_type >> 16 <= 4:  # small data element: up to 4 bytes are stored inside the tag
            yield element_type & 0xFFFF, data[offset + 4 : offset + _TAG_BYTES][: element_type >> 16]
            size = 0
        elif element_type >> 16 or offset + _TAG_BYTES + size > len(data):
            raise DataError("it is truncated or corrupt: a variable declares more bytes than there are")
        elif not element_type:  # padding
            return
        else:
            yield element_type, data[offset + _TAG_BYTES : offset + _TAG_BYTES + size]
        offset += _TAG_BYTES + size + (0 if element_type == _COMPRESSED else -size % _TAG_BYTES)


def _check_matrix(matrix: memoryview, byte_order: str) -> bool:
    """Validate the shape and the elements of `matrix`, and return whether it contains nested matrices."""
    elements = _iterate_elements(matrix, byte_order)
    (_, flags), (_, shape) = islice(elements, 2)
    flag_bits = struct.unpack_from(f"{byte_order}I", flags)[0]
    matrix_class, is_complex = flag_bits & 0xFF, flag_bits >> 11 & 1
    cell_count = math.prod(struct.unpack_from(f"{byte_order}{len(shape) // 4}I", shape))
    if matrix_class not in (_SPARSE, _OPAQUE) and cell_count > max(len(matrix), _MAX_UNCHECKED_CELL_COUNT):
        raise DataError(f"it is corrupt: a matrix of {len(matrix):,} bytes declares {cell_count:,} cells")
    if matrix_class in _CONTAINER_CLASSES:
        return True
    element_types = [
        element_type for element_type, _ in elements
    ]  # its name, any indices, and its real and imaginary values
    min_element_count = 4 if matrix_class == _SPARSE else 2
    if is_complex:
        min_element_count += 1
    is_complete = len(flags) == 8 and len(shape) >= 8 and len(element_types) >= min_element_count
    if not is_complete or not _PRIMITIVE_TYPES.issuperset(element_types):
        raise DataError("it is corrupt: a matrix lacks its shape, or values of a known type")
    return False


def _check_version_4(path: Path) -> None:
    """Raise `DataError` unless the file is a sequence of complete version 4 matrices."""
    file_bytes = path.stat().st_size
    with path.open("rb") as file:
        while len(header := file.read(_VERSION_4_HEADER_BYTES)) == _VERSION_4_HEADER_BYTES:
            byte_order = "<" if header[2:4] == b"\0\0" else ">"
            type_code, row_count, column_count, is_complex, name_bytes = struct.unpack(f"{byte_order}5I", header)
            if type_code > 1052 or is_complex > 1 or type_code // 10 % 10 >= len(_VERSION_4_ITEM_BYTES):
                raise DataError("it does not begin with a MATLAB header, or a matrix header is corrupt")
            value_bytes = row_count * column_count * (1 + is_complex) * _VERSION_4_ITEM_BYTES[type_code // 10 % 10]
            if file.tell() + name_bytes + value_bytes > file_bytes:
                raise DataError("it is truncated or corrupt: a variable declares more bytes than there are")
            file.seek(name_bytes + value_bytes, os.SEEK_CUR)


def _check_hdf5(path: Path) -> None:
    """Check the compression ratio of a version 7.3 (HDF5) file, in which an unwritten array occupies no space."""
    import h5py

    sizes = []
    with h5py.File(path) as file:
        file.visititems(lambda _, item: sizes.append(item.nbytes) if isinstance(item, h5py.Dataset) else None)
    check_compression_ratio(sum(sizes), path.stat().st_size)
