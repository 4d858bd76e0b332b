"""Find the Prefect server."""

from prefect import get_client
from prefect.settings import get_current_settings

from tasks.errors import FlowError


def has_server() -> bool:
    """Return whether PREFECT_API_URL is set. Otherwise a flow starts a temporary server, which takes seconds."""
    return bool(get_current_settings().api.url)


def require_server() -> None:
    if not (url := get_current_settings().api.url):
        raise FlowError("PREFECT_API_URL is not set. Run `python -m flows.start server`, and set it to that address.")
    with get_client(sync_client=True) as client:
        if client.api_healthcheck():
            raise FlowError(f"{url}: no Prefect server answers. Start one with `python -m flows.start server`.")
