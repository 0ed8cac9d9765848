"""Times a plain PyTorch bf16 training step for both models, and prints target tokens a second.

Run it as: torch_baseline.py SETTINGS_JSON.

Every sentence has 28 tokens, so no position is padding.
"""

import json
import sys
import time

import torch
from torch import nn

LENGTH = 28


class Transformer(nn.Module):
    def __init__(self, vocab, width, heads, layers, **_):
        super().__init__()
        self.embedding, self.positions = (
            nn.Embedding(vocab, width),
            nn.Parameter(torch.zeros(LENGTH, width)),
        )
        self.core = nn.Transformer(width, heads, layers, layers, 4 * width, 0.1, batch_first=True)

    def forward(self, source, previous):
        mask = self.core.generate_square_subsequent_mask(LENGTH, source.device)
        inputs = (self.embedding(ids) + self.positions for ids in (source, previous))
        return self.core(*inputs, tgt_mask=mask, tgt_is_causal=True) @ self.embedding.weight.T


class RNNsearch(nn.Module):
    def __init__(self, vocab, width, embedding_size, maxout_size, **_):
        super().__init__()
        self.source, self.target = (
            nn.Embedding(vocab, embedding_size),
            nn.Embedding(vocab, embedding_size),
        )
        self.encoder = nn.GRU(embedding_size, width, batch_first=True, bidirectional=True)
        self.bridge, self.query, self.key = (
            nn.Linear(width, width),
            nn.Linear(width, width),
            nn.Linear(2 * width, width),
        )
        self.v, self.cell = nn.Linear(width, 1), nn.GRUCell(embedding_size + 2 * width, width)
        self.deep, self.output = (
            nn.Linear(3 * width + embedding_size, 2 * maxout_size),
            nn.Linear(maxout_size, vocab),
        )

    def forward(self, source, previous):
        annotations, last = self.encoder(self.source(source))
        keys, state, features = self.key(annotations), self.bridge(last[1]).tanh(), []
        for word in self.target(previous).unbind(1):
            weights = self.v((self.query(state)[:, None] + keys).tanh()).softmax(1)
            inputs = torch.cat([word, (weights.mT @ annotations)[:, 0]], -1)
            state = self.cell(inputs, state)
            features.append(torch.cat([state, inputs], -1))
        return self.output(torch.maximum(*self.deep(torch.stack(features, 1)).chunk(2, -1)))


settings = json.loads(sys.argv[1])
device = "cuda" if torch.cuda.is_available() else "cpu"
model = (Transformer if settings["kind"] == "transformer" else RNNsearch)(**settings).to(device)
optimizer = torch.optim.Adam(model.parameters(), 1e-4, fused=True)
ids = torch.randint(
    settings["vocab"],
    (settings["sentences"] or settings["tokens"] // LENGTH, LENGTH),
    device=device,
)
for steps in 3, settings["steps"]:  # the first three warm up
    began = time.perf_counter()
    for _ in range(steps):
        with torch.autocast(device, torch.bfloat16):
            loss = nn.functional.cross_entropy(
                model(ids, ids).flatten(0, 1), ids.flatten(), label_smoothing=0.1
            )
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    loss.item()
print(
    json.dumps(
        {"device": device, "tokens_per_second": ids.numel() * steps / (time.perf_counter() - began)}
    )
)
