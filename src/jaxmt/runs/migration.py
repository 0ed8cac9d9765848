"""Brings a run of format 1 up to date. Reading one needs none of this; training on it does."""

from jaxmt.config import dump_config
from jaxmt.runs.manifest import FORMAT
from jaxmt.runs.outputs import CONFIG, MANIFEST
from jaxmt.runs.run import SCORES, Run
from jaxmt.system import storage


def upgraded(run: Run) -> Run:
    """The manifest is written last, so that after a kill all of this is done again."""
    if run.manifest.jaxmt_format == FORMAT:
        return run
    decode = run.config.decode
    # What its validations and its test were scored with.
    used = decode.model_copy(update={"bleu_tokenizer": "13a"}) if decode.bleu_tokenizer == "auto" else decode
    scores = run.test_scores()
    # A shortlist's translations spelt the unknown word in three BLEU tokens, so those are made again.
    if scores and not run.tokenizer.has_unknown_words and not any(map(run.checkpoints.damage, scores["checkpoints"])):
        recipe = run.test_recipe(scores["checkpoints"], used, [run.test_lines("source"), run.test_lines("reference")])
        storage.write_json(run.test_folder() / SCORES, {**scores, "made_with": recipe})
    storage.write_text(run.folder / CONFIG, dump_config(run.config))
    manifest = run.manifest.model_copy(update={"jaxmt_format": FORMAT, "validation": used})
    storage.write_json(run.folder / MANIFEST, manifest.model_dump())
    return Run(run)
