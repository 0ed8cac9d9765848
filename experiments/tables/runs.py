"""Tables of single runs: the shipped configs, those that `init` writes, and imported models."""

from experiments.tables.registry import millions, result, table


@table
def shipped_configs():
    runs = result("configs")
    test_sets = {
        "multi30k-en-fr-transformer": "Test 2016",
        "multi30k-en-fr-luong": "Test 2016",
        "multi30k-en-fr-gnmt": "Test 2016",
        "tatoeba-en-ar-transformer": "Held-out pairs",
    }
    for name, test_set in test_sets.items():
        run = runs[name]
        yield {
            "Config": f"`{name}`",
            "Test set": test_set,
            "Sentences": f"{run['test']['sentences']:,}",
            "Parameters": millions(run["parameters"]),
            "Target tokens": millions(run["tokens"]),
            "BLEU": f"{run['test']['bleu']:.1f}",
            "chrF": f"{run['test']['chrf']:.1f}",
        }


@table
def init_configs():
    runs = result("configs")
    corpora = {
        "init-2000-pairs": "Multi30k en-fr",
        "init-tatoeba": "Tatoeba en-ar",
        "init-chren": "ChrEn chr-en",
        "init-hansards": "The Hansards en-fr",
    }
    for name, corpus in corpora.items():
        run = runs[name]
        yield {
            "Name": f"`{name}`",
            "Corpus": corpus,
            "Pairs": f"{run['pairs']['kept']:,}",
            "Parameters": millions(run["parameters"]),
            "BLEU": f"{run['test']['bleu']:.1f}",
            "chrF": f"{run['test']['chrf']:.1f}",
            "Minutes on one core": f"{run['seconds'] / 60:.1f}",
            "Precision": run["precision"],
        }


CHREN_PUBLISHED = {"chren-chr-en": (15.8, 6.5), "chren-en-chr": (12.7, 5.0)}
"""These are the best scores of Zhang, Frey and Bansal (2020), on `test` and `out_test`."""


@table
def chren():
    runs = result("configs")
    for name, (in_domain, out_of_domain) in CHREN_PUBLISHED.items():
        run = runs[name]
        yield {
            "Config": f"`{name}`",
            "Minutes on one Zen 3 core": round(run["seconds"] / 60),
            "BLEU on `test`": f"{run['test']['bleu']:.1f}",
            "Published on `test`": in_domain,
            "BLEU on `out_test`": f"{run['tests']['out-of-domain']['bleu']:.1f}",
            "Published on `out_test`": out_of_domain,
        }


@table
def americasnlp_short():
    scores = result("configs")["americasnlp-es-xx"]["test"]
    row = {"Spanish into": "chrF++"}
    for direction, of_direction in scores["by_direction"].items():
        row[direction.removeprefix("es-")] = f"{of_direction['chrf++']:.2f}"
    row["Mean"] = f"{scores['chrf++']:.2f}"
    yield row


@table
def paper_sizes():
    for name, trial in result("trust/paper_sizes").items():
        if name.startswith("wmt14"):
            yield {
                "Config": f"`{name}`",
                "Parameters": f"{trial['parameters']:,}",
                "Peak memory in that trial": f"{trial['peak_gb']:.1f} GB",
            }


@table
def nllb_plan():
    plans = result("imported/nllb-plan")["frozen"]
    settings = {"nothing": "Nothing", "encoder and embeddings": '`["encoder_*", embeddings]`'}
    for name, setting in settings.items():
        plan = plans[name]
        yield {
            "`train.freeze`": setting,
            "Memory": f"{plan['bytes_per_device'] / 1e9:.1f} GB",
            "Of what JAX takes": f"{plan['usable_bytes'] / 1e9:.1f} GB",
        }


@table
def import_agreement():
    results = result("imported/agreement")
    for name in "google-t5/t5-small", "google/flan-t5-small":
        found = results[name]
        yield {
            "Model": f"`{name}`",
            "Same token ids": found["same_ids"],
            "Same greedy output": found["same_greedy"],
            "Same until a length limit": found["same_until_a_limit"],
            "Largest difference in a logit": f"{found['largest_logit_difference']:.6f}",
            "Largest logit": round(found["largest_logit"]),
        }


@table
def t5_newstest():
    results = result("imported/newstest")
    t5_paper = {"en-de": 26.7, "en-fr": 36.0}
    for direction, published in t5_paper.items():
        scores = results[direction]
        yield {
            "Direction": direction,
            "BLEU, `13a`": f"{scores['13a']['bleu']:.1f}",
            "BLEU, `intl`": f"{scores['intl']['bleu']:.1f}",
            "chrF": f"{scores['13a']['chrf']:.1f}",
            "The T5 paper, `intl`, about": published,
        }


@table
def t5_fine_tuning():
    results = result("imported/fine-tuning")
    for stage in "before", "after":
        yield {
            "On test 2016": stage.capitalize(),
            "BLEU": f"{results[stage]['bleu']:.1f}",
            "chrF": f"{results[stage]['chrf']:.1f}",
        }


@table
def sampling():
    scores = result("sampling/tatoeba")["validation"]
    for options, score in scores.items():
        yield {
            "Options": f"`{options}`",
            "BLEU": f"{score['bleu']:.1f}",
            "chrF": f"{score['chrf']:.1f}",
        }
