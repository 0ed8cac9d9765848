"""A metric that runs in a process of its own, as a learned one such as COMET should.

JAXMT_PLUGINS=metric_in_a_process.py jaxmt train CONFIG --out OUT --set train.select_by=numbers

The process can use other libraries than jaxmt's, from the Python that METRIC_PYTHON names.
"""

import json
import os
import re
import subprocess
import sys


def score_sample(sample):
    """Return the share of the source's numbers that the translation keeps. A model goes here."""
    numbers = set(re.findall(r"\d+", sample["src"]))
    kept = numbers.intersection(re.findall(r"\d+", sample["mt"]))
    return len(kept) / len(numbers) if numbers else 1.0


if __name__ == "__main__":  # This is the metric's process, which needs no jaxmt.
    json.dump([score_sample(sample) for sample in json.load(sys.stdin)], sys.stdout)
else:
    import jaxmt

    @jaxmt.register_metric("numbers")
    def numbers(hypotheses, references, sources):
        lines = zip(sources, hypotheses, references, strict=True)
        samples = [{"src": src, "mt": mt, "ref": ref} for src, mt, ref in lines]
        command = [os.environ.get("METRIC_PYTHON", sys.executable), __file__]
        return json.loads(subprocess.check_output(command, input=json.dumps(samples), text=True))
