"""Check stored data against the hashes in `dvc.lock`."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

from dvc.output import Output
from prefect import get_run_logger, task
from prefect.cache_policies import NO_CACHE

from tasks.errors import FlowError
from tasks.graph import open_locked_repository


@task(name="check stored data", task_run_name="check stored data", cache_policy=NO_CACHE)
def check_stored_data() -> None:
    """Hash every output in the workspace and in DVC's cache. `dvc status` compares only size and mtime."""
    with open_locked_repository() as repo:
        outputs = [out for out in repo.index.outs if out.hash_info and out.use_cache]
        mismatches = [mismatch for out in outputs for mismatch in _find_hash_mismatches(out)]
    log = get_run_logger()
    for mismatch in mismatches:
        log.error("%s", mismatch)
    if mismatches:
        raise FlowError(f"stored data does not match dvc.lock. The first fault of {len(mismatches)}: {mismatches[0]}")
    log.info("%d outputs match their hashes", len(outputs))


def _find_hash_mismatches(out: Output) -> Iterator[str]:
    if not out.hash_info.isdir:
        files = {Path(str(out)): out.hash_info.value}
    elif (listing := out.get_obj()) is not None:
        files = {Path(str(out), *parts): digest.value for parts, _, digest in listing}
    else:
        yield f"{out}: its list of files in DVC's cache is missing or damaged"
        return
    for path, md5 in files.items():
        for location, copy in (("the workspace", path), ("DVC's cache", Path(out.cache.oid_to_path(md5)))):
            if not copy.exists():
                yield f"{path}: is missing from {location}"
            elif _compute_md5(copy) != md5:
                yield f"{path}: has changed in {location}"


def _compute_md5(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
