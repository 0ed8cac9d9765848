"""Times passes of whichever jaxmt is on the path, one for each line of options that it reads.

Run it as: jaxmt_pass.py RUN SOURCE. Each line of standard input holds options as JSON.
"""

import json
import sys
import time
from pathlib import Path

import jaxmt

run, source = sys.argv[1:]
jaxmt.keep_freed_memory()
translator = jaxmt.Translator.load(run)
lines = Path(source).read_text("utf-8").splitlines()
for request in sys.stdin:
    began = time.perf_counter()
    translations = translator.translate(lines, **json.loads(request))
    rate = len(lines) / (time.perf_counter() - began)
    print(json.dumps({"rate": rate, "translations": translations}), flush=True)
