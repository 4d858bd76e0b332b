"""Detect a git repository that lacks some of the workspace's releases."""

import logging
import re
from pathlib import Path

from gto.tag import parse_name

from medts.errors import ConfigError
from medts.layout import RELATIVE_PATHS
from medts.registry.catalogue import Catalogue, parse_record
from medts.registry.git import run_git

LS_REMOTE_TIMEOUT_S = 20
RECORD_DIRECTORY = RELATIVE_PATHS.experiment("name").release.parent

log = logging.getLogger(__name__)


def list_git_remotes(root: Path) -> list[str]:
    return run_git(root, "remote").split()


def require_complete_history(catalogue: Catalogue, pending_bundle_md5s: frozenset[str] = frozenset()) -> None:
    """Raise `ConfigError` if the repository is shallow, or if a release tag that is known to exist is absent.

    `pending_bundle_md5s` are bundles that the caller is about to tag, so their records may be untagged.
    """
    root = catalogue.workspace.root
    problem: str | None
    if run_git(root, "rev-parse", "--is-shallow-repository") == "true":
        problem = "this is a shallow clone. Run `git fetch --unshallow --tags`."
    else:
        problem = _find_unfetched_tag(root) or _find_untagged_record(catalogue, pending_bundle_md5s)
    if problem:
        raise ConfigError(f"{root}: the release history is incomplete: {problem}")


def _find_unfetched_tag(root: Path) -> str | None:
    """Describe a release tag that a git remote has and this repository lacks."""
    local_tags = set(run_git(root, "tag", "--list").splitlines())
    for remote in list_git_remotes(root):
        try:
            listing = run_git(root, "ls-remote", "--tags", "--refs", remote, timeout_s=LS_REMOTE_TIMEOUT_S)
        except ConfigError:
            if _is_fetch_restricted(root, remote):
                return (
                    f"this clone fetches only some branches or no tags, and the git remote {remote} cannot be "
                    "reached to list the others. Try again when it can be."
                )
            log.warning("The git remote %s cannot be reached; using the tags that were last fetched.", remote)
            continue
        for tag in re.findall(r"\trefs/tags/(.+)", listing):
            if tag not in local_tags and parse_name(tag, raise_on_fail=False):
                return f"the git remote {remote} has the tag {tag}. Run `git fetch --tags {remote}`."
    return None


def _is_fetch_restricted(root: Path, remote: str) -> bool:
    """Return whether `remote` is configured as by `git clone --single-branch` or `--no-tags`."""
    settings = run_git(root, "config", "--list").splitlines()
    fetches_all_branches = any(line.startswith(f"remote.{remote}.fetch=") and "*" in line for line in settings)
    return not fetches_all_branches or f"remote.{remote}.tagopt=--no-tags" in settings


def _find_untagged_record(catalogue: Catalogue, pending_bundle_md5s: frozenset[str]) -> str | None:
    """Describe a committed release record whose bundle no tag holds, as after `git push` without `--follow-tags`."""
    root = catalogue.workspace.root
    known_md5s = pending_bundle_md5s | {release.record.md5[release.bundle.as_posix()] for release in catalogue.releases}
    revisions = ("--ignore-missing", "HEAD", "--branches", "--remotes", "--tags")
    options = ("--full-history", "--no-renames", "--diff-filter=AM", "--name-only", "--relative", "--format=%x00%H")
    for entry in run_git(root, "log", *revisions, *options, "--", RECORD_DIRECTORY.as_posix()).split("\0")[1:]:
        commit, *paths = filter(None, entry.splitlines())
        for name in (
            Path(path).stem for path in paths if Path(path) == RELATIVE_PATHS.experiment(Path(path).stem).release
        ):
            record = parse_record(catalogue.repo.scm.get_fs(commit).cat_file(f"{RECORD_DIRECTORY}/{name}.json"))
            bundle_md5 = record.md5.get(RELATIVE_PATHS.experiment(name).bundle.as_posix()) if record else None
            if bundle_md5 and bundle_md5 not in known_md5s:
                return (
                    f"commit {commit[:12]} releases {name}, and has no tag. Run `git push --tags` in the workspace "
                    "that made it and `git fetch --tags` here. If the tag is lost, restore it with "
                    f"`git tag --annotate {name}@VERSION {commit[:12]}`."
                )
    return None
