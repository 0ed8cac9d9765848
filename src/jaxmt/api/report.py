"""`jaxmt report`: a study's page, tables and figures, from its small result files."""

from collections.abc import Sequence

from jaxmt.errors import JaxmtError
from jaxmt.reports.scaling import Scaling
from jaxmt.reports.study import Report, write_report
from jaxmt.system.paths import FilePath


def report(
    out: FilePath,
    columns: Sequence[str] = (),
    plot: str | None = None,
    x: str | None = None,
    by: str | None = None,
) -> Report:
    """Rebuild a study's page, tables and figures, without its runs.

    Args:
        out: A folder with a study's results.json and, optionally, its examples.json.
        columns: The columns of table.tex, such as `["chrf", "chrf-difference", "parameters"]`. By
            default it shows the study's measure and whatever the variants differ in.
        plot: A measure to draw against `x`: one of the study's metrics, or a perplexity. The plot
            is kept, and drawn again with each later report.
        x: A config key, or `pairs`, `parameters`, `flops`, `tokens`, `seconds` or `variant`.
        by: A key like those of `x`. Each of its values gets a line of its own.

    Returns:
        The results, with the paths of the page and of the plot.

    Raises:
        JaxmtError: If results.json is missing or damaged; a column, measure or key is unknown; or
            only one of `plot` and `x` is given.
    """
    if plot is None and x is None and by is None:
        return write_report(out, columns)
    if not plot or not x:
        raise JaxmtError(
            "A plot needs a measure in `plot` (--plot) and a key in `x` (--x), "
            "as in --plot chrf --x parameters."
        )
    if by == x:
        raise JaxmtError(f"`x` (--x) and `by` (--by) are both '{x}'. Give `by` another key.")
    return write_report(out, columns, Scaling(plot, x, by))
