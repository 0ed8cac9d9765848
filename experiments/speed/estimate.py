"""Estimates a step's time on one H100, from the kernels of its compiled program.

Nothing is run on a GPU.

Each kernel counts as the longest of: its operands' and results' bytes at 3 TB/s, its products at
700 TFLOP/s, and 2 µs. That ignores caches and overlap, and counts a sliced operand whole.
"""

import math
import re
from collections import Counter
from typing import NamedTuple

import jaxmt
from jaxmt.data.random_pairs import random_pairs
from jaxmt.lifecycle.updates import plan_batches
from jaxmt.planning.aot_compile import AotCompiler, device_memory
from jaxmt.system.targets import TARGETS

CONFIGS = "wmt14-en-de-transformer-base", "wmt14-en-fr-rnnsearch-50"
BYTES_PER_SECOND, FLOPS, LAUNCH_SECONDS = 3e12, 700e12, 2e-6
FREE = {
    "parameter",
    "constant",
    "tuple",
    "get-tuple-element",
    "bitcast",
    "after-all",
    "opt-barrier",
}
INSTRUCTION = re.compile(r"\s+(?:ROOT )?%(\S+) = (.+?) ([a-z][\w-]*)\((.*?)\)(?:, (.*))?$")
ARRAY = re.compile(r"\b(pred|[a-z]+\d+)\[([\d,]*)\]")


class Instruction(NamedTuple):
    arrays: list[tuple[str, list[int]]]
    operation: str
    operands: list[str]
    attributes: str


class Kernel(NamedTuple):
    name: str
    times: int
    bytes: int
    flops: int
    instruction: Instruction

    @property
    def seconds(self):
        return self.times * max(self.bytes / BYTES_PER_SECOND, self.flops / FLOPS, LAUNCH_SECONDS)


def parse(text):
    """Each computation's instructions by name. The program's own computation is called ENTRY."""
    computations = {}
    for line in text.splitlines():
        if header := re.match(r"(ENTRY|%\S+) .*\{$", line):
            current = computations[header[1].lstrip("%")] = {}
        elif found := INSTRUCTION.match(line):
            arrays = [
                (kind, [int(n) for n in sizes.split(",") if n])
                for kind, sizes in ARRAY.findall(found[2])
            ]
            current[found[1]] = Instruction(
                arrays, found[3], re.findall(r"%([^\s,]+)", found[4]), found[5] or ""
            )
    return computations


def size(arrays):
    return sum(
        math.prod(shape) * (1 if kind == "pred" else int(re.sub(r"\D", "", kind)) // 8)
        for kind, shape in arrays
    )


def flops(computations, within, instruction):
    if summed := re.search(r'lhs_contracting_dim\w+"?[=:][{\[]([\d,"]*)', instruction.attributes):
        left = within[instruction.operands[0]].arrays[0][1]
        return (
            2
            * math.prod(instruction.arrays[0][1])
            * math.prod(left[int(n)] for n in re.findall(r"\d+", summed[1]))
        )
    inner = (
        computations[called[1]]
        if (called := re.search(r"calls=%([^\s,]+)", instruction.attributes))
        else {}
    )
    return sum(flops(computations, inner, each) for each in inner.values())


def kernels(computations, name="ENTRY", times=1):
    within = computations[name]
    for label, each in within.items():
        if each.operation == "while":
            trips = int(re.search(r'known_trip_count":\{"n":"(\d+)"', each.attributes)[1])
            yield from kernels(
                computations, re.search(r"body=%([^\s,]+)", each.attributes)[1], times * trips
            )
        elif each.operation not in FREE and not each.operation.endswith("-done"):
            # A library call's last result is its scratch space.
            results = (
                each.arrays[:-1]
                if each.operation == "custom-call" and len(each.arrays) > 1
                else each.arrays
            )
            moved = size(results) + sum(
                size(within[operand].arrays) for operand in set(each.operands)
            )
            yield Kernel(label, times, moved, flops(computations, within, each), each)


def estimate(name, overrides=()):
    """The mean over an epoch's steps, on `jaxmt bench`'s sentences."""
    config = jaxmt.load_config(name, overrides)
    compiler = AotCompiler(config, TARGETS["h100"], 1)
    plan = plan_batches(
        config, random_pairs(config, compiler.model.vocab_size), compiler.model.packs
    )
    steps, shapes = (
        Counter(plan.pairs(step)[0] for step in range(1, round(plan.steps_in_epoch()) + 1)),
        [],
    )
    for shape, count in steps.items():
        program = compiler.step(shape, 1)
        found = list(kernels(parse(program.as_text())))
        shapes.append(
            {
                "shape": shape,
                "share_of_steps": count / steps.total(),
                "milliseconds": 1e3 * sum(each.seconds for each in found),
                "product_milliseconds": 1e3 * sum(each.seconds for each in found if each.flops),
                "kernels": sum(each.times for each in found),
                "gigabytes_moved": sum(each.times * each.bytes for each in found) / 1e9,
                "gigabytes_held": device_memory(program).total / 1e9,
            }
        )
    mean = {
        key: sum(each[key] * each["share_of_steps"] for each in shapes)
        for key in list(shapes[0])[2:]
    }
    rate = plan.tokens_per_step() / mean["milliseconds"] * 1e3
    return {**mean, "tokens_per_second": rate, "shapes": shapes}


def benchmark():
    return {name: estimate(name) for name in CONFIGS}
