"""`medts models`."""

import json
from typing import Annotated

from cyclopts import Parameter

from medts.console import escape_unprintable


def models(*, as_json: Annotated[bool, Parameter(name="--json", negative=())] = False) -> None:
    """List the released versions of each model.

    Parameters
    ----------
    as_json
        Print them as JSON.
    """
    from medts.registry.refs import open_catalogue

    releases = open_catalogue().releases
    if as_json:
        entries = [
            {
                "ref": release.ref,
                "name": release.name,
                "version": release.version,
                "stages": release.stages,
                "commit": release.commit,
            }
            | {
                "created": release.created.isoformat(),
                **release.record.model_dump(exclude={"sha256", "md5", "subject_key"}),
            }
            for release in releases
        ]
        print(json.dumps(entries, indent=2))
    elif not releases:
        print("There is no release yet. Run `medts release`, or in a clone `git fetch --tags`.")
    else:
        rows = [("release", "stage", "date", "model", "dataset", "score", "validation", "test")]
        for release in releases:
            record = release.record
            dataset = f"{record.dataset} ({', '.join(record.caveats)})" if record.caveats else record.dataset
            scores = record.score, f"{record.validation:.4f}", f"{record.test:.4f}"
            rows.append(
                (release.ref, " ".join(release.stages), f"{release.created:%Y-%m-%d}", record.model, dataset, *scores)
            )
        column_widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            print(escape_unprintable("  ".join(map(str.ljust, row, column_widths, strict=True)).rstrip()))
