"""Create or upgrade a workspace: a git and DVC repository with the graph, the flows and a preset's parameters."""

import json
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from medts import extras
from medts.errors import ConfigError
from medts.layout import Workspace
from medts.options import get_by_name
from medts.ownership import require_owned
from medts.privacy import GIT_ALLOWLIST

PACKAGE = Path(__file__).resolve().parent
TEMPLATE = PACKAGE / "workspace_files" if (PACKAGE / "workspace_files").exists() else PACKAGE.parent
"""A wheel contains the files of a workspace, and a checkout is a workspace."""
PRESETS = {path.stem: path for path in sorted((PACKAGE / "presets").glob("*.yaml"))}
CODE = ("dvc.yaml", "flows", "tasks")
"""These belong to a version of medts, and an upgrade replaces them."""
SETTINGS = ("prefect.yaml", "prefect.toml", "data/README.md", "nets/README.md", ".dvc/config", ".dvc/.gitignore")
IGNORE_FILES = (".gitignore", ".dvcignore")
MIRROR_LINK = ".mirror"
"""A git-ignored link to the mirror, so that `params.yaml` contains no machine-specific path."""
BACKUP_DIRECTORY = ".backups"

BLOCK_START, BLOCK_END = "# BEGIN medts. An upgrade replaces this block; add your own patterns after it.", "# END medts"
WORKSPACE_GIT_PATTERNS = f"""
# Links to the installed package and to the mirror. `medts init .` restores them in a clone.
/medts
/{MIRROR_LINK}

# The files that an upgrade replaced.
/{BACKUP_DIRECTORY}
"""


def create_workspace(directory: Path, preset: str, mirror: Path | None = None) -> None:
    """Create a workspace in `directory` without overwriting any file. In a clone, only restore the links."""
    params_text = get_by_name("preset", preset, PRESETS).read_text(encoding="utf-8")
    extras.require_extra("pipeline", "a workspace")
    if not shutil.which("git"):
        raise ConfigError("a workspace needs git, and there is none on the PATH.")
    workspace_names = (*CODE, *SETTINGS, *IGNORE_FILES, "params.yaml", "medts")
    existing_names = [name for name in workspace_names if (directory / name).exists()]
    if existing_names and not _is_workspace(directory):
        raise ConfigError(f"{directory}: already contains {existing_names[0]}. Choose a new directory.")
    if "medts" in existing_names and not mirror:
        raise ConfigError(f"{directory}: is a workspace already. Choose a new directory, or give --upgrade.")
    _validate_mirror(mirror)
    if not existing_names:
        for relative_path in _list_template_files(*CODE, *SETTINGS):
            _copy_file(TEMPLATE / relative_path, directory / relative_path)
        _write_ignore_files(directory)
        subprocess.run(["git", "init", "--quiet", "--initial-branch=main"], cwd=directory, check=True)
        (directory / "params.yaml").write_text(params_text, encoding="utf-8")
    if mirror:
        _set_mirror(directory, mirror)
    if "medts" not in existing_names:
        _replace_link(directory / "medts", PACKAGE)


def upgrade_workspace(directory: Path, mirror: Path | None = None) -> Path:
    """Upgrade the workspace in `directory`, and return a new directory with copies of the files that were replaced.

    Files that the user added to `flows/` or `tasks/` stay at their paths.
    """
    extras.require_extra("pipeline", "a workspace")
    # These import DVC and Arrow, which a new workspace does not need.
    from medts.registry.archive import archive_releases
    from medts.registry.catalogue import Catalogue
    from medts.registry.history_store import import_history

    if not _is_workspace(directory):
        raise ConfigError(f"{directory}: expected a workspace that `medts init` made, found none to upgrade.")
    _validate_mirror(mirror)
    _write_ignore_files(directory)
    (directory / BACKUP_DIRECTORY).mkdir(exist_ok=True)
    backup_directory = Path(tempfile.mkdtemp(prefix="replaced-", dir=directory / BACKUP_DIRECTORY))
    for relative_path in _list_template_files(*CODE):
        if (directory / relative_path).exists():
            _copy_file(directory / relative_path, backup_directory / relative_path)
        _copy_file(TEMPLATE / relative_path, directory / relative_path)
    if mirror := mirror or _find_absolute_mirror(directory):
        _set_mirror(directory, mirror)
    _replace_link(directory / "medts", PACKAGE)
    import_history(Workspace(directory))
    archive_releases(Catalogue(directory))
    return backup_directory


def _is_workspace(directory: Path) -> bool:
    """Return False for a checkout, whose `medts` is the code itself and not a link to it."""
    link_path = directory / "medts"
    has_pipeline = (directory / "params.yaml").exists() and (directory / ".dvc").exists()
    return has_pipeline and (link_path.is_symlink() or not link_path.exists())


def _list_template_files(*names: str) -> Iterator[Path]:
    """Yield the relative path of each of `names` that is a file, and of each Python file in the others."""
    for name in names:
        if (TEMPLATE / name).is_dir():
            yield from (path.relative_to(TEMPLATE) for path in (TEMPLATE / name).rglob("*.py"))
        else:
            yield Path(name)


def _copy_file(source_path: Path, target_path: Path) -> None:
    """A link at `target_path` is replaced, so that the file to which it points stays intact."""
    target_path.parent.mkdir(parents=True, exist_ok=True)
    target_path.unlink(missing_ok=True)
    shutil.copyfile(source_path, target_path)


def _write_ignore_files(directory: Path) -> None:
    """Put the block of medts's patterns first in each of `IGNORE_FILES`, and keep the file's other lines."""
    for name in IGNORE_FILES:
        patterns = (TEMPLATE / name).read_text(encoding="utf-8")
        if name == ".gitignore":
            patterns = f"{GIT_ALLOWLIST}\n{patterns}{WORKSPACE_GIT_PATTERNS}"
        path = directory / name
        content = path.read_bytes() if path.exists() else b""
        user_content = re.sub(rb"(?ms)^# BEGIN medts.*?^# END medts\r?\n?", b"", content)
        path.write_bytes(f"{BLOCK_START}\n{patterns}{BLOCK_END}\n".encode() + user_content)


def _validate_mirror(mirror: Path | None) -> None:
    if mirror and not mirror.is_dir():
        raise ConfigError(f"{mirror}: expected a directory to use as the mirror, found none")


def _find_absolute_mirror(directory: Path) -> Path | None:
    """Return the absolute path that `medts init --mirror` of version 0.2.0 wrote to `params.yaml`, if any."""
    match = re.search(rb'(?m)^mirror: ("/.*")', (directory / "params.yaml").read_bytes())
    return Path(json.loads(match[1])) if match else None


def _set_mirror(directory: Path, mirror: Path) -> None:
    """Point `MIRROR_LINK` at `mirror`, and the key `mirror` of `params.yaml` at that link."""
    _replace_link(directory / MIRROR_LINK, mirror.resolve())
    params_path, line = directory / "params.yaml", f"mirror: {MIRROR_LINK}".encode()
    content, match_count = re.subn(rb"(?m)^mirror:[^\r\n]*", line, params_path.read_bytes())
    params_path.write_bytes(content if match_count else content + b"\n" + line + b"\n")


def _replace_link(link_path: Path, target_directory: Path) -> None:
    if not link_path.is_symlink():
        require_owned([link_path], lambda _: False, "Move it, or choose a new directory.")
    link_path.unlink(missing_ok=True)
    link_path.symlink_to(target_directory, target_is_directory=True)
