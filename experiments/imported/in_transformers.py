"""Runs in transformers' environment, and shares no code with jaxmt: in_transformers.py JOBS.json.

Each job names a function below and its arguments.
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch
import transformers


def load(folder, **languages):
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder, dtype=torch.float32).eval()
    return model, transformers.AutoTokenizer.from_pretrained(folder, **languages)


def generate(model, tokenizer, lines, batch_size=32, extra=50, **options):
    """Ids without the start token or padding, in batches of similar length."""
    order, found = sorted(range(len(lines)), key=lambda i: len(lines[i])), {}
    for start in range(0, len(order), batch_size):
        numbers = order[start : start + batch_size]
        batch = tokenizer([lines[i] for i in numbers], return_tensors="pt", padding=True)
        never = [tokenizer.pad_token_id]
        rows = model.generate(
            **batch,
            max_new_tokens=batch.input_ids.shape[1] + extra,
            suppress_tokens=never,
            **options,
        )
        found |= {
            i: [x for x in row[1:].tolist() if x not in never]
            for i, row in zip(numbers, rows, strict=True)
        }
    return [found[i] for i in range(len(lines))]


def outputs(model, out, sources, targets, forced, extra=50, never=(), **languages):
    """Ids, the logits of the first `forced` pairs, and greedy translations.

    NLLB and M2M-100 need `src_lang` and `tgt_lang`. Search doesn't choose the ids in `never`.
    """
    model, tokenizer = load(model, **languages)
    ids = tokenizer(sources, text_target=targets)
    options = {"num_beams": 1, "forced_eos_token_id": None}
    if languages:
        options["forced_bos_token_id"] = ids.labels[0][0]
    if never:
        options["bad_words_ids"] = [[token] for token in never]
    for i in range(forced):
        logits = model(
            input_ids=torch.tensor([ids.input_ids[i]]), labels=torch.tensor([ids.labels[i]])
        ).logits
        np.save(f"{out}-{i}.npy", logits[0].numpy())
    greedy = generate(model, tokenizer, sources, extra=extra, **options)
    texts = tokenizer.batch_decode(greedy, skip_special_tokens=True)
    result = {"source": ids.input_ids, "target": ids.labels, "greedy": greedy, "texts": texts}
    Path(f"{out}.json").write_text(json.dumps({**result, "version": transformers.__version__}))


def randomised(model):
    """Draw all weights, biases and norms too, so large that a misplaced one is noticed."""
    torch.manual_seed(0)
    for name, weights in model.state_dict().items():
        if "embed_positions" not in name:
            weights.normal_(1 if "norm.weight" in name else 0, 0.3)
    return model


def random_marian(out, settings, dtype="float32"):
    """Beside the SentencePiece models and vocabularies that are in `out`."""
    files = {"source_spm": "source.spm", "target_spm": "target.spm", "vocab": "vocab.json"}
    separate = Path(out, "target_vocab.json").exists()
    files |= {"target_vocab_file": "target_vocab.json"} if separate else {}
    paths = {key: str(Path(out, name)) for key, name in files.items()}
    transformers.MarianTokenizer(**paths, separate_vocabs=separate).save_pretrained(out)
    model = transformers.MarianMTModel(transformers.MarianConfig(**settings))
    randomised(model).to(getattr(torch, dtype)).save_pretrained(out)


def random_t5(out, settings, tokenizer):
    """In shards, and with the tokenizer as transformers now saves it."""
    model = transformers.T5ForConditionalGeneration(transformers.T5Config(**settings))
    randomised(model).save_pretrained(out, max_shard_size="100KB")
    transformers.AutoTokenizer.from_pretrained(tokenizer).save_pretrained(out)


def random_m2m_100(out, settings, saved_again):
    """Save NLLB or M2M-100 beside the tokenizer in `out`, and then both in `saved_again`."""
    if Path(out, "vocab.json").exists():
        tokenizer = transformers.M2M100Tokenizer.from_pretrained(out)
    else:
        languages = ["eng_Latn", "fra_Latn", "grn_Latn", "spa_Latn"]
        tokenizer = transformers.NllbTokenizer.from_pretrained(out, extra_special_tokens=languages)
    model = transformers.M2M100ForConditionalGeneration(transformers.M2M100Config(**settings))
    randomised(model)
    for folder in out, saved_again:
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)


def random_mt5(out, settings, saved_again, unlikely):
    """Save an untied mT5 as `random_madlad` does. The ids in `unlikely` get small logits."""
    model = transformers.MT5ForConditionalGeneration(transformers.MT5Config(**settings))
    model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.clone())
    randomised(model).lm_head.weight[unlikely] *= 0.01
    model.save_pretrained(out)
    for part in load(out):
        part.save_pretrained(saved_again)


def random_madlad(out, settings, saved_again):
    """Save an untied T5 beside the tokenizer in `out`, and then both in `saved_again`."""
    model = transformers.T5ForConditionalGeneration(transformers.T5Config(**settings))
    model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.clone())
    randomised(model).save_pretrained(out)
    for part in load(out):
        part.save_pretrained(saved_again)


def as_pytorch_files(model, out, shards=1, dtype="float32", zipped=True):
    """Save weights as transformers did before safetensors, with each name of a tied table."""
    loaded = transformers.AutoModelForSeq2SeqLM.from_pretrained(model, dtype=getattr(torch, dtype))
    tensors = loaded.state_dict()
    files = [f"pytorch_model-{i + 1:05}-of-{shards:05}.bin" for i in range(shards)]
    if shards == 1:
        files = ["pytorch_model.bin"]
    file_of = {name: files[i % shards] for i, name in enumerate(tensors)}
    for file in files:
        shard = {name: x for name, x in tensors.items() if file_of[name] == file}
        torch.save(shard, Path(out, file), _use_new_zipfile_serialization=zipped)
    if shards > 1:
        Path(out, "pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": file_of}))


with torch.no_grad():
    for name, arguments in json.loads(Path(sys.argv[1]).read_text()):
        globals()[name](**arguments)
