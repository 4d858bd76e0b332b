"""Turn the bundles of an up-to-date pipeline into immutable versions."""

import json
import logging
import re
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from tempfile import TemporaryDirectory

from dvc.exceptions import DvcException
from dvc.lock import LockError
from dvc.output import Output
from dvc.repo import Repo, lock_repo
from gto.constants import name_re
from gto.versions import SemVer
from ruamel.yaml import YAML

from medts.bundle import CHECKSUMMED_FILES, CHECKSUMS, Manifest, read_manifest
from medts.errors import ConfigError, DataError
from medts.evaluation.scores import PRIMARY_METRICS
from medts.hashing import compute_file_sha256
from medts.layout import RELATIVE_PATHS
from medts.options import get_by_name
from medts.ownership import require_owned
from medts.registry import git
from medts.registry.archive import DVC_CONFIG, archive_new_files, archive_releases, prepare_remote
from medts.registry.catalogue import REPORT, Catalogue, Release, ReleaseRecord, get_index_path, parse_record
from medts.registry.completeness import list_git_remotes, require_complete_history
from medts.registry.history_store import require_current_split, write_history_index
from medts.registry.production import Revocation, find_revocations, promote_release, revoke_production
from medts.registry.subject_index import build_subject_index
from medts.registry.verification import list_source_files, verify_and_cache_output, verify_custom_network

PIPELINE_FILES = (
    *("dvc.yaml", "dvc.lock", "params.yaml", "reports/metrics.json", "data/README.md", "nets/README.md"),
    *(DVC_CONFIG, ".dvc/.gitignore", ".dvcignore", ".gitignore"),
    *(RELATIVE_PATHS.history_index.as_posix(), RELATIVE_PATHS.lost_history.as_posix()),
)
"""The files that a clone requires for the pipeline and the storage. A release commits these and its record."""
MAX_LISTED_STAGE_COUNT = 5

_SECRET_PATTERN = re.compile(
    r"^\s*(?!ask_)\w*(password|passphrase|secret|token|account_key|customer_key|connection_string)\w*\s*="
    r"|://[^/\s:]*:[^/\s]+@",
    re.IGNORECASE | re.MULTILINE,
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ReleaseOutcome:
    release: Release
    is_new: bool
    promotion_reason: str
    """The reason for the promotion decision. Empty if no decision was required."""


def release_experiments(
    catalogue: Catalogue, names: Sequence[str] = ()
) -> tuple[list[ReleaseOutcome], list[Revocation]]:
    """Release the experiments `names`, or all, and withdraw prod from any version trained on excluded data.

    Every check precedes the first tag. A completed step is skipped, so a second call finishes an interrupted one.
    """
    with _acquire_workspace_lock(catalogue.repo):
        include_report = _require_up_to_date(catalogue, names)
        names = list(dict.fromkeys(names)) or _read_experiment_names(catalogue)
        if invalid_names := [name for name in names if not name_re.match(name)]:
            raise ConfigError(f"{invalid_names[0]}: a released name must end in a letter or a digit. Rename it.")
        bundle_md5s = {
            name: _find_output(catalogue, RELATIVE_PATHS.experiment(name).bundle).hash_info.value for name in names
        }
        if list_git_remotes(catalogue.workspace.root):  # A version number may be taken by a tag that is not here.
            require_complete_history(catalogue, frozenset(bundle_md5s.values()))
        for name in names:
            for path in _list_released_outputs(name, include_report):
                verify_and_cache_output(_find_output(catalogue, path))
        prepare_remote(catalogue)
        archive_releases(catalogue, include_remote=True)
        revocations = find_revocations(catalogue)

        new_names = [name for name in names if not _find_release(catalogue, name, bundle_md5s[name])]
        if new_names:
            _register_versions(catalogue, new_names, include_report)
        for revocation in revocations:
            revoke_production(catalogue, revocation.release)
        outcomes = []
        for name in names:
            candidate = _find_release(catalogue, name, bundle_md5s[name])
            assert candidate
            reason = promote_release(catalogue, candidate)
            outcomes.append(ReleaseOutcome(catalogue.find_release(candidate.ref), name in new_names, reason))
        return outcomes, revocations


@contextmanager
def _acquire_workspace_lock(repo: Repo) -> Iterator[None]:
    """Hold the DVC lock of `repo`, so that no stage and no other release starts concurrently."""
    try:
        with lock_repo(repo):
            yield
    except LockError:
        raise ConfigError("the pipeline or another release is running in this workspace. Wait for it to end.") from None
    except DvcException as error:
        raise ConfigError(f"DVC cannot read this workspace: {error}") from None


def _read_experiment_names(catalogue: Catalogue) -> list[str]:
    return json.loads(catalogue.workspace.contents.read_bytes())["experiments"]


def _require_up_to_date(catalogue: Catalogue, names: Sequence[str]) -> bool:
    """Raise `ConfigError` if a stage that the experiments `names` depend on is stale; without `names`, any stage.

    Return whether all stages, including the report, are up to date.
    """
    address_prefix = f"{catalogue.workspace.root / 'dvc.yaml'}:"
    stale_stages = list(catalogue.repo.status())
    blocking_stages = stale_stages
    if names:
        stages = {
            stage.name.removeprefix("publish@"): stage
            for stage in catalogue.repo.stage.collect(f"{address_prefix}publish")
        }
        targets = [address_prefix + get_by_name("experiment", name, stages).name for name in names]
        blocking_stages = list(catalogue.repo.status(targets, with_deps=True))
    if blocking_stages:
        stage_names = ", ".join(stage.rpartition(":")[2] for stage in blocking_stages[:MAX_LISTED_STAGE_COUNT])
        if len(blocking_stages) > MAX_LISTED_STAGE_COUNT:
            stage_names += f" and {len(blocking_stages) - MAX_LISTED_STAGE_COUNT} more"
        raise ConfigError(f"the pipeline is stale at {stage_names}. Run `dvc repro`, then release.")
    return not stale_stages


def _list_released_outputs(name: str, include_report: bool) -> list[Path]:
    paths = RELATIVE_PATHS.experiment(name)
    return [paths.bundle, paths.subjects, REPORT] if include_report else [paths.bundle, paths.subjects]


def _find_output(catalogue: Catalogue, path: Path) -> Output:
    (output,) = catalogue.repo.find_outs_by_path(str(catalogue.workspace.root / path))
    return output


def _list_md5s(catalogue: Catalogue, path: Path) -> dict[str, str]:
    """Return the MD5 of the stage output at `path`, and of each file in it."""
    output = _find_output(catalogue, path)
    files = output.get_obj() if output.hash_info.isdir else ()
    file_md5s = {path.joinpath(*parts).as_posix(): info.value for parts, _, info in files}
    return {path.as_posix(): output.hash_info.value, **dict(sorted(file_md5s.items()))}


def _find_release(catalogue: Catalogue, name: str, bundle_md5: str) -> Release | None:
    """Return the version that holds a bundle. The report is ignored, because other experiments change it."""
    versions = catalogue.list_versions(name)
    return next((release for release in versions if release.record.md5[release.bundle.as_posix()] == bundle_md5), None)


def _archive_experiment(catalogue: Catalogue, manifest: Manifest, include_report: bool) -> ReleaseRecord:
    """Copy the files of a new version to the local archive, and return its record."""
    workspace, dataset_paths = catalogue.workspace, RELATIVE_PATHS.dataset(manifest.training.dataset)
    bundle_directory, *other_files = outputs = _list_released_outputs(manifest.name, include_report)
    files = [*(bundle_directory / name for name in (*CHECKSUMMED_FILES, CHECKSUMS)), *other_files]
    outputs = [*outputs, dataset_paths.raw, dataset_paths.validation.parent, dataset_paths.splits]
    score, subject_key = PRIMARY_METRICS[manifest.task], secrets.token_hex(16)
    with TemporaryDirectory() as temporary_directory:
        index_file = Path(temporary_directory, "index.json")
        build_subject_index(workspace, manifest, subject_key).save(index_file)
        source_paths = {file.as_posix(): workspace.root / file for file in files}
        source_paths[get_index_path(manifest.name).as_posix()] = index_file
        record = ReleaseRecord(
            model=manifest.network.name,
            dataset=manifest.training.dataset,
            caveats=manifest.data.caveats,
            score=score,
            validation=manifest.scores["validation"][score],
            test=manifest.scores["test"][score],
            sha256={path: compute_file_sha256(source_path) for path, source_path in source_paths.items()},
            md5={path: md5 for output in outputs for path, md5 in _list_md5s(catalogue, output).items()},
            subject_key=subject_key,
        )
        archive_new_files(catalogue, record, source_paths)
    return record


def _register_versions(catalogue: Catalogue, names: Sequence[str], include_report: bool) -> None:
    """Archive, commit and tag a new version of each of `names`."""
    workspace, root = catalogue.workspace, catalogue.workspace.root
    manifests = {name: read_manifest(workspace.experiment(name).bundle) for name in names}
    require_owned(
        (workspace.experiment(name).release for name in names),
        lambda path: parse_record(path.read_bytes()) is not None,
        "Move it, or rename the experiment.",
    )
    for manifest in manifests.values():
        require_current_split(workspace, manifest.training.dataset)
        verify_custom_network(workspace, manifest)
    tags = {name: f"{name}@{_compute_next_version(catalogue, name)}" for name in names}
    records = {name: _archive_experiment(catalogue, manifests[name], include_report) for name in names}
    for name, record in records.items():
        record.save(workspace.experiment(name).release)
    _declare_artifacts(root / "dvc.yaml", names)
    write_history_index(workspace)
    files = [file for file in PIPELINE_FILES if (root / file).exists()]
    if DVC_CONFIG in files and _contains_secret(root / DVC_CONFIG):
        files.remove(DVC_CONFIG)
        log.warning(
            "%s holds a secret, so it is not committed. Move that with `dvc remote modify --local`.", DVC_CONFIG
        )
    for name, manifest in manifests.items():
        files += [RELATIVE_PATHS.experiment(name).release.as_posix(), *list_source_files(workspace, manifest)]
    commit = git.commit_files(root, files, f"Release {', '.join(tags.values())}")
    for name, tag in tags.items():
        git.create_tag(root, tag, commit, f"{records[name].model} trained on {records[name].dataset}")
    catalogue.clear_release_cache()


def _contains_secret(config_path: Path) -> bool:
    return bool(_SECRET_PATTERN.search(config_path.read_text(encoding="utf-8", errors="replace")))


def _compute_next_version(catalogue: Catalogue, name: str) -> str:
    """Return the semantic version for the current bundle of the experiment `name`.

    The increment is major if the inputs or outputs changed, minor if the weights changed, and otherwise a patch.
    """
    if not (releases := catalogue.list_versions(name)):
        return "v1.0.0"
    manifest = read_manifest(catalogue.workspace.experiment(name).bundle)
    previous_version = SemVer(releases[-1].version)
    try:
        previous_manifest = catalogue.read_manifest(releases[-1])
    except DataError:  # A lost version must not block the next one, but compatibility with it is unknown.
        return previous_version.bump_major().version
    get_interface = attrgetter("task", "classes", "preprocessing")
    if get_interface(manifest) != get_interface(previous_manifest):
        return previous_version.bump_major().version
    if manifest.weights_sha256 != previous_manifest.weights_sha256:
        return previous_version.bump_minor().version
    return previous_version.bump_patch().version


def _declare_artifacts(pipeline_path: Path, names: Sequence[str]) -> None:
    """Add the bundles of `names` to `dvc.yaml`, for `dvc artifacts get`. DVC's writer would reindent the file."""
    yaml = YAML()
    yaml.indent(sequence=4, offset=2)
    yaml.preserve_quotes, yaml.width = True, 1000
    content = yaml.load(pipeline_path)
    artifacts = content.setdefault("artifacts", {})
    if missing_names := [name for name in names if name not in artifacts]:
        artifacts.update(
            {
                name: {"path": RELATIVE_PATHS.experiment(name).bundle.as_posix(), "type": "model"}
                for name in missing_names
            }
        )
        partial_path = pipeline_path.with_suffix(".partial")
        yaml.dump(content, partial_path)
        partial_path.replace(pipeline_path)
