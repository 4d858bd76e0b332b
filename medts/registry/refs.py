"""Resolve a model reference: a bundle directory, `name@v1.2.0`, `name@latest` or `name#prod`."""

import re
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from medts import extras
from medts.errors import DataError

if TYPE_CHECKING:
    from medts.registry.catalogue import Catalogue

RELEASE_REF_PATTERN = re.compile(r"[\w-]+[@#][\w.+-]+")


def resolve_bundle(ref: str | PathLike[str]) -> Path:
    """Return the bundle directory for `ref`. A release is fetched from the current workspace or from its remote."""
    if directory := find_bundle_directory(ref):
        return directory
    catalogue = open_catalogue()
    return catalogue.fetch_bundle(catalogue.find_release(str(ref)))


def find_bundle_directory(ref: str | PathLike[str]) -> Path | None:
    """Return `ref` as an existing directory, or None if it denotes a release. Otherwise raise `DataError`."""
    if (directory := Path(ref).expanduser()).is_dir():
        return directory
    if RELEASE_REF_PATTERN.fullmatch(str(directory)):
        return None
    raise DataError(
        f"{directory}: expected a model bundle directory, name@v1.2.0 or name#prod, found no such directory."
    )


def open_catalogue(start_directory: Path = Path()) -> "Catalogue":
    """Open the releases of the workspace that contains `start_directory`. Only this requires DVC and GTO."""
    extras.require_extra("pipeline", "reading releases")
    from medts.registry.catalogue import Catalogue

    return Catalogue(start_directory)
