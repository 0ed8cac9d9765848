"""Offers `jaxmt init`, which writes a first config for a corpus."""

from jaxmt.api.config import load_config
from jaxmt.config import Config
from jaxmt.config.overrides import Overrides
from jaxmt.errors import JaxmtError
from jaxmt.planning.first_config import data_settings, first_config_text, survey_settings
from jaxmt.runs.outputs import output_file
from jaxmt.system import storage
from jaxmt.system.paths import FilePath


def init(
    source: FilePath | int, target: FilePath | int, out: FilePath, overrides: Overrides = ()
) -> Config:
    """Read a corpus, and write a short commented config that suits its size.

    Args:
        source: The file of source sentences. With `data.train.tsv` or another format among the
            overrides, it is that file's column or language.
        target: The file, column or language of the target sentences.
        out: The YAML file to write.
        overrides: More keys under `data`, such as `data.valid`, in the form that `load_config`
            takes.

    Returns:
        The config that was written.

    Raises:
        JaxmtError: If `out` exists, an override is not under `data`, or the corpus can't be read
            or looks like a mistake. Nothing is written then.
    """
    path = output_file(out)
    if path.exists():
        raise JaxmtError(f"{out} exists already. Give `out` (--out) a new name, or delete it.")
    data = data_settings(source, target, overrides)
    survey = load_config(survey_settings(data))
    storage.write_text(path, first_config_text(survey, list(data), path))
    return load_config(path)
