"""Offers `jaxmt init`, which writes a first config for a corpus."""

from jaxmt import limits
from jaxmt.api.config import load_config
from jaxmt.config import Config
from jaxmt.config.overrides import Overrides
from jaxmt.errors import JaxmtError
from jaxmt.planning.first_config import first_config_text
from jaxmt.planning.init_arguments import Languages, Sides, data_settings
from jaxmt.planning.survey import SURVEY_MAX_LENGTH
from jaxmt.runs.outputs import output_file
from jaxmt.system import storage
from jaxmt.system.paths import FilePath


def init(
    source: Sides,
    target: Sides,
    out: FilePath,
    overrides: Overrides = (),
    *,
    from_: Languages = (),
    to: Languages = (),
    minutes: float | None = None,
) -> Config:
    """Read a corpus, and write a short commented config that suits its size, noise and languages.

    For several pairs of files, each of `source`, `target`, `from_` and `to` is a list with a value
    for every pair, or one value for all. In the names of files, those of `data.valid` and
    `data.test` included, `{from}` and `{to}` stand for each pair's languages.

    Args:
        source: The file of source sentences. With `data.train.tsv` or another format among the
            overrides, it is that file's column or language. It is `[]` if the overrides give all
            of `data.train`.
        target: The file, column or language of the target sentences.
        out: The YAML file to write.
        overrides: More keys under `data`, such as `data.valid`, in the form that `load_config`
            takes.
        from_: The language of the sources.
        to: The language of the targets. It is needed if there are several.
        minutes: The time that the updates should take on this machine. A few are timed, and the
            model and its steps are sized to fit. The config records the steps.

    Returns:
        The config that was written.

    Raises:
        JaxmtError: If `out` exists, an override is not under `data`, `minutes` is out of range, or
            the corpus can't be read or looks like a mistake. Nothing is written then.
    """
    if minutes is not None:
        if not minutes > 0:
            raise JaxmtError(f"`minutes` (--minutes) is {minutes:g}. Give a time above 0.")
        limits.require_within(limits.MINUTES, minutes, "`minutes` (--minutes)")
    path = output_file(out)
    if path.exists():
        raise JaxmtError(f"{out} exists already. Give `out` (--out) a new name, or delete it.")
    data = data_settings(source, target, from_, to, overrides)
    config = load_config({"data": {"max_length": SURVEY_MAX_LENGTH, **data}})
    storage.write_text(path, first_config_text(config, list(data), path, minutes))
    return load_config(path)
