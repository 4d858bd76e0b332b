"""Keep recordings, label sheets and everything derived from them out of a workspace's git repository."""

import subprocess
from collections.abc import Iterable
from pathlib import Path

from medts.errors import ConfigError

CODE_SUFFIXES = (".py", ".R", ".m", ".sh", ".toml", ".yaml", ".yml", ".dvc")
"""Files that git may track anywhere in a workspace. No format of recordings or labels has one of these suffixes."""

_ALLOWED_PATTERNS = (
    *(f"*{suffix}" for suffix in CODE_SUFFIXES),
    *(".gitignore", ".gitattributes", ".gitkeep", ".dvcignore", ".python-version", "/.dvc/config", "dvc.lock"),
    *("/*.md", "/docs/**/*.md", "/nets/**/*.md", "/Makefile", "/LICENSE", "/requirements.txt", "/uv.lock"),
    *("/releases/*.json", "/releases/split-history.txt", "/lost-split-history.txt"),
)
GIT_ALLOWLIST = """\
# Patient data can have any name and be in any directory, so git ignores every file except code and settings.
# To track another kind of file, add a pattern such as `!*.sql`.
*
!*/
""" + "".join(f"!{pattern}\n" for pattern in _ALLOWED_PATTERNS)


def require_ignored_by_git(workspace_root: Path, input_paths: Iterable[Path]) -> None:
    """Raise `ConfigError` if git tracks, or would add, a file at or below `input_paths` that is not code."""
    if not (workspace_root / ".git").exists():
        return
    root = workspace_root.resolve()
    resolved_paths = [(root / path).resolve() for path in input_paths]
    if not (internal_paths := [path for path in resolved_paths if path.is_relative_to(root)]):
        return
    for git_options, problem, correction in (
        (["--cached"], "is tracked by git", "Run `git rm -r --cached` on the data. Earlier commits still contain it."),
        (["--others", "--exclude-standard"], "is not ignored by git", "Add its path to .gitignore."),
    ):
        command = ["git", "--literal-pathspecs", "ls-files", "-z", *git_options, "--", *map(str, internal_paths)]
        output = subprocess.run(command, cwd=root, capture_output=True, check=True, text=True, errors="replace").stdout
        for name in filter(None, output.split("\0")):
            if not name.endswith(CODE_SUFFIXES) and not Path(name).name.startswith(".git"):
                raise ConfigError(f"{name}: {problem}, and recordings and labels must stay out of git. {correction}")
