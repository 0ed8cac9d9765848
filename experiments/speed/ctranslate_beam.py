"""Times one pass of CTranslate2, after a short one to warm up.

Run it as: ctranslate_beam.py MODEL SOURCE WORKERS THREADS BATCH COMPUTE_TYPE.
"""

import json
import sys
import time
from pathlib import Path

import ctranslate2
import sentencepiece

model, source, workers, threads, batch, compute_type = sys.argv[1:]
(vocabulary,) = [*Path(model).glob("tokenizer.model"), *Path(model).glob("source.spm")]
pieces = sentencepiece.SentencePieceProcessor(model_file=str(vocabulary))
translator = ctranslate2.Translator(
    model, compute_type=compute_type, inter_threads=int(workers), intra_threads=int(threads)
)
lines = Path(source).read_text("utf-8").splitlines()
for part in lines[: len(lines) // 8], lines:
    began = time.perf_counter()
    tokens = pieces.encode(part, out_type=str)
    results = translator.translate_batch(tokens, beam_size=4, max_batch_size=int(batch))
    translations = [pieces.decode(result.hypotheses[0]) for result in results]
    seconds = time.perf_counter() - began
print(json.dumps({"rate": len(lines) / seconds, "translations": translations}))
