"""Times a warm pass of CTranslate2, in the peers' environment.

Run it as: ctranslate_beam.py MODEL SOURCE WORKERS THREADS BATCH LENGTH.
"""

import json
import sys
import time
from pathlib import Path

import ctranslate2
import sentencepiece

model, source = sys.argv[1:3]
workers, threads, batch, length = map(int, sys.argv[3:])
limits = {"min_decoding_length": length, "max_decoding_length": length} if length else {}
pieces = sentencepiece.SentencePieceProcessor(model_file=f"{model}/tokenizer.model")
translator = ctranslate2.Translator(
    model, compute_type="float32", inter_threads=workers, intra_threads=threads
)
lines = Path(source).read_text("utf-8").splitlines()
for _ in range(2):
    began = time.perf_counter()
    results = translator.translate_batch(
        pieces.encode(lines, out_type=str), beam_size=4, max_batch_size=batch, **limits
    )
    translations = [pieces.decode(result.hypotheses[0]) for result in results]
    seconds = time.perf_counter() - began
tokens = sum(
    len(result.hypotheses[0]) + (not length) for result in results
)  # with the end token, if it wrote one
print(json.dumps({"rate": len(lines) / seconds, "tokens": tokens, "translations": translations}))
