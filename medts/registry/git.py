"""Run the git commands that releases and the split history require."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from medts.errors import ConfigError

FALLBACK_IDENTITY = {
    f"GIT_{role}_{key}": value
    for role in ("AUTHOR", "COMMITTER")
    for key, value in (("NAME", "medts"), ("EMAIL", "medts@localhost"))
}
"""The author of commits and tags if git has no configured identity, as on a new worker."""


def run_git(
    root: Path, *arguments: str, environment: Mapping[str, str] | None = None, timeout_s: float | None = None
) -> str:
    """Run git in `root`, and return its output. With `timeout_s`, git has no terminal to prompt for a password on."""
    try:
        result = subprocess.run(
            ["git", "--literal-pathspecs", *arguments],
            cwd=root,
            env={**os.environ, **(environment or {})},
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=timeout_s,
            start_new_session=timeout_s is not None,
        )
    except subprocess.TimeoutExpired:
        raise ConfigError(f"{root}: `git {arguments[0]}` did not finish within {timeout_s} s.") from None
    if result.returncode:
        raise ConfigError(f"{root}: `git {arguments[0]}` failed: {(result.stderr or result.stdout).strip()}")
    return result.stdout.strip()


def commit_files(root: Path, paths: Sequence[str], message: str) -> str:
    """Commit only `paths`, and return the commit's hash. Other staged changes remain staged."""
    run_git(root, "add", "--force", "--", *paths)
    run_git(
        root,
        "commit",
        "--only",
        "--allow-empty",
        "--message",
        message,
        "--",
        *paths,
        environment=_get_identity_environment(root),
    )
    return run_git(root, "rev-parse", "HEAD")


def create_tag(root: Path, name: str, target: str, message: str) -> None:
    """Create the annotated tag `name` on the commit `target`."""
    run_git(root, "tag", "--annotate", "--message", message, name, target, environment=_get_identity_environment(root))


def _get_identity_environment(root: Path) -> Mapping[str, str]:
    """Return `FALLBACK_IDENTITY` if git has no identity in `root`, and otherwise no variables."""
    try:
        run_git(root, "var", "GIT_AUTHOR_IDENT")
        run_git(root, "var", "GIT_COMMITTER_IDENT")
    except ConfigError:
        return FALLBACK_IDENTITY
    return {}
