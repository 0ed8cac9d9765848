"""`jaxmt runs`: the runs and studies below a folder."""

from jaxmt.reports.listing import Listed, list_folder
from jaxmt.system.paths import FilePath


def list_runs(folder: FilePath = ".", sort: str | None = None) -> list[Listed]:
    """List the runs and studies in and below a folder, also while they train. This needs no JAX.

    Args:
        folder: A folder on this machine. Hidden folders in it are not searched.
        sort: A metric, for test scores; `valid_` and a metric or `loss`, for the best validation;
            a config key; or `path`, `state`, `progress` or `modified`. The best, furthest or
            newest comes first, and a config key's lowest value. A leading "-" reverses the order.
            By default it is by path.

    Returns:
        An entry for each run and each study. One that can't be read has the state `damaged`.

    Raises:
        JaxmtError: If `folder` is not a folder, or nothing in it has the key `sort`.
    """
    return list_folder(folder, sort)
