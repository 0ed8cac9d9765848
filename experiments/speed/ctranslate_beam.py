"""Runs in the peers' environment: ctranslate_beam.py MODEL SOURCE WORKERS THREADS BATCH. Times a warm pass."""

import json
import sys
import time
from pathlib import Path

import ctranslate2
import sentencepiece

model, source = sys.argv[1:3]
workers, threads, batch = map(int, sys.argv[3:])
pieces = sentencepiece.SentencePieceProcessor(model_file=f"{model}/tokenizer.model")
translator = ctranslate2.Translator(model, compute_type="float32", inter_threads=workers, intra_threads=threads)
lines = Path(source).read_text("utf-8").splitlines()
for _ in range(2):
    began = time.perf_counter()
    results = translator.translate_batch(pieces.encode(lines, out_type=str), beam_size=4, max_batch_size=batch)
    translations = [pieces.decode(result.hypotheses[0]) for result in results]
    seconds = time.perf_counter() - began
print(json.dumps({"rate": len(lines) / seconds, "translations": translations}))
