"""Tables of speed and memory."""

from experiments.tables.registry import millions, result, table

MODELS = {
    "transformer": "Transformer, 3 + 3 layers, width 256",
    "recurrent": "GRU with additive attention, width 256",
}


@table
def time_to_quality():
    results = result("speed/quality")
    toolkits = {
        "jaxmt": ("jaxmt, as `multi30k-en-fr-quick`", "Muon, linear decay"),
        "eole": ("Eole 0.6.4", "AdamW, cosine decay"),
    }
    for key, (label, optimizer) in toolkits.items():
        (run,) = results[key]
        yield {
            "Toolkit": label,
            "Optimizer": optimizer,
            "Learning rate": run["rate"],
            "Steps": f"{run['steps']:,}",
            "BLEU": f"{run['bleu']:.1f}",
            "Seconds": round(run["seconds"]),
        }


def _training_figures(results):
    """Return one model's column of the table of training speed."""

    def ratio(ours, theirs):
        rates = results["medians"]
        return f"{rates[ours]:,.0f} / {rates[theirs]:,.0f} = {rates[ours] / rates[theirs]:.2f}"

    ours = results["rounds"]["jaxmt bfloat16"]
    theirs = results["rounds"]["eole bfloat16"]
    parameters = [millions(rounds[0]["parameters"]) for rounds in (ours, theirs)]
    memory = [f"{max(each['peak_gb'] for each in rounds):.1f}" for rounds in (ours, theirs)]
    share = results["bench"]["share_of_product_rate"]
    return {
        "bfloat16: jaxmt / Eole": ratio("jaxmt bfloat16", "eole bfloat16"),
        "bfloat16: jaxmt / Eole as shipped": ratio("jaxmt bfloat16", "eole as shipped"),
        "float32: jaxmt / Eole": ratio("jaxmt float32", "eole float32"),
        "Parameters, jaxmt / Eole": " / ".join(parameters),
        "Peak GB in bfloat16, jaxmt / Eole": " / ".join(memory),
        "jaxmt's share of the matmul rate": f"{share:.0%}",
    }


@table
def training_speed():
    results = result("speed/training")
    columns = {label: _training_figures(results[key]) for key, label in MODELS.items()}
    for figure in columns[MODELS["transformer"]]:
        yield {"": figure, **{label: column[figure] for label, column in columns.items()}}


def _search_row(label, figures):
    return {
        "": label,
        "Sentences a second": f"{figures['sentences_per_second']:,.1f}",
        "Ratio": f"{figures.get('ratio', 1):.2f}",
        "BLEU": f"{figures['bleu']:.1f}",
    }


def _beside_ctranslate2(results):
    for compute_type, peer in results["ctranslate2"].items():
        yield _search_row(f"CTranslate2 in {compute_type}", peer)
        for name, figures in results["jaxmt"].items():
            rival = "int8" if "bfloat16" in name else "float32"
            if rival == compute_type:
                yield _search_row(f"jaxmt, {name}", figures)


@table
def search_small():
    return _beside_ctranslate2(result("speed/decoding"))


@table
def search_t5():
    return _beside_ctranslate2(result("speed/decoding-t5"))


@table
def search_previous():
    for case, versions in result("speed/previous")["cases"].items():
        has_two_stops = "current, exact stop" in versions
        labels = {"current": case}
        if has_two_stops:
            labels = {"current, exact stop": case, "current": f"{case}, early stop"}
        for key, label in labels.items():
            yield {
                "Search": label,
                "0.2.0": f"{versions['previous']['sentences_per_second']:,.0f}",
                "Today": f"{versions[key]['sentences_per_second']:,.0f}",
                "Ratio": f"{versions[key]['ratio']:.2f}",
            }


@table
def early_stop():
    for name, run in result("speed/early-stop")["runs"].items():
        if run["beam"] > 1:  # Greedy search has nothing to give up on.
            yield {
                "Run": f"`{name}`",
                "Beam": run["beam"],
                "Length penalty": run["length_penalty"],
                "Changed": f"{run['changed']} of {run['sentences']:,}",
                "BLEU, exact": f"{run['exact_bleu']:.3f}",
                "BLEU, early": f"{run['early_bleu']:.3f}",
            }


def _commands(size):
    for name, sizes in result("speed/commands")["commands"].items():
        python = sizes[size]["python"]
        command_line = sizes[size]["command_line"]
        yield {
            "Command": name,
            "Start-up": f"{python['start_up_seconds']:.1f}",
            "Compiling": f"{python['compiling_seconds']:.1f}",
            "Work": f"{python['work_seconds']:.1f}",
            "GB": f"{python['peak_gb']:.2f}",
            "Command line": f"{command_line['seconds']:.1f}",
            "Its GB": f"{command_line['peak_gb']:.2f}",
        }


@table
def commands_small():
    return _commands("small")


@table
def commands_large():
    return _commands("large")


@table
def first_update():
    results = result("speed/first-update")
    for key, label in MODELS.items():
        yield {"Model": label, "Seconds": f"{results[key]['seconds']:.1f}"}


@table
def init_minutes():
    for name, run in result("speed/init-minutes")["corpora"].items():
        yield {
            "Corpus": name,
            "Parameters": millions(run["parameters"]),
            "Steps": f"{run['steps']:,}",
            "Minutes of `init`": f"{run['init_seconds'] / 60:.1f}",
            "Of updates": f"{run['update_seconds'] / 60:.1f}",
            "Of all of `train`": f"{run['train_seconds'] / 60:.1f}",
        }


@table
def large_corpora():
    for trial in result("trust/scale")["preparation"]:
        yield {
            "Pairs": f"{trial['pairs']:,}",
            "Seconds": round(trial["seconds"]),
            "Peak memory": f"{trial['peak_gb']:.2f} GB",
        }


@table
def h100_estimate():
    estimates = result("speed/estimate")
    for name in "wmt14-en-de-transformer-base", "wmt14-en-fr-rnnsearch-50":
        step = estimates[name]
        yield {
            "Config": f"`{name}`",
            "Step": f"{step['milliseconds']:.1f} ms",
            "In matmuls": f"{step['product_milliseconds']:.1f} ms",
            "Kernels": f"{step['kernels']:,.0f}",
            "Moved": f"{step['gigabytes_moved']:.0f} GB",
            "Held": f"{step['gigabytes_held']:.1f} GB",
            "Target tokens a second": f"{round(step['tokens_per_second'], -3):,.0f}",
        }
