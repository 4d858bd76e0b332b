"""The pseudonymous form of a subject table, which a release pushes to the remote instead of the table.

Every entry is keyed by an HMAC whose key is stored in git only, so the remote alone identifies nobody. Validation
statistics reveal a subject's label, so they are keyed by a hash of the subject's recordings and not by the ID.
"""

import hmac
from collections.abc import Iterable
from typing import Self

import polars as pl

from medts.bundle import Manifest
from medts.datasets.subject_ids import normalise_subject_id
from medts.datasets.summaries import Identities
from medts.layout import Workspace
from medts.options import Options
from medts.registry.subjects import LABELLED, ROLES, UNKNOWN, UNLABELLED, VALIDATION, Role
from medts.schemas import SUBJECTS

SUBJECT_INDEX = "subject-index.json"
TRAINING_ROLES = (LABELLED, UNLABELLED)
PSEUDONYM_LENGTH = 32
"""Hexadecimal digits."""


def compute_pseudonym(key: str, value: str) -> str:
    return hmac.new(key.encode(), value.encode(), "sha256").hexdigest()[:PSEUDONYM_LENGTH]


def compute_subject_pseudonym(key: str, subject_id: str) -> str:
    """Return a pseudonym that is equal for all spellings of `subject_id`."""
    return compute_pseudonym(key, normalise_subject_id(subject_id))


class SubjectIndex(Options):
    """All entries are sorted by pseudonym, so their order reveals nothing."""

    roles: dict[str, str]
    """By the pseudonym of the subject's ID."""
    tallies: dict[str, list[float]]
    """The `tally` of each validation subject, by the pseudonym of its `cases`."""
    training_recordings: tuple[str, ...]
    """The pseudonyms of the content digests of the training subjects' recordings."""

    @classmethod
    def from_table(cls, subject_table: pl.DataFrame, key: str, training_digests: Iterable[str] = ()) -> Self:
        """Pseudonymise a SUBJECTS table with `key`. Of two spellings of one ID, the earlier of `ROLES` is kept."""
        roles: dict[str, str] = {}
        for role in ROLES:
            for subject_id in subject_table.filter(role=role)["subject"]:
                roles.setdefault(compute_subject_pseudonym(key, subject_id), role)
        validation_rows = subject_table.filter(role=VALIDATION).select("cases", "tally").iter_rows()
        return cls(
            roles=dict(sorted(roles.items())),
            tallies=dict(
                sorted((compute_pseudonym(key, case_hash), statistics) for case_hash, statistics in validation_rows)
            ),
            training_recordings=tuple(sorted({compute_pseudonym(key, digest) for digest in training_digests})),
        )

    def get_role(self, key: str, subject_id: str) -> Role:
        if role := self.roles.get(compute_subject_pseudonym(key, subject_id)):
            return Role(subject_id, role, "from the release's pseudonymous subject index")
        return Role(subject_id, UNKNOWN, "the dataset held no such ID; the person may be there under another")


def build_subject_index(workspace: Workspace, manifest: Manifest, key: str) -> SubjectIndex:
    """Return the index of the experiment that `manifest` describes, whose stages must be up to date."""
    subject_table = SUBJECTS.read(workspace.experiment(manifest.name).subjects)
    identities = Identities.load(workspace.dataset(manifest.training.dataset).identities)
    digests_by_subject = identities.group_signals(used_only=True)
    training_subjects = subject_table.filter(pl.col("role").is_in(TRAINING_ROLES))["subject"]
    training_digests = (digest for subject_id in training_subjects for digest in digests_by_subject[subject_id])
    return SubjectIndex.from_table(subject_table, key, training_digests)
