"""medts deletes or overwrites only the files that it wrote. Every command and stage calls `require_owned` first."""

import mmap
import re
from collections.abc import Callable, Iterable
from enum import Enum
from pathlib import Path

from medts.errors import ConfigError

HEADER_BYTES = 1 << 16
ONNX_MANIFEST_KEY = "medts.manifest"


class OutputFormat(Enum):
    """A file that medts writes, with the regular expression that matches the start of its content."""

    BEAT_TABLE = rb"lead,p_onset_s,p_offset_s,qrs_onset_s,r_peak_s(,\w+_m?s)+\r?\n"
    BEAT_SUMMARY = rb'\{\s+"file": ".*",\s+"model": \{\s+"name": ".*",\s+"weights_sha256": '
    BEAT_IMAGE = rb'<svg xmlns=[^>]*><svg width=[^>]* y="0">\s*<metadata>'
    LEARNING_CURVE = rb"epoch,seed,fold,loss,validation_score\r?\n"
    PROBABILITY_TABLE = rb'file,(windows|start_s),label(,p_[^,"\n]*|,"p_([^"]|"")*")+\r?\n'

    def matches(self, path: Path) -> bool:
        """Return whether the file at `path` has this format."""
        with path.open("rb") as file:
            return re.match(self.value, file.read(HEADER_BYTES)) is not None


def is_output_table(path: Path) -> bool:
    """Return whether `path` is a CSV file that `medts delineate` or `medts classify` wrote."""
    return OutputFormat.BEAT_TABLE.matches(path) or OutputFormat.PROBABILITY_TABLE.matches(path)


def is_exported_model(path: Path) -> bool:
    """Return whether the non-empty file at `path` is an ONNX model that `medts export` wrote."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        has_manifest = content.rfind(ONNX_MANIFEST_KEY.encode(), max(0, len(content) - HEADER_BYTES)) >= 0
        return has_manifest and content.find(b"pytorch", 0, 64) >= 0


def require_owned(paths: Iterable[Path], is_owned: Callable[[Path], bool], correction: str) -> None:
    """Raise `ConfigError` if writing or deleting one of `paths` would destroy a file that medts did not write.

    Parameters
    ----------
    paths
        The files that are about to be replaced. A missing file, an empty file and a device contain no data to lose.
    is_owned
        Returns whether medts wrote a non-empty regular file.
    correction
        The last sentence of the error message.
    """
    for path in paths:
        if path.is_dir():
            raise ConfigError(f"{path}: is a directory, where medts would write a file. {correction}")
        if path.is_file() and path.stat().st_size and not is_owned(path):
            raise ConfigError(f"{path}: was not written by medts, and would be overwritten or deleted. {correction}")
