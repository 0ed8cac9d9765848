"""Commands that set up, run or measure training."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import jaxmt
from jaxmt.cli import options as o
from jaxmt.errors import JaxmtError
from jaxmt.system import runtime

ConfigName = Annotated[
    str, Argument(metavar="CONFIG", help="A YAML file, or the name of a shipped config.")
]
VERDICTS = {
    "identical": "The run reproduces.",
    "close": "The run is close: its bits differ here, but only by rounding.",
    "different": "The run does not reproduce.",
}


def init(
    source: Annotated[
        str, Option(metavar="FILE", help="Source sentences, one on each line; or a table's column.")
    ],
    target: Annotated[str, Option(metavar="FILE", help="Their translations.")],
    out: Annotated[Path, Option(metavar="CONFIG", help="A new YAML file.")],
    settings: Annotated[
        list[str] | None,
        Option(
            "--set",
            metavar="data.KEY=VALUE",
            help="Such as data.train.tsv=pairs.tsv, or data.valid.source=val.en.",
        ),
    ] = None,
) -> None:
    """Read a corpus, and write a commented config that suits it."""
    jaxmt.init(source, target, out, settings or [])
    print(out.expanduser().read_text("utf-8"), end="")


def train(
    config: ConfigName,
    out: Annotated[str, Option(metavar="RUN", help="A folder, or a URL such as s3://bucket/run.")],
    settings: o.Settings = None,
    profile: Annotated[
        bool, Option("--profile", help="Write a JAX profiler trace of ten updates.")
    ] = False,
    coordinator: o.Coordinator = None,
    hosts: o.Hosts = None,
    host_id: o.HostId = None,
    detect: o.Detect = False,
) -> None:
    """Train a model and score its test set. The same command again resumes."""
    from jaxmt.api.config import config_for

    loaded = config_for(out, config, settings or [])
    runtime.configure(loaded.train.deterministic)
    prints = o.join_hosts(coordinator, hosts, host_id, detect)
    with o.stopping_on_signals():
        run = jaxmt.train(loaded, out, profile=profile)
    for name in ("test", *run.config.data.tests) if prints else ():
        if scores := run.test_scores(name):
            print(f"{name}:\n" if run.config.data.tests else "", end="")
            o.print_scores(scores)


def verify(
    run: o.RunFolder,
    full: Annotated[
        bool, Option("--full", help="Replay every step, and the test translations.")
    ] = False,
    steps: Annotated[int, Option(min=1, help="The length of each replayed stretch.")] = 20,
    close: Annotated[
        bool, Option("--close", help="Exit with 0 also if only rounding differs.")
    ] = False,
    data: Annotated[
        Path | None, Option(metavar="FOLDER", help="Where to find the data files, by content.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="data.KEY=VALUE", help="Where one data file is now."),
    ] = None,
    as_json: o.Json = False,
    coordinator: o.Coordinator = None,
    hosts: o.Hosts = None,
    host_id: o.HostId = None,
    detect: o.Detect = False,
) -> None:
    """Check a run's hashes and replay its training. Exits with 0 if it reproduces bit for bit."""
    if data and settings:
        raise JaxmtError("Give only one of --data and --set.")
    runtime.configure(jaxmt.Run(run).config.train.deterministic)
    prints = o.join_hosts(coordinator, hosts, host_id, detect)
    outcome = jaxmt.verify(run, full, steps, data or settings or [])
    if prints and as_json:
        o.print_json(
            {"verdict": outcome.verdict, "reproduces": outcome.reproduces, **asdict(outcome)}
        )
    elif prints:
        for label, lines in (
            ("ok", outcome.checked),
            ("rounding", outcome.rounding),
            ("FAILED", outcome.problems),
            ("changed", outcome.differences),
        ):
            for line in lines:
                print(f"{label}: {line}")
        print(VERDICTS[outcome.verdict])
    raise Exit(0 if outcome.reproduces or (close and outcome.verdict == "close") else 1)


def plan(
    config: ConfigName,
    settings: o.Settings = None,
    target: Annotated[
        str | None,
        Option(
            metavar="GPU", help="h100, a100 or a100-40gb: compile the step for it, with no corpus."
        ),
    ] = None,
    devices: Annotated[int | None, Option(min=1, help="How many of them. By default 1.")] = None,
    as_json: o.Json = False,
) -> None:
    """Say what a run would be, and whether it fits a GPU, without training."""
    found = jaxmt.plan(config, settings or [], target, devices)
    if as_json:
        o.print_json(found)
        return
    print(f"{found['parameters']:,} parameters")
    print(
        f"{found['steps']:,} steps, about {found['tokens']:,} target tokens and {found['flops']:.2g} FLOPs"
    )
    if not target:
        print(
            f"{found['epochs']:.3g} epochs of {found['pairs']:,} pairs; {found['dropped']:,} more are dropped"
        )
        return
    print(
        f"Estimated for {found['devices']} × {found['target']} in {found['precision']}, on news-length sentences:"
    )
    print(
        f"{found['bytes_per_device'] / 1e9:.1f} GB on each, of the {found['usable_bytes'] / 1e9:.1f} GB that JAX takes"
    )
    if found["fits"]:
        print("It fits.")
    elif found["accumulation"]:
        print(f"It doesn't fit. With train.accumulation: {found['accumulation']} it would.")
    else:
        print("It doesn't fit with any accumulation. Lower data.max_length or the model's size.")


def bench(
    config: ConfigName,
    settings: o.Settings = None,
    steps: Annotated[int, Option(min=1, help="Updates to time.")] = 20,
    as_json: o.Json = False,
) -> None:
    """Time a config's training step on this hardware, with random sentences in place of its corpus."""
    result = jaxmt.bench(config, settings or [], steps)
    if as_json:
        o.print_json(result)
        return
    print(
        f"{result['parameters']:,} parameters, {result['precision']} products, on {result['devices']}"
    )
    print(f"{result['tokens_per_second']:,.0f} target tokens/s")
    share = result["flops_per_second"] / result["product_flops_per_second"]
    print(
        f"{result['flops_per_second'] / 1e9:,.0f} GFLOP/s, {share:.0%} of the rate of one large matrix product"
    )
    print(f"{result['peak_memory_bytes'] / 1e9:.2f} GB peak memory")
    print(f"{result['compile_seconds']:.1f} s to compile, or to load from the cache")
