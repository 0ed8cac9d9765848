"""Tables of word alignments and of pruned heads."""

from statistics import mean

from experiments.tables.registry import result, table


@table
def alignment_test():
    results = result("alignment/hansards")
    aligners = {
        "English to French": results["gold-test"]["hansards"],
        "French to English": results["gold-test"]["hansards-reverse"],
        "Both": results["gold-test, both"],
    }
    for name, scores in aligners.items():
        yield {
            "Direction": name,
            "Precision": f"{scores['precision']:.1f}",
            "Recall": f"{scores['recall']:.1f}",
            "AER": f"{scores['aer']:.1f}",
        }


@table
def alignment_dev():
    results = result("alignment/hansards")["gold-dev"]
    labels = {
        "rnnsearch": "RNNsearch*",
        "layers-1": "Transformer, 1 layer*",
        "layers-2": "2 layers*",
        "hansards": "3 layers",
        "layers-6": "6 layers*",
        "t5-small": "[t5-small](importing.md)",
    }
    for name, label in labels.items():
        error_rates = results[name]["each"]
        best = min(error_rates, key=error_rates.get)
        reading, layer = best.split(":")
        yield {
            "Model": label,
            "Default": f"{results[name]['default']['aer']:.1f}",
            "Best single reading and layer": f"{error_rates[best]:.1f}, {reading} of {layer}",
            "Worst": f"{max(error_rates.values()):.1f}",
        }


@table
def pruning():
    by_importance = {"Heads pruned": "Least important first"}
    at_random = {"Heads pruned": "At random, the mean of two orders"}
    for point in result("imported/pruning")["pruning"]["curve"]:
        by_importance[point["pruned"]] = f"{point['by_importance']:.1f}"
        at_random[point["pruned"]] = f"{mean(point['at_random']):.1f}"
    return [by_importance, at_random]
