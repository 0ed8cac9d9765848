"""The test sets that sacreBLEU knows by name, through its own downloader."""

from jaxmt.config.data import Source
from jaxmt.errors import JaxmtError, suggest


def as_files(source: Source) -> list[Source]:
    """One source for each of the references that sacreBLEU's command would use."""
    from sacrebleu.dataset import DATASETS
    from sacrebleu.utils import SACREBLEU_DIR

    name, languages = source.sacrebleu or "", f"{source.source}-{source.target}"
    if name not in DATASETS:
        raise JaxmtError(f"sacreBLEU has no test set '{name}'. {suggest(name, DATASETS)}")
    dataset = DATASETS[name]
    if languages not in dataset.langpairs:
        raise JaxmtError(f"sacreBLEU's {name} has no {languages}. It has {', '.join(dataset.langpairs)}.")
    try:
        sentences, references = dataset.get_source_file(languages), dataset.get_reference_files(languages)
    except (OSError, SystemExit) as error:  # it exits on a wrong checksum
        raise JaxmtError(
            f"sacreBLEU could not fetch {name} ({error}). Remove {SACREBLEU_DIR}/{name} and try again with a network, "
            "or copy that folder from a machine that has one."
        ) from None
    return [Source(source=sentences, target=each) for each in references]
