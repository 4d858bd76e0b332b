"""`medts release`."""

from typing import Annotated

from cyclopts import Parameter

from medts.console import escape_unprintable

MAX_LISTED_NAME_COUNT = 5


def release(names: Annotated[list[str] | None, Parameter(negative=())] = None, /) -> None:
    """Create an immutable version of each model that has changed, promote it if it is no worse, and push it.

    Parameters
    ----------
    names
        Experiments in params.yaml. Default: all.
    """
    from medts.registry.archive import push_releases
    from medts.registry.catalogue import PROD
    from medts.registry.refs import open_catalogue
    from medts.registry.release import release_experiments

    catalogue = open_catalogue()
    outcomes, revocations = release_experiments(catalogue, names or ())
    for revocation in revocations:
        excluded_names = ", ".join(revocation.excluded_names[:MAX_LISTED_NAME_COUNT])
        if len(revocation.excluded_names) > MAX_LISTED_NAME_COUNT:
            excluded_names += f" and {len(revocation.excluded_names) - MAX_LISTED_NAME_COUNT} more"
        print(
            escape_unprintable(
                f"{revocation.release.ref}  withdrawn from {PROD}: trained on {excluded_names}, now excluded"
            )
        )
    for outcome in outcomes:
        version = outcome.release
        if not outcome.is_new:
            action = "unchanged"
        elif version.has_report:
            action = "released"
        else:
            action = "released without the report, which is stale"
        stage = PROD if PROD in version.stages else f"not {PROD}"
        reason = f": {outcome.promotion_reason}" if outcome.promotion_reason else ""
        print(escape_unprintable(f"{version.ref}  {action}; {stage}{reason}"))
    if not outcomes:
        print("params.yaml has no experiment to release.")
    elif remote := catalogue.storage.remote_name:
        pushed_count = push_releases(catalogue, [outcome.release for outcome in outcomes])
        print(f"Files pushed to the DVC remote {remote}: {pushed_count}.")
    else:
        print("There is no DVC remote, so releases are stored in this workspace's cache alone.")
    if revocations or any(outcome.is_new for outcome in outcomes):
        print("To share the tags, run `git push --follow-tags`.")
