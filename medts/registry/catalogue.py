"""List and fetch a workspace's releases. Each is a GTO tag on a commit that contains the release's record."""

from dataclasses import dataclass
from datetime import datetime
from functools import cache, cached_property
from pathlib import Path
from tempfile import NamedTemporaryFile

from dvc.exceptions import DvcException
from dvc.repo import Repo
from gto.base import Artifact, BaseRegistryState
from gto.registry import GitRegistry
from pydantic import ValidationError
from scmrepo.exceptions import SCMError

from medts.bundle import MANIFEST, Manifest, parse_manifest
from medts.errors import ConfigError, DataError
from medts.layout import RELATIVE_PATHS, Workspace
from medts.options import Options, get_by_name
from medts.registry.network_source import NETS_PACKAGE
from medts.registry.storage import FileHashes, Storage
from medts.registry.subject_index import SUBJECT_INDEX, SubjectIndex
from medts.schemas import SUBJECTS

PROD = "prod"
REPORT = RELATIVE_PATHS.reports / "index.html"


class ReleaseRecord(Options):
    """The part of a release that git stores. Paths are relative to the workspace root. It contains no subject ID."""

    model: str
    dataset: str
    caveats: tuple[str, ...]
    score: str
    validation: float
    test: float
    sha256: dict[str, str]
    """The digests of the release's files: the bundle's, the subject table, the subject index and the report."""
    md5: dict[str, str]
    """The DVC object IDs of those files, and of the data that they were derived from."""
    subject_key: str = ""
    """The HMAC key of the subject index. Empty in a record of medts 0.2.0 or earlier, which has no index."""

    def get_hashes(self, path: str) -> FileHashes:
        return FileHashes(self.sha256[path], self.md5.get(path))


def parse_record(content: bytes) -> ReleaseRecord | None:
    """Return the record that `content` holds, or None if it is another file."""
    try:
        return ReleaseRecord.model_validate_json(content)
    except ValidationError:
        return None


def get_index_path(name: str) -> Path:
    """Return the path under which a record lists the subject index of the experiment `name`."""
    return RELATIVE_PATHS.experiment(name).subjects.with_name(SUBJECT_INDEX)


@dataclass(frozen=True)
class Release:
    name: str
    version: str
    commit: str
    created: datetime
    stages: tuple[str, ...]
    """The stages that currently resolve to this version."""
    was_promoted: bool
    is_assigned_prod: bool
    """True also if a later assignment supersedes it: it becomes prod again when that one is withdrawn."""
    record: ReleaseRecord

    @property
    def ref(self) -> str:
        return f"{self.name}@{self.version}"

    @property
    def bundle(self) -> Path:
        return RELATIVE_PATHS.experiment(self.name).bundle

    @property
    def subjects(self) -> Path:
        return RELATIVE_PATHS.experiment(self.name).subjects

    @property
    def subject_index(self) -> Path:
        return get_index_path(self.name)

    @property
    def shareable_paths(self) -> list[str]:
        """The files that contain no subject ID, recording name or waveform: the bundle's, and the subject index."""
        paths = map(Path, self.record.sha256)
        return [path.as_posix() for path in paths if path.parent == self.bundle or path == self.subject_index]

    @property
    def has_report(self) -> bool:
        return REPORT.as_posix() in self.record.sha256


class Catalogue:
    """The releases of the workspace that contains `start_directory`."""

    def __init__(self, start_directory: Path) -> None:
        try:
            self.repo = Repo(Repo.find_root(str(start_directory)))
        except (DvcException, SCMError) as error:
            raise ConfigError(
                f"{start_directory.resolve()}: expected a workspace, or a clone of one ({error})."
            ) from None
        self.workspace = Workspace(Path(self.repo.root_dir))
        self.storage = Storage(self.repo)
        self._get_record = cache(self._read_record)  # Commits are immutable.

    @cached_property
    def releases(self) -> list[Release]:
        """All releases, sorted by name and then by ascending version."""
        state = BaseRegistryState()
        with GitRegistry.from_scm(self.repo.scm) as registry:  # Its `get_state` also parses each `dvc.yaml`.
            for manager in (registry.version_manager, registry.stage_manager):
                state = manager.update_state(state)
        releases = []
        for name, artifact in sorted(state.artifacts.items()):
            version_by_stage = _get_version_by_stage(artifact)
            registered_versions = [version for version in artifact.versions if version.is_registered]
            for version in sorted(registered_versions, key=lambda version: version.semver):
                if record := self._get_record(name, version.version, version.commit_hexsha):
                    releases.append(
                        Release(
                            name=name,
                            version=version.version,
                            commit=version.commit_hexsha,
                            created=version.created_at,
                            stages=tuple(
                                stage
                                for stage, stage_version in version_by_stage.items()
                                if stage_version == version.version
                            ),
                            was_promoted=PROD in version.stages,
                            is_assigned_prod=any(vstage.stage == PROD for vstage in version.get_vstages()),
                            record=record,
                        )
                    )
        return releases

    def clear_release_cache(self) -> None:
        """Make the next access to `releases` read the tags again."""
        vars(self).pop("releases", None)

    def list_versions(self, name: str) -> list[Release]:
        """Return the releases of the experiment `name`, oldest first."""
        return [release for release in self.releases if release.name == name]

    def find_release(self, ref: str) -> Release:
        """Return the release that `ref` denotes: `name@v1.2.0`, `name@latest` or `name#stage`."""
        if not self.releases:
            raise ConfigError(
                f"{ref}: {self.workspace.root} has no release. Run `medts release`, or in a clone `git fetch --tags`."
            )
        release_by_ref = {release.ref: release for release in self.releases}
        release_by_ref |= {f"{release.name}@latest": release for release in self.releases}
        release_by_ref |= {f"{release.name}#{stage}": release for release in self.releases for stage in release.stages}
        return get_by_name("release", ref, release_by_ref)

    def fetch_file(self, release: Release, path: Path) -> Path:
        """Return the location of a verified copy of the file `path` of `release`."""
        name = path.as_posix()
        target_path = self._get_checkout_directory(release) / path
        if not self.storage.restore_file(release.record.get_hashes(name), target_path):
            raise DataError(
                f"{release.ref}: found no valid copy of {name} in the DVC cache or on a remote. "
                f"`medts audit {release.ref}` lists the missing and changed files."
            )
        return target_path

    def fetch_bundle(self, release: Release) -> Path:
        """Return the directory of a verified copy of the bundle of `release`."""
        for path in map(Path, release.record.sha256):
            if path.parent == release.bundle:
                self.fetch_file(release, path)
        return self._get_checkout_directory(release) / release.bundle

    def read_manifest(self, release: Release) -> Manifest:
        return parse_manifest(self.fetch_file(release, release.bundle / MANIFEST))

    def read_subject_index(self, release: Release) -> SubjectIndex:
        """Return the stored index, or one derived from the subject table if `release` has none."""
        if release.record.subject_key:
            return SubjectIndex.load(self.fetch_file(release, release.subject_index))
        return SubjectIndex.from_table(
            SUBJECTS.read(self.fetch_file(release, release.subjects)), release.record.subject_key
        )

    def fetch_sources(self, release: Release, manifest: Manifest) -> Path:
        """Write the custom network's Python files from the commit of `release`, and return their root directory."""
        source_root, commit_fs = self._get_checkout_directory(release) / "source", self.repo.scm.get_fs(release.commit)
        imported_paths = manifest.custom_network.source_sha256 if manifest.custom_network else {}
        for path in (path.removeprefix("/") for path in commit_fs.find("/")):
            if path in imported_paths or (path.startswith(f"{NETS_PACKAGE}/") and path.endswith(".py")):
                target_path = source_root / path
                target_path.parent.mkdir(parents=True, exist_ok=True)
                with NamedTemporaryFile(
                    dir=target_path.parent, delete=False
                ) as file:  # Another process may be importing.
                    file.write(commit_fs.cat_file(path))
                Path(file.name).replace(target_path)
        return source_root

    def has_private_files(self, release: Release) -> bool:
        """Return whether this workspace archived `release`, and must therefore have its subject table and report."""
        marker_path = release.subject_index if release.record.subject_key else release.bundle / MANIFEST
        return self.storage.cache.find_archived_copy(release.record.get_hashes(marker_path.as_posix())) is not None

    def _get_checkout_directory(self, release: Release) -> Path:
        return self.workspace.scratch / "releases" / release.commit[:12]

    def _read_record(self, name: str, version: str, commit: str) -> ReleaseRecord | None:
        """Read the record of `name` from `commit`. Return None if there is none, as for another GTO artifact."""
        path = RELATIVE_PATHS.experiment(name).release.as_posix()
        try:
            record = parse_record(self.repo.scm.get_fs(commit).cat_file(path))
        except FileNotFoundError:
            return None
        if record is None:
            raise DataError(f"{name}@{version}: its {path} is corrupt, or was written by a later medts.")
        return record


def _get_version_by_stage(artifact: Artifact) -> dict[str, str]:
    """Map each stage of `artifact` to the version that was assigned it last, as `dvc artifacts get` does."""
    assignments = [stage for version in reversed(artifact.get_versions()) for stage in version.get_vstages()]
    return {
        assignment.stage: assignment.version
        for assignment in sorted(assignments, key=lambda assignment: assignment.activated_at)
    }
