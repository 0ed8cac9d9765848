"""Commands that set up, run or measure training."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

import jaxmt
from jaxmt.cli import options
from jaxmt.cli.options import option
from jaxmt.cli.output import print_json, print_scores
from jaxmt.cli.process import join_hosts, stopping_on_signals
from jaxmt.errors import JaxmtError
from jaxmt.system import runtime

if TYPE_CHECKING:
    from jaxmt.lifecycle.verify import Verification
    from jaxmt.planning.benchmark import Benchmark
    from jaxmt.planning.estimate import Plan

ConfigName = Annotated[
    str, Argument(metavar="CONFIG", help="A YAML file, or the name of a shipped config.")
]
VERDICTS = {
    "identical": "The run reproduces.",
    "close": "The run is close: its bits differ here, but only by rounding.",
    "different": "The run does not reproduce.",
}


def init(
    out: Annotated[Path, option("CONFIG", "A new YAML file.")],
    source: Annotated[
        list[str] | None, option("FILE", "Source sentences, one on each line; or a table's column.")
    ] = None,
    target: Annotated[
        list[str] | None, option("FILE", "The translations of the source sentences.")
    ] = None,
    from_: Annotated[
        list[str] | None, Option("--from", metavar="LANGUAGE", help="The language of the sources.")
    ] = None,
    to: Annotated[
        list[str] | None,
        option("LANGUAGE", "The language of the targets; or several, as in gn,aym."),
    ] = None,
    settings: Annotated[
        list[str] | None,
        Option(
            "--set",
            metavar="data.KEY=VALUE",
            help="Set a data key, as in data.train.tsv=pairs.tsv or data.valid.source=val.en.",
        ),
    ] = None,
    minutes: Annotated[
        float | None, option("N", "Size the model and its steps for this much training here.")
    ] = None,
) -> None:
    """Read a corpus, and write a commented config that suits it.

    For several pairs of files, give each of --source, --target, --from and --to once for every
    pair, or once for all. In a file's name, {from} and {to} stand for the languages.
    """
    jaxmt.init(
        source or [],
        target or [],
        out,
        settings or [],
        from_=_split_at_commas(from_),
        to=_split_at_commas(to),
        minutes=minutes,
    )
    print(out.expanduser().read_text("utf-8"), end="")


def _split_at_commas(values: list[str] | None) -> list[str]:
    return ",".join(values).split(",") if values else []


def train(
    config: ConfigName,
    out: Annotated[str, option("RUN", "A folder, or a URL such as s3://bucket/run.")],
    settings: options.Settings = None,
    profile: Annotated[
        bool, Option("--profile", help="Write a JAX profiler trace of ten updates.")
    ] = False,
    coordinator: options.Coordinator = None,
    hosts: options.Hosts = None,
    host_id: options.HostId = None,
    detect: options.DetectCluster = False,
) -> None:
    """Train a model and score its test set.

    Run the same command again to resume.
    """
    from jaxmt.api.config import config_for

    loaded = config_for(out, config, settings or [])
    runtime.configure(loaded.train.deterministic)
    is_main_host = join_hosts(coordinator, hosts, host_id, detect)
    with stopping_on_signals():
        run = jaxmt.train(loaded, out, profile=profile)
    if is_main_host:
        _print_test_scores(run)


def _print_test_scores(run: jaxmt.Run) -> None:
    further_sets = run.config.data.tests
    for name in "test", *further_sets:
        scores = run.test_scores(name)
        if not scores:
            continue
        if further_sets:
            print(f"{name}:")
        print_scores(scores)


def verify(
    run: options.RunFolder,
    full: Annotated[
        bool, Option("--full", help="Replay every step, and the test translations.")
    ] = False,
    steps: Annotated[int, option("N", "The length of each replayed segment.", minimum=1)] = 20,
    close: Annotated[
        bool, Option("--close", help="Exit with 0 also if only rounding differs.")
    ] = False,
    data: Annotated[
        Path | None, option("FOLDER", "Look here for the data files, by their content.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="data.KEY=VALUE", help="Give the new path of one data file."),
    ] = None,
    as_json: options.Json = False,
    coordinator: options.Coordinator = None,
    hosts: options.Hosts = None,
    host_id: options.HostId = None,
    detect: options.DetectCluster = False,
) -> None:
    """Check a run's hashes and replay its training.

    The exit status is 0 if the run reproduces bit for bit.
    """
    if data and settings:
        raise JaxmtError("Give only one of --data and --set.")
    runtime.configure(jaxmt.Run(run).config.train.deterministic)
    is_main_host = join_hosts(coordinator, hosts, host_id, detect)
    overrides = settings or []
    result = jaxmt.verify(run, full, steps, data if data else overrides)
    if is_main_host:
        _print_verification(result, as_json)
    has_passed = result.reproduces or (close and result.verdict == "close")
    raise Exit(0 if has_passed else 1)


def _print_verification(result: Verification, as_json: bool) -> None:
    if as_json:
        print_json({"verdict": result.verdict, "reproduces": result.reproduces, **asdict(result)})
        return
    findings = {
        "ok": result.checked,
        "rounding": result.rounding,
        "FAILED": result.problems,
        "changed": result.differences,
    }
    for label, lines in findings.items():
        for line in lines:
            print(f"{label}: {line}")
    print(VERDICTS[result.verdict])


def plan(
    config: ConfigName,
    settings: options.Settings = None,
    target: Annotated[
        str | None,
        option("GPU", "Compile the step for h100, a100 or a100-40gb. This needs no corpus."),
    ] = None,
    devices: Annotated[
        int | None, option("N", "The number of those GPUs. By default 1.", minimum=1)
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Estimate a run's size, and whether it fits a GPU, without training."""
    estimate = jaxmt.plan(config, settings or [], target, devices)
    if as_json:
        print_json(estimate)
        return
    print(f"{estimate['parameters']:,} parameters")
    work = f"{estimate['tokens']:,} target tokens and {estimate['flops']:.2g} FLOPs"
    print(f"{estimate['steps']:,} steps, about {work}")
    if target:
        _print_memory_estimate(estimate)
    else:
        epochs = f"{estimate['epochs']:.3g} epochs of {estimate['pairs']:,} pairs"
        print(f"{epochs}; {estimate['dropped']:,} more are dropped")


def _print_memory_estimate(estimate: Plan) -> None:
    hardware = f"{estimate['devices']} × {estimate['target']}"
    needed_gb = estimate["bytes_per_device"] / 1e9
    usable_gb = estimate["usable_bytes"] / 1e9
    print(f"Estimated for {hardware} in {estimate['precision']}, on news-length sentences:")
    print(f"{needed_gb:.1f} GB on each, of the {usable_gb:.1f} GB that JAX takes")
    if estimate["fits"]:
        print("It fits.")
    elif estimate["accumulation"]:
        print(f"It doesn't fit. With train.accumulation: {estimate['accumulation']} it would.")
    else:
        print("It doesn't fit with any accumulation. Lower data.max_length or the model's size.")


def bench(
    config: ConfigName,
    settings: options.Settings = None,
    steps: Annotated[int, option("N", "The number of updates to time.", minimum=1)] = 20,
    as_json: options.Json = False,
) -> None:
    """Time a config's training step on this hardware, with random sentences as its corpus."""
    result = jaxmt.bench(config, settings or [], steps)
    if as_json:
        print_json(result)
    else:
        _print_benchmark(result)


def _print_benchmark(result: Benchmark) -> None:
    model = f"{result['parameters']:,} parameters, {result['precision']} matmuls"
    gigaflops = result["flops_per_second"] / 1e9
    utilisation = result["flops_per_second"] / result["product_flops_per_second"]
    print(f"{model}, on {result['devices']}")
    print(f"{result['tokens_per_second']:,.0f} target tokens/s")
    print(f"{gigaflops:,.0f} GFLOP/s, {utilisation:.0%} of the rate of one large matmul")
    print(f"{result['peak_memory_bytes'] / 1e9:.2f} GB peak memory")
    print(f"{result['compile_seconds']:.1f} s to compile, or to load from the cache")
