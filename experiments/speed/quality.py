"""Seconds to a given greedy BLEU on Multi30k en-fr validation, against Eole with the same model.

`search` treats both toolkits alike, and times nothing: it tries three learning rates on a short
run, and then lengthens the run with the best one until it scores enough. `race` times that run as a
whole process, with empty caches.
"""

import math
import re
import shutil
import tempfile
from pathlib import Path

import jaxmt
from experiments.harness import JAXMT, measure, sets
from experiments.speed.training import ALLOCATOR, EOLE_PRECISIONS, run_eole, write_pieces
from jaxmt.data.inputs import read_lines
from jaxmt.evaluation.metrics import Scorer
from jaxmt.system import runtime

CONFIG, TARGET, SHORT_RUN = "multi30k-en-fr-quick", 52, 800
RATES = {"jaxmt": (5e-3, 1e-2, 2e-2), "eole": (1.25e-3, 2.5e-3, 5e-3)}


def dropout(steps):
    """It only slows a run of a few epochs, and a longer one overfits without it."""
    return 0.1 if steps > 1500 else 0.0


class Trials:
    def __init__(self, work):
        self.work, self.config = work, jaxmt.load_config(CONFIG)
        corpus, self.tokenizer, self.one_pair = write_pieces(work, self.config)
        sources, self.references = zip(*corpus.valid, strict=True)
        pieces = self.tokenizer.processor.encode(list(sources), out_type=str)
        (work / "valid").write_text("".join(" ".join(each) + "\n" for each in pieces), "utf-8")

    def __call__(self, toolkit, rate, steps):
        bleu, seconds, tokens, parameters = getattr(self, toolkit)(rate, steps)
        print(toolkit, rate, steps, round(bleu, 2), round(seconds), tokens, flush=True)
        totals = {"seconds": seconds, "tokens": tokens, "parameters": parameters}
        return {"rate": rate, "steps": steps, "bleu": bleu, **totals}

    def jaxmt(self, rate, steps):
        folder = Path(tempfile.mkdtemp(dir=self.work))
        train = (
            f"{{steps: {steps}, learning_rate: {rate:f}, warmup: {steps // 10}, checkpoint_every: "
            f"{steps}}}"
        )
        settings = sets(
            {
                "train": train,
                "data.test": self.one_pair,
                "decode.beam": 1,
                "model.dropout": dropout(steps),
            }
        )
        env = {"JAXMT_CACHE": str(folder / "cache")}
        measured = measure(*JAXMT, "train", CONFIG, "--out", folder / "run", *settings, env=env)
        *_, last = (row for row in jaxmt.Run(folder / "run").metrics() if "valid_bleu" in row)
        parameters = int(re.search(r"([\d,]+) parameters", measured.output)[1].replace(",", ""))
        return last["valid_bleu"], measured.seconds, last["tokens"], parameters

    def eole(self, rate, steps):
        shutil.rmtree(self.work / "eole-model", ignore_errors=True)
        model, train = self.config.model, self.config.train
        sizes = {
            "layers": model.layers,
            "hidden_size": model.width,
            "transformer_ff": 4 * model.width,
            "rope_config": {"rotary_interleave": False},
        }
        sizes["embeddings"] = {
            "word_vec_size": model.width,
            "position_encoding_type": "Rotary",
            "normalize": True,
        }
        sizes["add_final_linear_bias"] = (
            True  # if it is only implied, Eole leaves it unset on loading
        )
        training = {
            "train_steps": steps,
            "save_checkpoint_steps": steps,
            "batch_size": train.batch_tokens,
            "compute_dtype": EOLE_PRECISIONS[runtime.fastest_precision()],
            "optim": "adamw",
            "weight_decay": train.weight_decay,
            "learning_rate": rate,
            "decay_method": "cosine",
            "warmup_steps": steps // 10,
            "dropout": [dropout(steps)],
        }
        settings = {
            "report_every": 10,
            "model": sizes,
            "training": training,
            "translate": str(self.work / "valid"),
        }
        measured = run_eole(self.work, "transformer", ALLOCATOR, **settings)
        found = [
            self.tokenizer.processor.decode(line.split())
            for line in read_lines(self.work / "translated")
        ]
        tokens = 10 * sum(map(int, re.findall(r"bsz: *\d+/ *(\d+)/", measured.output)))
        parameters = int(re.search(r"number of parameters: (\d+)", measured.output)[1])
        return Scorer([self.references]).scores(found)["bleu"], measured.seconds, tokens, parameters


def lengthen(trials, toolkit, runs):
    """A fifth more steps for each 1.5 BLEU that is missing."""
    while (missing := TARGET - runs[-1]["bleu"]) > 0:
        steps = round(runs[-1]["steps"] * 1.2 ** min(math.ceil(missing / 1.5), 4), -1)
        runs.append(trials(toolkit, runs[-1]["rate"], int(steps)))
    return runs


def search(work):
    trials, results = Trials(work), {}
    for toolkit, rates in RATES.items():
        short = [trials(toolkit, rate, SHORT_RUN) for rate in rates]
        runs = lengthen(trials, toolkit, [max(short, key=lambda run: run["bleu"])])
        results[toolkit] = {"rates": short, "lengths": runs}
        for run in short + runs:
            run.pop("seconds", None)
    return results


def race(work, searched):
    """The number of threads changes the bits, so a run that now falls short is lengthened again."""
    trials, runs = Trials(work), {}
    for toolkit in RATES:
        chosen = searched[toolkit]["lengths"][-1]
        runs[toolkit] = lengthen(
            trials, toolkit, [trials(toolkit, chosen["rate"], chosen["steps"])]
        )
    return {
        "share_of_eole_time": runs["jaxmt"][-1]["seconds"] / runs["eole"][-1]["seconds"],
        **runs,
    }
