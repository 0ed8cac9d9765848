"""Times every command from the command line and from Python, on a small and a tenfold input.

The text is the Hansards, on which no speed setting was chosen. The model that translates it is
`multi30k-en-fr-quick`. The large model to import and export is t5-small, which is 27 times as big.

From Python, one process imports the function, calls it with empty caches, and calls it again. The
second call is the work, and what the first took beyond it is compiling and filling caches. The
command line is then timed as a whole process, with those caches on the disk.
"""

import json
import os
import shutil
import sys
import time
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple

import jaxmt
from experiments.harness import JAXMT, hansards, measure, write_pair

SIZES = {"small": 1, "large": 10}
OUT = "out"
"""Each call writes here, in a working folder of its own."""


class Call(NamedTuple):
    function: str
    arguments: list
    keywords: dict
    command: str
    copy_to_out: str = ""


def calls(folder, run, t5, scale):
    """Write the inputs of one size, and return the call of each command."""
    sides = hansards("train")
    write_pair(folder / "train", [side[: 2000 * scale] for side in sides])
    write_pair(folder / "test", [side[-100 * scale :] for side in sides])
    write_pair(folder / "few", [side[-10 * scale :] for side in sides])
    write_pair(folder / "valid", [side[-1010:-1000] for side in sides])
    train, test, few = (
        [f"{folder}/{stem}.en", f"{folder}/{stem}.fr"] for stem in ("train", "test", "few")
    )
    valid = {"source": f"{folder}/valid.en", "target": f"{folder}/valid.fr"}
    config = f"{folder}/config.yaml"
    jaxmt.init(*train, config, {"data.valid": valid, "data.test": valid})
    one_step = jaxmt.train(config, folder / "one-step", {"train.steps": 1}).folder
    model = run if scale == 1 else t5
    jaxmt.export(model, "safetensors", folder / "export")
    study = results_with_variants(folder / "study", 3 * scale)
    many_runs = str(copies_of_run(one_step, folder / "runs", 20 * scale))

    pair = f"--source {test[0]} --target {test[1]}"
    scored = f"--source {test[0]} --reference {test[1]}"
    return {
        "init": Call(
            "init", [*train, OUT], {}, f"init --source {train[0]} --target {train[1]} --out {OUT}"
        ),
        "train, one update": Call(
            "train",
            [config, OUT, {"train.steps": 1}],
            {},
            f"train {config} --out {OUT} --set train.steps=1",
        ),
        "resume, one update": Call(
            "train",
            [config, OUT, {"train.steps": 2}],
            {},
            f"train {config} --out {OUT} --set train.steps=2",
            str(one_step),
        ),
        "translate": Call("translate", [run, test[0]], {}, f"translate {run} --input {test[0]}"),
        "score": Call("score", [run, *test], {}, f"score {run} {pair}"),
        "evaluate": Call("evaluate", [run, *test], {}, f"evaluate {run} {scored}"),
        "MBR": Call(
            "translate", [run, few[0]], {"mbr": 16}, f"translate {run} --input {few[0]} --mbr 16"
        ),
        "align": Call("align", [run, *test], {}, f"align {run} {pair}"),
        "heads": Call("heads", [run, *test], {"points": 0}, f"heads {run} {scored} --points 0"),
        "compare": Call(
            "compare",
            [train[1], train],
            {},
            f"compare --reference {train[1]} {train[0]} {train[1]}",
        ),
        "import": Call(
            "import_model", [f"{folder}/export", OUT], {}, f"import {folder}/export --out {OUT}"
        ),
        "export": Call(
            "export",
            [model, "ctranslate2", OUT],
            {},
            f"export {model} --format ctranslate2 --out {OUT}",
        ),
        "report": Call("report", [OUT], {}, f"report {OUT}", str(study)),
        "runs": Call("list_runs", [many_runs], {}, f"runs {many_runs}"),
        "verify": Call("verify", [str(one_step)], {}, f"verify {one_step}"),
    }


def copies_of_run(run, folder, count):
    """Fill a folder with runs that differ in their seeds, and share their weights' files."""
    for number in range(count):
        config = shutil.copytree(run, folder / str(number), copy_function=os.link) / "config.yaml"
        text = config.read_text("utf-8").replace("seed: 1", f"seed: {number}")
        config.unlink()
        config.write_text(text, "utf-8")
    return folder


def results_with_variants(folder, count):
    """Write a study's results, by repeating the variants of Table 3 under new names."""
    results = json.loads((Path(__file__).parents[1] / "vaswani-table-3/results.json").read_bytes())
    variants, runs = [], []
    for number in range(count):
        variant = results["variants"][number and 1 + (number - 1) % 7]
        name = f"variant {number}"
        variants.append({**variant, "name": name})
        runs += [{**x, "variant": name} for x in results["runs"] if x["variant"] == variant["name"]]
    folder.mkdir()
    results |= {"variants": variants, "runs": runs, "baseline": "variant 0"}
    (folder / "results.json").write_text(json.dumps(results))
    return folder


def reset_out(call):
    shutil.rmtree(OUT, ignore_errors=True)
    Path(OUT).unlink(missing_ok=True)
    if call.copy_to_out:
        shutil.copytree(call.copy_to_out, OUT)


def time_in_python(call):
    """Print the seconds of the import and of two calls. This runs in a process of its own."""
    began = time.perf_counter()
    function = getattr(jaxmt, call.function)
    seconds = [time.perf_counter() - began]
    for _ in range(2):
        reset_out(call)
        began = time.perf_counter()
        function(*call.arguments, **call.keywords)
        seconds.append(time.perf_counter() - began)
    print(json.dumps(seconds))


def time_call(call, folder):
    folder.mkdir()
    env = {
        "JAXMT_CACHE": str(folder / "cache"),
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
    }
    with chdir(folder):
        python = measure(sys.executable, "-m", __spec__.name, json.dumps(call), env=env)
        reset_out(call)
        command = measure(*JAXMT, *call.command.split(), env=env)
    start_up, first, second = json.loads(python.output.splitlines()[-1])
    return {
        "python": {
            "start_up_seconds": start_up,
            "compiling_seconds": max(first - second, 0),
            "work_seconds": second,
            "peak_gb": python.peak_gb,
        },
        "command_line": {"seconds": command.seconds, "peak_gb": command.peak_gb},
    }


def benchmark(work, run, t5):
    results = {}
    for size, scale in SIZES.items():
        (work / size).mkdir()
        sized = calls(work / size, str(run.absolute()), str(t5.absolute()), scale)
        for number, (name, call) in enumerate(sized.items()):
            results.setdefault(name, {})[size] = time_call(call, work / f"{size}-{number}")
            print(name, size, results[name][size], file=sys.stderr)
    return {"commands": results}


if __name__ == "__main__":
    time_in_python(Call(*json.loads(sys.argv[1])))
