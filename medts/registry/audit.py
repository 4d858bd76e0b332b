"""Verify the hashes in a model's lineage, and look up a subject's role in the model."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from medts.bundle import CHECKSUMMED_FILES, CHECKSUMS, MANIFEST, WEIGHTS, Manifest, parse_manifest, read_checksums
from medts.errors import ConfigError, DataError
from medts.hashing import compute_file_sha256
from medts.layout import RELATIVE_PATHS, SUBJECT_TABLE, Workspace
from medts.registry.chain import build_lineage
from medts.registry.code import hash_installed_code
from medts.registry.refs import find_bundle_directory, open_catalogue
from medts.registry.subject_index import SUBJECT_INDEX
from medts.registry.subjects import Role, get_role

if TYPE_CHECKING:  # A bundle directory is audited without DVC.
    from medts.registry.catalogue import Catalogue, Release

Status = Literal["verified", "changed", "missing", "out of reach", "skipped"]


@dataclass(frozen=True)
class HashCheck:
    """The comparison of `item` with its expected `sha256`. The field names are keys of `medts audit --json`."""

    item: str
    sha256: str | None
    status: Status
    where: str = ""

    @property
    def has_failed(self) -> bool:
        return self.status in ("changed", "missing")


Verifier = Callable[[str, str], HashCheck]
"""A function that locates a lineage item by name, and compares it with the expected digest."""


@dataclass(frozen=True)
class AuditStep:
    """A lineage step and its checks. The field names are keys of `medts audit --json`."""

    name: str
    summary: str
    facts: dict[str, str] = field(default_factory=dict)
    checks: list[HashCheck] = field(default_factory=list)


@dataclass(frozen=True)
class Audit:
    ref: str
    steps: list[AuditStep]
    role: Role | None = None
    """None if no subject was requested, or if the subject table failed its check."""

    @property
    def failed_checks(self) -> list[HashCheck]:
        return [check for step in self.steps for check in step.checks if check.has_failed]


def audit_model(ref: str, subject: str | None = None) -> Audit:
    """Audit the bundle directory or release that `ref` denotes, and look up the role of `subject` if it is set."""
    if bundle_directory := find_bundle_directory(ref):
        return audit_directory(bundle_directory, subject)
    catalogue = open_catalogue()
    return audit_release(catalogue, catalogue.find_release(ref), subject)


def audit_release(
    catalogue: "Catalogue", release: "Release", subject: str | None = None, *, include_remote: bool = False
) -> Audit:
    """Audit `release` from git and DVC's storage only, so the result does not depend on the working tree.

    `subject` is the ID whose role is looked up. `include_remote` also verifies the copies on the DVC remote.
    """
    verify_item = _create_storage_verifier(catalogue, release, include_remote)
    release_checks = {item: verify_item(item, digest) for item, digest in release.record.sha256.items()}

    def verify_lineage_item(item: str, digest: str) -> HashCheck:
        """Move the check of a release file to its lineage step, so that it is listed once."""
        return release_checks.pop(item, None) or verify_item(item, digest)

    steps = []
    if not release_checks[(release.bundle / MANIFEST).as_posix()].has_failed:
        manifest = catalogue.read_manifest(release)
        steps = _verify_lineage(manifest, verify_lineage_item, include_raw=subject is None)
    facts = {"commit": release.commit, "created": release.created.isoformat(" ", "seconds")}
    steps.append(AuditStep("release", ", ".join((release.ref, *release.stages)), facts, list(release_checks.values())))
    return _add_role(Audit(release.ref, steps), subject, partial(_get_released_role, catalogue, release))


def audit_all_releases(catalogue: "Catalogue") -> list[Audit]:
    """Verify every release, and its copies on the remote."""
    from medts.registry.archive import require_mounted_remote
    from medts.registry.completeness import require_complete_history

    require_complete_history(catalogue)
    require_mounted_remote(catalogue)
    return [audit_release(catalogue, release, include_remote=True) for release in catalogue.releases]


def audit_directory(bundle_directory: Path, subject: str | None = None) -> Audit:
    """Audit the bundle in `bundle_directory`, and look up the role of `subject` if it is set.

    A bundle under a workspace's `models/` is verified against that workspace, any other only against its checksums.
    """
    if not any((bundle_directory / name).exists() for name in (MANIFEST, WEIGHTS, CHECKSUMS)):
        raise DataError(f"{bundle_directory}: expected a model bundle with {MANIFEST} and {WEIGHTS}, found neither.")
    bundle_checks = _verify_checksums(bundle_directory)
    if MANIFEST not in bundle_checks or bundle_checks[MANIFEST].has_failed:
        bundle_step = AuditStep("bundle", str(bundle_directory), checks=list(bundle_checks.values()))
        return Audit(str(bundle_directory), [bundle_step])
    manifest = parse_manifest(bundle_directory / MANIFEST)
    paths = RELATIVE_PATHS.experiment(manifest.name)
    resolved_directory = bundle_directory.resolve()
    workspace = Workspace(resolved_directory.parent.parent)
    is_in_workspace = (workspace.root / "dvc.yaml").exists() and workspace.root / paths.bundle == resolved_directory

    def verify_item(item: str, digest: str) -> HashCheck:
        if Path(item) == paths.bundle / WEIGHTS:
            weights_check = bundle_checks.pop(WEIGHTS)
            if weights_check.sha256 != digest:
                return HashCheck(weights_check.item, digest, "changed", CHECKSUMS)
            return weights_check
        if is_in_workspace and (Path(item) == paths.subjects or (workspace.root / item).is_file()):
            return _verify_file(workspace.root / item, item, digest)
        return HashCheck(item, digest, "out of reach")

    def find_role(subject_id: str) -> Role:
        if is_in_workspace:
            return get_role(subject_id, workspace.root / paths.subjects)
        return _get_released_role(*_find_release(bundle_directory, manifest), subject_id)

    steps = _verify_lineage(manifest, verify_item, include_raw=subject is None)
    steps.append(AuditStep("bundle", str(bundle_directory), checks=list(bundle_checks.values())))
    return _add_role(Audit(str(bundle_directory), steps), subject, find_role)


def audit_subject(catalogue: "Catalogue", subject: str) -> list[Audit]:
    """Return the role of `subject` in every release. Only the file that lists the roles is verified."""
    from medts.registry.completeness import require_complete_history

    require_complete_history(catalogue)
    audits = []
    for release in catalogue.releases:
        verify_item, table_path = _create_storage_verifier(catalogue, release), release.subjects.as_posix()
        check = verify_item(table_path, release.record.sha256[table_path])
        if check.status == "out of reach" and release.record.subject_key:
            index_path = release.subject_index.as_posix()
            check = verify_item(index_path, release.record.sha256[index_path])
        elif check.status == "out of reach":
            check = replace(check, status="missing")
        release_audit = Audit(release.ref, [AuditStep("split", "the subject table", checks=[check])])
        audits.append(_add_role(release_audit, subject, partial(_get_released_role, catalogue, release)))
    return audits


def _add_role(model_audit: Audit, subject: str | None, find_role: Callable[[str], Role]) -> Audit:
    """Add the role of `subject` to `model_audit`, unless a file that lists the roles has failed its check."""
    failed_names = {Path(check.item).name for check in model_audit.failed_checks}
    if subject is None or failed_names & {SUBJECT_TABLE, SUBJECT_INDEX}:
        return model_audit
    return replace(model_audit, role=find_role(subject))


def _get_released_role(catalogue: "Catalogue", release: "Release", subject_id: str) -> Role:
    """Read the subject table if this machine has it, and otherwise the subject index."""
    table_hashes, key = release.record.get_hashes(release.subjects.as_posix()), release.record.subject_key
    if key and not catalogue.storage.find_valid_copy(table_hashes, include_remote=False):
        return catalogue.read_subject_index(release).get_role(key, subject_id)
    return get_role(subject_id, catalogue.fetch_file(release, release.subjects))


def _verify_lineage(manifest: Manifest, verify_item: Verifier, *, include_raw: bool) -> list[AuditStep]:
    """Verify each lineage step of `manifest`, with `verify_item` for files.

    Without `include_raw`, raw files are skipped: they can total gigabytes, and a role does not depend on them.
    """
    verifier_by_step = {"code": _verify_installed_code, "source": verify_item if include_raw else _skip_check}
    audit_steps = []
    for step in build_lineage(manifest):
        verifier = verifier_by_step.get(step.name, verify_item)
        checks = [verifier(item, digest) for item, digest in step.sha256.items()]
        audit_steps.append(AuditStep(step.name, step.summary, step.facts, checks))
    return audit_steps


def _skip_check(item: str, digest: str) -> HashCheck:
    return HashCheck(item, digest, "skipped")


def _verify_installed_code(item: str, digest: str) -> HashCheck:
    """Compare the installed module `item` with `digest`. A mismatch is not a failure: medts may have been upgraded."""
    if hash_installed_code().get(item) == digest:
        return HashCheck(item, digest, "verified", "installed")
    return HashCheck(item, digest, "out of reach", "other code is installed" if item in hash_installed_code() else "")


def _create_storage_verifier(catalogue: "Catalogue", release: "Release", include_remote: bool = False) -> Verifier:
    """Return a verifier that reads the files of `release` at their nearest location, and its data only if cached.

    The shareable files must exist. The subject table and the report must exist only in the workspace that made them.
    `include_remote` also verifies the remote's copies.
    """
    storage, record = catalogue.storage, release.record

    def verify_item(item: str, digest: str) -> HashCheck:
        is_shareable = item in release.shareable_paths
        if item not in record.sha256:
            cached_copy = storage.cache.find_dvc_copy(record.md5.get(item))
            copies = [cached_copy] if cached_copy else []
        else:
            hashes = record.get_hashes(item)
            copies_by_location = (location.find_copies(hashes) for location in storage.iterate_locations())
            copies = next(filter(None, copies_by_location), [])
            if not copies and (is_shareable or catalogue.has_private_files(release)):
                return HashCheck(item, digest, "missing")
            if include_remote and storage.remote:
                remote_copies = storage.remote.find_copies(hashes)
                if is_shareable and not remote_copies:
                    return HashCheck(item, digest, "missing", f"the remote {storage.remote_name}")
                copies += remote_copies
        for copy in copies:
            if storage.compute_sha256(copy) != digest:
                return HashCheck(item, digest, "changed", copy.path)
        return HashCheck(item, digest, "verified" if copies else "out of reach")

    return verify_item


def _verify_file(path: Path, item: str, digest: str) -> HashCheck:
    if not path.is_file():
        return HashCheck(item, digest, "missing")
    return HashCheck(item, digest, "verified" if compute_file_sha256(path) == digest else "changed")


def _verify_checksums(bundle_directory: Path) -> dict[str, HashCheck]:
    """Verify each file in `bundle_directory` against `CHECKSUMS`, and return the checks by file name."""
    if not (bundle_directory / CHECKSUMS).is_file():
        return {CHECKSUMS: HashCheck(str(bundle_directory / CHECKSUMS), None, "missing")}
    if (expected_digests := read_checksums(bundle_directory)).keys() != set(CHECKSUMMED_FILES):
        return {CHECKSUMS: HashCheck(str(bundle_directory / CHECKSUMS), None, "changed")}
    return {
        name: _verify_file(bundle_directory / name, str(bundle_directory / name), expected_digests[name])
        for name in CHECKSUMMED_FILES
    }


def _find_release(bundle_directory: Path, manifest: Manifest) -> tuple["Catalogue", "Release"]:
    """Find the release of a bundle that was copied out of its workspace, by the hash of its subject table."""
    try:
        catalogue = open_catalogue()
        for release in catalogue.list_versions(manifest.name):
            if release.record.sha256[release.subjects.as_posix()] == manifest.data.subjects_sha256:
                return catalogue, release
    except ConfigError:
        pass
    raise DataError(f"{bundle_directory}: a bundle contains no subject ID. Run this in the workspace that released it.")
