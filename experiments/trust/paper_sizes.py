"""Runs each WMT14 config for three updates at full model and vocabulary size.

It trains on the Hansards, in small batches.
"""

import tempfile
from pathlib import Path

import jaxmt
from experiments.harness import JAXMT, hansards, measure, save, sets, write_pair
from jaxmt.config.loading import shipped_folder


def main(work):
    few = write_pair(work / "few", [lines[:1] for lines in hansards("test")])
    data = {
        "data.train": write_pair(work / "train", hansards("train")),
        "data.valid": few,
        "data.test": few,
    }
    results = {}
    for path in sorted(shipped_folder("configs").glob("wmt14-*.yaml")):
        batch = (
            {"train.batch_tokens": 512}
            if "transformer" in path.stem
            else {"train.batch_sentences": 16}
        )
        settings = {**data, **batch, "data.max_pairs": 20, "train.steps": 3, "train.log_every": 1}
        measured = measure(*JAXMT, "train", path.stem, "--out", work / path.stem, *sets(settings))
        run = jaxmt.Run(work / path.stem)
        results[path.stem] = {
            "parameters": run.info()["parameters"],
            "vocabulary": run.tokenizer.size,
            "losses": [row["loss"] for row in run.metrics() if "loss" in row],
            "peak_gb": measured.peak_gb,
        }
    save(Path(__file__).with_suffix(".json"), results)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
