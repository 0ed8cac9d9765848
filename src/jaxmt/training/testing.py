"""Scores a finished run on its test set. Scores that new ones take the place of are kept."""

import logging

from jaxmt.data.corpus import Corpus
from jaxmt.evaluation.metrics import settle_tokenizer
from jaxmt.inference.scoring import translate_and_score
from jaxmt.inference.translator import Translator
from jaxmt.runs.outputs import next_earlier
from jaxmt.runs.run import TEST, Run
from jaxmt.system import parallel, storage

log = logging.getLogger(__name__)


def score_test_set(run: Run, corpus: Corpus) -> None:
    """Unless the stored scores are already those of these weights and `decode` settings."""
    sources, references = zip(*corpus.test, strict=True)
    tokenizer = settle_tokenizer(run.config.decode.bleu_tokenizer, references)
    decode = run.config.decode.model_copy(update={"bleu_tokenizer": tokenizer})
    recipe = parallel.on_every_host(lambda: run.test_recipe(run.weight_steps(), decode, corpus.references["test"]))
    if (parallel.on_every_host(run.test_scores) or {}).get("made_with") == recipe:
        return
    log.info(f"Translating the {len(sources):,} test sentences")
    translator = parallel.on_every_host(lambda: Translator.load(run))
    translations, scores = translate_and_score(translator, sources, [corpus.references["test"]])
    seen = {f"sources_in_{where}": run.manifest.pairs.get(f"test_in_{where}") for where in ("train", "parent")}
    scores |= {**seen, "checkpoints": run.weight_steps(), "made_with": recipe}

    def write() -> None:
        with storage.staged(run.folder / TEST) as scratch:
            texts = {"source": sources, "reference": corpus.references["test"], "translation": translations}
            for name, lines in texts.items():
                storage.write_text(scratch / f"{name}.txt", "".join(line + "\n" for line in lines))
            storage.write_json(scratch / "scores.json", scores)
            if (run.folder / TEST).exists():
                kept = next_earlier(run.folder)
                kept.parent.mkdir(exist_ok=True)
                (run.folder / TEST).rename(kept)
                log.info(f"The earlier test translations and scores are kept in {kept}.")

    parallel.on_main_host(write)
