"""Several public or simulated sources as one dataset."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from medts.datasets.source import Annotations, Catalogue, DatasetMetadata, Entry, Source
from medts.datasets.table import parse_source
from medts.signals.preprocessing import Preprocessing
from medts.signals.recording import Stream


class Combined(Source):
    """Records and subjects are named `<source>/<name>`. The windows follow the first part's protocol."""

    parts: tuple[Any, ...] = Field(min_length=2)
    """The sources, each a name or a mapping of `name` and its options."""

    @cached_property
    def sources(self) -> dict[str, Source]:
        return {source.name: source for source in (parse_source(part, "parts") for part in self.parts)}

    @model_validator(mode="after")
    def _check_parts(self) -> Self:
        sources = self.sources.values()
        task_signatures = {(source.about.task, source.about.classes) for source in sources}
        if len(sources) < len(self.parts) or len(task_signatures) > 1 or any(source.local for source in sources):
            raise ValueError("expected different public or simulated sources, with one task and the same classes")
        return self

    @property
    def about(self) -> DatasetMetadata:
        metadata_list = [source.about for source in self.sources.values()]
        return DatasetMetadata(
            title=" and ".join(metadata.title for metadata in metadata_list),
            task=metadata_list[0].task,
            classes=metadata_list[0].classes,
            version="; ".join(metadata.version for metadata in metadata_list if metadata.version),
            url=" ".join(metadata.url for metadata in metadata_list if metadata.url),
            licence="; ".join(dict.fromkeys(metadata.licence for metadata in metadata_list if metadata.licence)),
            citation=" ".join(metadata.citation for metadata in metadata_list if metadata.citation),
            simulated=any(metadata.simulated for metadata in metadata_list),
        )

    @property
    def protocol(self) -> Preprocessing:
        return next(iter(self.sources.values())).protocol

    def fetch(self, raw: Path, mirror: Path | None, scratch: Path) -> None:
        for name, source in self.sources.items():
            for directory in (raw / name, scratch / name):
                directory.mkdir(exist_ok=True)
            source.fetch(raw / name, mirror, scratch / name)

    def catalogue(self, raw: Path) -> Catalogue:
        catalogues = {name: source.catalogue(raw / name) for name, source in self.sources.items()}
        return Catalogue(
            [
                _prefix_fields(entry, name, "record", "subject", "path")
                for name, catalogue in catalogues.items()
                for entry in catalogue.entries
            ],
            [
                _prefix_fields(issue, name, "record", "subject")
                for name, catalogue in catalogues.items()
                for issue in catalogue.findings
            ],
            "; ".join(f"{name}: {catalogue.partial}" for name, catalogue in catalogues.items() if catalogue.partial)
            or None,
        )

    def open(self, raw: Path, path: str, channels: Sequence[str] | None) -> Stream:
        name, path = path.split("/", 1)
        return self.sources[name].open(raw / name, path, channels)

    def annotations(self, raw: Path, entry: Entry, stream: Stream) -> Annotations:
        name, path = entry.path.split("/", 1)
        return self.sources[name].annotations(raw / name, replace(entry, path=path), stream)


def _prefix_fields(item: Any, prefix: str, *fields: str) -> Any:
    """Return a copy of the dataclass `item` with `prefix/` prepended to each of its non-empty `fields`."""
    return replace(item, **{field: f"{prefix}/{value}" for field in fields if (value := getattr(item, field))})
