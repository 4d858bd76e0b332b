"""Verify an experiment's outputs before a release tags them."""

import hashlib
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from dvc.output import Output

from medts.bundle import CHECKSUMMED_FILES, CHECKSUMS, Manifest, read_checksums
from medts.errors import RESTORE_HINT, ConfigError, DataError
from medts.hashing import compute_file_sha256
from medts.layout import Workspace
from medts.registry.network_source import NETS_PACKAGE, NetworkSource


def verify_and_cache_output(output: Output) -> None:
    """Check the workspace's copy of a bundle or file against its hashes, then repair its objects in DVC's cache.

    `dvc status` reads neither copy if its size and modification time are unchanged.
    """
    path = Path(output.fs_path)
    md5s = {output.hash_info.value}
    if output.hash_info.isdir:
        is_valid = read_checksums(path) == {name: compute_file_sha256(path / name) for name in CHECKSUMMED_FILES}
        md5s.update(_compute_md5(path / name) for name in (*CHECKSUMMED_FILES, CHECKSUMS))
    else:
        is_valid = _compute_md5(path) == output.hash_info.value
    if not is_valid:
        raise DataError(f"{output}: has changed since its stage wrote it. {RESTORE_HINT}")

    object_paths = {md5: Path(output.cache.oid_to_path(md5)) for md5 in md5s}
    if invalid_md5s := [md5 for md5, object_path in object_paths.items() if not _has_md5(object_path, md5)]:
        for md5 in invalid_md5s:
            object_paths[md5].unlink(missing_ok=True)
        output.commit(relink=False)
        if not all(_has_md5(object_paths[md5], md5) for md5 in invalid_md5s):
            raise DataError(f"{output}: its copy in the DVC cache does not match dvc.lock. Run `dvc repro --force`.")


def list_source_files(workspace: Workspace, manifest: Manifest) -> list[str]:
    """Return the relative paths of the Python files that a release of `manifest` commits."""
    if not manifest.custom_network:
        return []
    paths = {file.relative_to(workspace.root).as_posix() for file in (workspace.root / NETS_PACKAGE).rglob("*.py")}
    if manifest.custom_network.in_workspace:
        paths.update(manifest.custom_network.source_sha256)
    return sorted(paths)


def verify_custom_network(workspace: Workspace, manifest: Manifest) -> None:
    """Load a custom network from a copy of the files that the release commits, as a later checkout will."""
    if not manifest.custom_network:
        return
    from medts.registry.networks import load_network

    bundle_directory = workspace.experiment(manifest.name).bundle
    load_network(manifest, bundle_directory)
    if not manifest.custom_network.in_workspace:
        return
    with TemporaryDirectory() as temporary_directory:
        source_root = Path(temporary_directory)
        for path in list_source_files(workspace, manifest):
            if (workspace.root / path).resolve() != workspace.root.resolve() / path:
                raise ConfigError(f"{path}: is behind a symbolic link, so git would not store it. Copy it there.")
            (source_root / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(workspace.root / path, source_root / path)
        try:
            load_network(manifest, bundle_directory, [NetworkSource(manifest.network.name, source_root, True)])
        except ConfigError as error:
            raise ConfigError(
                f"{manifest.name}: a release stores only the Python files of {manifest.network.name!r}, and they do "
                f"not suffice: {error} Move the other values into the code or into model_options."
            ) from None


def _has_md5(path: Path, md5: str) -> bool:
    return path.is_file() and _compute_md5(path) == md5.removesuffix(".dir")


def _compute_md5(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
