"""A dataset's `split` parameters, and the split that they give each partition in each fold.

A partition is an index into `SplitConfig.fractions`. A subject has one, unless histories that disagree were merged.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import Literal, Self

from pydantic import Field, model_validator

from medts.datasets.subject_ids import normalise_subject_id
from medts.hashing import compute_fingerprint
from medts.options import Options
from medts.schemas import SPLITS_IN_ORDER

type Partitions = Mapping[str, Collection[int]]
"""The partitions of each subject."""

TRAIN_ONLY = -1
"""The partition of a subject who was unlabelled when first assigned. It trains in every fold."""


class SplitConfig(Options):
    method: Literal["stratified", "kfold", "listed", "benchmark"] = "stratified"
    """`stratified` holds out a fraction of each class, `kfold` tests everyone once, and `listed` follows `subjects`."""
    validation: float = Field(0.2, gt=0, lt=1)
    """The fraction of subjects for validation, in a stratified split."""
    test: float = Field(0.2, gt=0, lt=1)
    """The fraction of subjects for testing, in a stratified split."""
    folds: int = Field(5, ge=3, le=100)
    """In `kfold`: each fold tests one part, validates on the next and trains on the rest."""
    seed: int = 0
    """Changing it, or a key above, selects another split, with a history of its own."""
    subjects: dict[Literal["validation", "test"], tuple[str, ...]] = Field(default_factory=dict)
    """In `listed`: the subjects under `validation` and under `test`. Everyone else trains."""
    exclude: tuple[str, ...] = ()
    """Subjects or recordings to leave out altogether."""

    @model_validator(mode="after")
    def _validate_options(self) -> Self:
        if self.validation + self.test >= 1:
            raise ValueError(f"validation + test must be under 1, found {self.validation} + {self.test}")
        if bool(self.subjects) != (self.method == "listed"):
            raise ValueError("`method: listed` and `subjects` go together; found only one of them")
        if conflicting_ids := set(self.subjects.get("validation", ())) & set(self.subjects.get("test", ())):
            raise ValueError(f"subject {min(conflicting_ids)} is listed under both validation and test")
        return self

    @property
    def fractions(self) -> list[float]:
        """The target fraction of the subjects in each partition."""
        if self.method == "kfold":
            return [1 / self.folds] * self.folds
        return [1 - self.validation - self.test, self.validation, self.test]

    @property
    def fold_count(self) -> int:
        return self.folds if self.method == "kfold" else 1

    @property
    def history_key(self) -> str:
        """The stored name of this configuration. It omits the keys that `method` ignores."""
        key = f"{self.method} seed={self.seed}"
        if self.method == "stratified":
            return f"{key} validation={self.validation} test={self.test}"
        if self.method == "kfold":
            return f"{key} folds={self.folds}"
        if self.method == "listed":
            lists = [
                sorted(set(map(normalise_subject_id, self.subjects.get(name, ())))) for name in ("validation", "test")
            ]
            return f"{key} subjects={compute_fingerprint(lists)[:16]}"
        return key

    def get_split_name(self, partitions: Collection[int], fold: int) -> str:
        """Return the split in `fold` of a subject with these `partitions`.

        The highest partition decides, so a subject is tested at most once. A subject that it would train is assigned to
        validation if any other partition is held out in `fold`.
        """
        split_names = [self._get_partition_split(partition, fold) for partition in sorted(partitions)]
        if split_names[-1] == "train" and set(split_names) != {"train"}:
            return "validation"
        return split_names[-1]

    def find_leaked_subjects(self, rows: Iterable[tuple[int, str, str]], partitions: Partitions) -> list[str]:
        """Return the subjects that `rows` of (fold, subject, split) train although `partitions` holds them out."""
        leaked_subjects = {
            subject
            for fold, subject, split_name in rows
            if split_name == "train"
            and subject in partitions
            and self.get_split_name(partitions[subject], fold) != "train"
        }
        return sorted(leaked_subjects)

    def _get_partition_split(self, partition: int, fold: int) -> str:
        if partition == TRAIN_ONLY:
            return "train"
        if self.method == "kfold":
            return {0: "test", 1: "validation"}.get((partition - fold) % self.folds, "train")
        return SPLITS_IN_ORDER[partition]
