"""Tables of the shipped studies, beside the papers' figures."""

from experiments.tables.registry import EXPERIMENTS, result, table
from jaxmt.reports import cells
from jaxmt.studies.result_files import load_results


class Study:
    """Formats a study's results on its main test set."""

    def __init__(self, name):
        self.results = load_results(EXPERIMENTS / name)
        self.scores = self.results.tests[self.results.scored_on].variants
        self.variants = {variant.name: variant for variant in self.results.variants}

    def score(self, variant, measure="bleu", decimals=2):
        return cells.format_mean_and_sd(self.scores[variant].scores[measure], decimals)

    def mean(self, variant, measure="bleu", decimals=2):
        return f"{self.scores[variant].scores[measure].mean:.{decimals}f}"

    def difference(self, variant, measure="bleu", decimals=2):
        cell = cells.difference_cell(self._test(variant, measure), decimals, on_subset=False)
        return f"**{cell.text}**" if cell.significant else cell.text

    def p_value(self, variant):
        return cells.p_value_cell(self._test(variant, "bleu")).text

    def _test(self, variant, measure):
        comparison = self.scores[variant].versus_baseline
        return comparison.differences.get(measure) if comparison else None


def _paper_difference(paper, variant, baseline, decimals):
    if variant == baseline or variant not in paper:
        return ""
    return cells.format_signed(paper[variant] - paper[baseline], decimals)


BAHDANAU_BLEU = {
    "RNNencdec-30": 13.93,
    "RNNsearch-30": 21.50,
    "RNNencdec-50": 17.82,
    "RNNsearch-50": 26.75,
}
VASWANI_BLEU = {
    "base": 25.8,
    "one head": 24.9,
    "many heads": 25.4,
    "small keys": 25.1,
    "no dropout": 24.6,
    "no smoothing": 25.3,
    "learned positions": 25.7,
}
VASWANI_PERPLEXITY = {
    "base": 4.92,
    "one head": 5.29,
    "many heads": 5.01,
    "small keys": 5.16,
    "no dropout": 5.77,
    "no smoothing": 4.67,
    "learned positions": 4.92,
}


@table
def bahdanau_table_1():
    study = Study("bahdanau-table-1")
    for name in study.variants:
        yield {
            "Model": name,
            "BLEU": study.score(name),
            "Δ BLEU [95% CI]": study.difference(name),
            "p": study.p_value(name),
            "In the paper": f"{BAHDANAU_BLEU[name]:.2f}",
            "Δ in the paper": _paper_difference(BAHDANAU_BLEU, name, "RNNencdec-50", 2),
        }


def _vaswani_row(study, name):
    """Return the columns that both versions of Table 3 begin with."""
    return {
        "Variant": name,
        "BLEU": study.score(name),
        "Δ BLEU [95% CI]": study.difference(name),
        "The paper's Δ BLEU": _paper_difference(VASWANI_BLEU, name, "base", 1),
        "Perplexity": study.score(name, "perplexity"),
    }


@table
def vaswani_table_3_tuned():
    study = Study("vaswani-table-3-tuned")
    for name in study.variants:
        yield {
            **_vaswani_row(study, name),
            "Δ perplexity [95% CI]": study.difference(name, "perplexity"),
            "The paper's Δ perplexity": _paper_difference(VASWANI_PERPLEXITY, name, "base", 2),
        }


@table
def vaswani_table_3():
    study = Study("vaswani-table-3")
    for name in study.variants:
        yield {
            **_vaswani_row(study, name),
            "The paper's perplexity": VASWANI_PERPLEXITY.get(name, ""),
        }


@table
def attention_kinds():
    study = Study("attention-kinds")
    for name, variant in study.variants.items():
        yield {
            "Variant": name,
            "Parameters": cells.format_amount(variant.parameters.mean),
            "BLEU": study.score(name),
            "Δ BLEU [95% CI]": study.difference(name),
            "p": study.p_value(name),
            "chrF": study.mean(name, "chrf"),
            "Perplexity": study.mean(name, "perplexity"),
            "Training seconds": round(variant.seconds.mean),
        }


@table
def recurrent_init():
    study = Study("recurrent-init")
    for name in study.variants:
        yield {
            "Optimizer, and initial weights": name,
            "BLEU": study.score(name),
            "Δ BLEU [95% CI]": study.difference(name),
            "Perplexity": study.score(name, "perplexity"),
        }


@table
def small_model_choice():
    study = Study("small-model-choice")
    labels = {
        "base": "4 + 4 layers, pre-norm, sinusoidal positions, 6,000 subwords",
        "rotary": "with rotary positions",
        "post-norm": "with post-norm",
        "3 wider layers": "with 3 + 3 layers and d_ff 512",
        "3,000 subwords": "with 3,000 subwords",
    }
    for name, label in labels.items():
        has_other_tokens = "tokenizer.vocab_size" in study.variants[name].changes
        yield {
            "Candidate": label,
            "Validation BLEU": study.score(name),
            "Perplexity": "" if has_other_tokens else study.score(name, "perplexity"),
        }


@table
def chren_choice():
    study = Study("chren-choice")
    for name in study.variants:
        per_character = study.difference(name, "character_perplexity", decimals=3)
        yield {
            "Variant": name,
            "BLEU": study.score(name),
            "Δ BLEU [95% CI]": study.difference(name),
            "chrF": study.mean(name, "chrf", decimals=1),
            "Δ perplexity per character [95% CI]": per_character,
        }


@table
def demo():
    study = Study("demo")
    shortest, *_, longest = study.results.tests["test"].length_bands
    for name, scores in study.scores.items():
        yield {
            "Variant": name,
            "BLEU": study.score(name, decimals=1),
            f"On sources of {shortest.label} words": round(scores.by_length[0].mean),
            f"On {longest.label} words": round(scores.by_length[-1].mean),
        }


def _power(share):
    return f"{share:.1%}" if share < 0.1 else f"{share:.0%}"


@table
def significance():
    for row in result("significance")["rows"]:
        yield {
            "Seeds": row["seeds"],
            "Comparisons": row["comparisons"],
            "Studies with a false finding, at worst": f"{row['worst_false_rate']['jaxmt']:.1%}",
            "Power": _power(row["power"]["jaxmt"]),
            "Power of Banerjee's test": _power(row["power"]["banerjee"]),
        }
