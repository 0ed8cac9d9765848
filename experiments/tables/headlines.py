"""The README's table, of jaxmt beside published scores and peers."""

from experiments.tables.registry import result, table
from experiments.tables.runs import CHREN_PUBLISHED
from experiments.tables.studies import Study


def _row(benchmark, page, ours, theirs, hardware):
    return {
        "Benchmark": f"[{benchmark}](docs/{page})",
        "jaxmt": ours,
        "Others": theirs,
        "jaxmt's hardware": hardware,
    }


def _scores():
    yield _row(
        "Multi30k en-de, tokenised BLEU",
        "results.md#the-best-small-model",
        Study("small-model").mean("small", decimals=1),
        "Transformer-Tiny: 41.0",
        "Two Zen 3 cores",
    )
    published, _ = CHREN_PUBLISHED["chren-chr-en"]
    yield _row(
        "Cherokee to English, BLEU",
        "results.md#cherokee-and-english",
        f"{result('configs')['chren-chr-en']['test']['bleu']:.1f}",
        f"The published best: {published}",
        "One Zen 3 core",
    )
    yield _row(
        "Word alignment on the Hansards, error rate",
        "attention.md#how-good-the-alignments-are",
        f"{result('alignment/hansards')['gold-test, both']['aer']:.1f}",
        "eflomal: 6.9",
        "One Zen 5 core",
    )


def _speeds():
    race = result("speed/quality")
    yield _row(
        "Seconds to 52 BLEU on Multi30k en-fr",
        "performance.md#time-to-quality",
        round(race["jaxmt"][0]["seconds"]),
        f"Eole, which has no Muon: {race['eole'][0]['seconds']:.0f}",
        "Two Zen 5 cores",
    )
    for model, part in ("a small model", "decoding"), ("t5-small", "decoding-t5"):
        search = result(f"speed/{part}")
        peer = {name: each["sentences_per_second"] for name, each in search["ctranslate2"].items()}
        yield _row(
            f"Beam search with {model}, sentences a second",
            "performance.md#translating",
            round(search["jaxmt"]["exact stop"]["sentences_per_second"]),
            f"CTranslate2: {peer['float32']:,.0f}, or {peer['int8']:,.0f} in int8",
            "Two Zen 5 cores",
        )


@table
def headlines():
    return [*_scores(), *_speeds()]
