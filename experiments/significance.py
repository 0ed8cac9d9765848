"""Simulates how often a study's test finds a difference, with and without a true one.

python -m experiments.significance
"""

from itertools import product
from pathlib import Path

import numpy as np
from scipy import stats

from jaxmt.evaluation.variance import LEVEL, Seeds, Variance
from jaxmt.system import storage

SEEDS = 2, 3, 5
COMPARISONS = 1, 5, 29
TEST_NOISES = 0.1, 0.3, 1, 3
"""The test set's standard deviation in a difference, where the seeds' larger one is 1."""
DESIGNS = {
    "paired": (0, 1),
    "equal": (1, 1),
    "baseline varies a third": (1 / 3, 1),
    "baseline varies a tenth": (0.1, 1),
    "baseline never varies": (0, 1),
    "variants vary a third": (1, 1 / 3),
}
"""The standard deviations over seeds, of the baseline and of each variant."""
TEST_FREEDOM = 999
PLANTED = 5


def simulate(rng, studies, seeds, comparisons, design, test_noise, effect=0):
    """Return the observed differences [study, comparison], and each study's estimated variance."""
    baseline_sd, variant_sd = DESIGNS[design]
    shape = studies, comparisons, seeds
    baseline = np.broadcast_to(rng.normal(0, baseline_sd, (studies, 1, seeds)), shape)
    variants = rng.normal(effect, variant_sd, shape)
    differences = (variants - baseline).mean(axis=-1) + rng.normal(0, test_noise, shape[:2])
    sides = [variants - baseline] if design == "paired" else [baseline, variants]
    estimates = [Seeds(side.var(axis=-1, ddof=1), seeds) for side in sides]
    return differences, Variance(
        estimates, np.full(shape[:2], test_noise**2), TEST_FREEDOM, comparisons
    )


def by_jaxmt(differences, variance):
    return variance.p_value(differences) < LEVEL


def by_banerjee(differences, variance, pooled=False):
    """Weigh each side's variance by its own t².

    With `pooled`, the t² has the degrees of freedom of both sides.
    """
    tail = LEVEL / variance.comparisons / 2
    squared = stats.norm.isf(tail) ** 2 * variance.test_set
    for side in variance.seeds:
        freedom = (side.size - 1) * (len(variance.seeds) if pooled else 1)
        squared = squared + stats.t.isf(tail, freedom) ** 2 * side.variance / side.size
    return np.abs(differences) > np.sqrt(squared)


RULES = {
    "jaxmt": by_jaxmt,
    "banerjee": by_banerjee,
    "banerjee, pooled": lambda differences, variance: by_banerjee(
        differences, variance, pooled=True
    ),
}


def main(studies=20_000):
    rng = np.random.default_rng(0)
    rows = []
    for seeds, comparisons in product(SEEDS, COMPARISONS):
        false = {rule: {} for rule in RULES}
        for design, noise in product(DESIGNS, TEST_NOISES):
            simulated = simulate(rng, studies, seeds, comparisons, design, noise)
            for rule, finds in RULES.items():
                false[rule][f"{design}, test noise {noise}"] = float(
                    finds(*simulated).any(axis=1).mean()
                )
        planted = simulate(rng, studies, seeds, comparisons, "equal", 1, PLANTED)
        rows.append(
            {
                "seeds": seeds,
                "comparisons": comparisons,
                "worst_false_rate": {rule: max(cells.values()) for rule, cells in false.items()},
                "power": {
                    rule: round(float(finds(*planted).mean()), 4) for rule, finds in RULES.items()
                },
                "false_rates": false["jaxmt"],
            }
        )
    results = {"studies_in_a_cell": studies, "planted_difference": PLANTED, "rows": rows}
    storage.write_json(Path(__file__).with_suffix(".json"), results)


if __name__ == "__main__":
    main()
