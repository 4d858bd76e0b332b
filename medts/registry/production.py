"""Assign and withdraw the `prod` stage, with GTO tags."""

import json
from dataclasses import dataclass

from gto.constants import Action
from gto.tag import name_tag

from medts.datasets.checks import Requirements
from medts.datasets.summaries import Identities
from medts.errors import DataError
from medts.registry import git
from medts.registry.catalogue import PROD, Catalogue, Release
from medts.registry.promotion import ValidatedVersion, decide_promotion
from medts.registry.subject_index import TRAINING_ROLES, SubjectIndex, compute_pseudonym
from medts.schemas import SUBJECTS


@dataclass(frozen=True)
class Revocation:
    release: Release
    excluded_names: list[str]
    """The subjects and recordings that the release was trained on, and that are excluded now."""


def promote_release(catalogue: Catalogue, candidate: Release) -> str:
    """Assign prod to `candidate`, the workspace's current bundle, if it qualifies. Return the reason for the decision.

    A version that has been prod is skipped, so that a rollback persists; the reason is then empty.
    """
    if candidate.was_promoted:
        return ""
    versions = catalogue.list_versions(candidate.name)
    if production := next((release for release in versions if PROD in release.stages), None):
        try:
            is_promoted, reason = _compare_releases(catalogue, candidate, production)
        except DataError as error:
            is_promoted, reason = False, str(error)
    elif any(release.was_promoted for release in versions):
        is_promoted, reason = True, "no earlier version is prod any more"
    else:
        is_promoted, reason = True, "there was none before"
    if is_promoted:
        _create_stage_tag(catalogue, candidate, Action.ASSIGN, f"{candidate.version} is prod: {reason}")
    return reason


def find_revocations(catalogue: Catalogue) -> list[Revocation]:
    """List the versions that are assigned prod, and were trained on something that `split.exclude` now covers."""
    contents = json.loads(catalogue.workspace.contents.read_bytes())
    revocations = []
    for release in catalogue.releases:
        if release.is_assigned_prod and (names := _find_excluded_training_data(catalogue, release, contents)):
            revocations.append(Revocation(release, names))
    return revocations


def revoke_production(catalogue: Catalogue, release: Release) -> None:
    """Withdraw prod from `release`. The tag's message names no subject, because it is stored in git."""
    message = f"{release.version} is no longer prod: it was trained on data that are now excluded"
    _create_stage_tag(catalogue, release, Action.UNASSIGN, message)


def _create_stage_tag(catalogue: Catalogue, release: Release, action: Action, message: str) -> None:
    tag = name_tag(action, release.name, stage=PROD, scm=catalogue.repo.scm)
    git.create_tag(catalogue.workspace.root, tag, release.commit, message)
    catalogue.clear_release_cache()


def _compare_releases(catalogue: Catalogue, candidate: Release, production: Release) -> tuple[bool, str]:
    """Each release has its own key, so the candidate's subject table is pseudonymised with that of `production`."""
    subject_table = SUBJECTS.read(catalogue.workspace.root / candidate.subjects)
    candidate_statistics = SubjectIndex.from_table(subject_table, production.record.subject_key).tallies
    production_statistics = catalogue.read_subject_index(production).tallies
    return decide_promotion(
        ValidatedVersion(candidate.version, catalogue.read_manifest(candidate), candidate_statistics),
        ValidatedVersion(production.version, catalogue.read_manifest(production), production_statistics),
    )


def _find_excluded_training_data(catalogue: Catalogue, release: Release, contents: dict[str, list[str]]) -> list[str]:
    """Return the names of the excluded subjects and recordings that `release` was trained on.

    An ID is meaningful only within one dataset: the release's own or, if that has left `params.yaml`, the one that its
    experiment uses now. Recordings are matched by content, which also finds a dataset that was renamed.
    """
    workspace, key = catalogue.workspace, release.record.subject_key
    id_dataset, content_datasets = release.record.dataset, {release.record.dataset}
    if id_dataset not in contents["datasets"]:
        content_datasets = set(contents["datasets"])
    if release.name in contents["experiments"]:
        current_dataset = json.loads(workspace.experiment(release.name).plan.read_bytes())["dataset"]
        content_datasets.add(current_dataset)
        if id_dataset not in contents["datasets"]:
            id_dataset = current_dataset

    subject_ids: set[str] = set()
    name_by_digest: dict[str, str] = {}
    for dataset in content_datasets:
        paths = workspace.dataset(dataset)
        if not (entries := Requirements.load(paths.checks_plan).exclude):
            continue
        # `medts release NAME` does not require the other datasets to be validated.
        identities = Identities.load(paths.identities) if paths.identities.exists() else Identities(recordings=())
        if dataset == id_dataset:
            subject_ids.update(entries, identities.excluded_subjects)
        name_by_digest |= _map_excluded_signals_to_names(identities)
    if not subject_ids and not name_by_digest:
        return []
    try:
        index = catalogue.read_subject_index(release)
    except DataError as error:
        raise DataError(
            f"cannot tell whether {release.ref}, which is assigned prod, was trained on a subject in split.exclude. "
            f"{error} Restore the file, or run `gto deprecate {release.name} {release.version} {PROD}`."
        ) from None
    training_recordings = set(index.training_recordings)
    names = {subject_id for subject_id in subject_ids if index.get_role(key, subject_id).role in TRAINING_ROLES}
    names |= {name for digest, name in name_by_digest.items() if compute_pseudonym(key, digest) in training_recordings}
    return sorted(names)


def _map_excluded_signals_to_names(identities: Identities) -> dict[str, str]:
    """Map the digest of each excluded signal to the excluded subject or recording that has it."""
    name_by_digest = dict.fromkeys(identities.excluded_signals, "a deleted recording")
    for entry, digests in identities.record_entries.items():
        name_by_digest |= dict.fromkeys(digests, entry)
    excluded_subjects = set(identities.excluded_subjects)
    for recording in identities.recordings:
        if recording.signal and recording.subject in excluded_subjects:
            name_by_digest[recording.signal] = recording.subject
    return name_by_digest
