"""The scheduled check."""

from prefect import flow

from tasks.registry import audit_releases
from tasks.run import acquire_workspace_lock
from tasks.storage import check_stored_data


@flow
def weekly() -> None:
    """Check stored data and every release against their hashes."""
    with acquire_workspace_lock(wait=True) as context:
        checks = [check_stored_data(return_state=True), audit_releases(context, return_state=True)]
    for check in checks:  # Both checks run before either failure is raised.
        check.result()
