"""A MATLAB file of version 4 to 7.3 with one numeric array, which is read like a `.npy` file."""

from pathlib import Path
from typing import Any

import h5py
from numpy.typing import NDArray
from scipy.io import loadmat, whosmat

from medts.errors import DataError
from medts.signals.readers.array import MIN_SIGNAL_SAMPLE_COUNT, is_signal_array, open_array
from medts.signals.readers.matlab import HDF5_VERSION, check_file
from medts.signals.readers.stored import Stored

_NUMERIC_CLASSES = {"double", "single", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))}


def open_file(path: Path, rate_hz: float | None) -> Stored:
    is_hdf5 = check_file(path) == HDF5_VERSION
    name, shape = _select_array(_list_arrays(path, is_hdf5))
    if rate_hz is None:
        raise DataError(
            "a MATLAB array does not state its sampling rate; specify rate_hz. "
            f"If it is the signal file of a WFDB record, its header {path.stem}.hea is missing"
        )
    if is_hdf5:
        return open_array(shape, lambda index: _read_hdf5_slice(path, name, index), rate_hz)
    array = loadmat(path, variable_names=[name])[name]
    if array.dtype.kind not in "iuf":
        raise DataError(f"expected an array of real numbers, found {array.dtype.name}")
    return open_array(array.shape, array.__getitem__, rate_hz)


def contains_signal(path: Path) -> bool:
    shapes = _list_arrays(path, check_file(path) == HDF5_VERSION).values()
    return any(is_signal_array(path, shape) for shape in shapes)


def _list_arrays(path: Path, is_hdf5: bool) -> dict[str, tuple[int, ...]]:
    """Return the stored shape of each top-level numeric variable that has more than one element."""
    if is_hdf5:
        with h5py.File(path) as file:
            items = {name: file[name] for name in file if isinstance(file.get(name, getlink=True), h5py.HardLink)}
            shapes = {name: item.shape for name, item in items.items() if _is_numeric_dataset(item)}
    else:
        shapes = {name: shape for name, shape, class_name in whosmat(path) if class_name in _NUMERIC_CLASSES}
    return {name: shape for name, shape in shapes.items() if min(shape, default=0) > 0 and max(shape) > 1}


def _is_numeric_dataset(item: h5py.HLObject) -> bool:
    """Return whether `item` is a real numeric array whose values are stored in the file itself."""
    if not isinstance(item, h5py.Dataset) or item.external or item.is_virtual or "MATLAB_empty" in item.attrs:
        return False
    class_name = item.attrs.get("MATLAB_class", "double")
    class_name = class_name.decode() if isinstance(class_name, bytes) else class_name
    return item.dtype.kind in "iuf" and class_name in _NUMERIC_CLASSES


def _select_array(shapes: dict[str, tuple[int, ...]]) -> tuple[str, tuple[int, ...]]:
    """Return the name and shape of the only array in `shapes`, or of the only one that is long enough for a signal."""
    names = [name for name, shape in shapes.items() if max(shape) >= MIN_SIGNAL_SAMPLE_COUNT] or list(shapes)
    if len(names) != 1:
        listing = f" ({', '.join(names[:5])})" if names else ""
        raise DataError(
            f"expected one numeric array at the top level of the MATLAB file, found {len(names)}{listing}; "
            "save the signal as the only variable"
        )
    if len(shape := shapes[names[0]]) != 2:
        raise DataError(f"expected an array of shape [channels, time] or [time, channels], found {len(shape)} axes")
    return names[0], shape


def _read_hdf5_slice(path: Path, name: str, index: tuple[slice, slice]) -> NDArray[Any]:
    with h5py.File(path) as file:
        return file[name][index]
