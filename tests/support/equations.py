"""The papers' equations in NumPy float64, one sentence and one word at a time. It shares no code with jaxmt."""

from functools import partial

import numpy as np

PADDING, START = 0, 2


def softmax(x):
    exp = np.exp(x - x.max(-1, keepdims=True))
    return exp / exp.sum(-1, keepdims=True)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def dropout(x, rate):
    """Marks where training drops features. A test puts a mask here."""
    return x


def drop_words(x, rate):
    """Likewise for whole embeddings."""
    return x


def affine(p, x):
    return x @ p["kernel"] + p.get("bias", 0)


def float64(p):
    return (
        {key: float64(value) for key, value in p.items()} if isinstance(p, dict) else np.float64(p)
    )


def tables(p):
    p = p["embeddings"]
    return p.get("source", p["target"]), p["target"], p.get("output", p["target"])


def score(kind, p, query, key):
    if kind in ("additive", "concat"):
        return p["v"] @ np.tanh(query @ p["query"]["kernel"] + key @ p["key"]["kernel"])
    if kind in ("general", "local-m", "local-p"):
        return query @ p["key"]["kernel"].T @ key
    return query @ key / (np.sqrt(len(key)) if kind == "scaled_dot" else 1)


def position_encoding(position, size):
    angle = [position / 10000 ** (2 * (i // 2) / size) for i in range(size)]
    return np.array([np.cos(angle[i]) if i % 2 else np.sin(angle[i]) for i in range(size)])


def rotated(x, position):
    turned = (x[0::2] + 1j * x[1::2]) * np.exp(
        1j * position / 10000 ** (np.arange(0, len(x), 2) / len(x))
    )
    return np.column_stack([turned.real, turned.imag]).ravel()


def multi_head(
    p, x, memory, heads, scoring="scaled_dot", causal=False, rotary=False, rate=0, bias=lambda *_: 0
):
    projected = affine(p["query"], x), affine(p["key"], memory), affine(p["value"], memory)
    outputs, all_weights = [], []
    for head, (queries, keys, values) in enumerate(
        zip(*(np.split(each, heads, axis=1) for each in projected), strict=True)
    ):
        if rotary:
            queries, keys = (
                [rotated(row, i) for i, row in enumerate(rows)] for rows in (queries, keys)
            )
        weights = np.zeros((len(x), len(memory)))
        for i, query in enumerate(queries):
            seen = i + 1 if causal else len(memory)
            weights[i, :seen] = softmax(
                np.array(
                    [
                        score(scoring, p.get("score"), query, keys[j]) + bias(head, j - i)
                        for j in range(seen)
                    ]
                )
            )
        outputs.append(dropout(weights, rate) @ values)
        all_weights.append(weights)
    return affine(p["output"], np.hstack(outputs)), np.array(all_weights)


def normalised(c, p, x):
    if c.normalization == "none":
        return x
    centred = x - x.mean(-1, keepdims=True) if c.normalization == "layer" else x
    return centred / np.sqrt((centred**2).mean(-1, keepdims=True) + 1e-6) * p["scale"] + p.get(
        "bias", 0
    )


def feed_forward(c, p, x):
    def gelu(x):
        return x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))

    hidden = affine(p["expand"], x)
    if c.feed_forward_block in ("swiglu", "geglu"):
        gate = affine(p["gate"], x)
        hidden *= gate * sigmoid(gate) if c.feed_forward_block == "swiglu" else gelu(gate)
    elif c.feed_forward_block == "silu":
        hidden *= sigmoid(hidden)
    else:
        hidden = gelu(hidden) if c.feed_forward_block == "gelu" else np.maximum(0, hidden)
    return affine(p["contract"], dropout(hidden, c.activation_dropout))


def t5_bucket(ahead, causal, buckets=32, max_distance=128):
    each_way, distance = buckets if causal else buckets // 2, abs(ahead)
    exact = each_way // 2
    far = exact + int(
        np.log(max(distance, 1) / exact) / np.log(max_distance / exact) * (each_way - exact)
    )
    return (distance if distance < exact else min(far, each_way - 1)) + (
        each_way if ahead > 0 and not causal else 0
    )


def position_bias(c, p, side, head, ahead):
    if str(c.position_bias) == "t5":
        return p[f"{side}_bias"]["table"][
            t5_bucket(ahead, side == "decoder", **c.position_bias.options), head
        ]
    return -abs(ahead) / 2 ** (8 * (head + 1) / c.heads) if c.position_bias == "alibi" else 0


def transformer(c, params, source, target):
    """Logits, and cross-attention [layer, head, target, source]."""
    p, cross = float64(params), []
    source_table, target_table, output_table = tables(p)

    def embed(name, table, ids):
        x = drop_words(table[ids], c.word_dropout) * (np.sqrt(c.width) if c.scale_embeddings else 1)
        for i in range(len(ids)):
            if c.positions == "sinusoidal":
                x[i] += position_encoding(i, c.width)
            if c.positions == "split-sinusoidal":
                x[i] += position_encoding(i, c.width).reshape(-1, 2).T.ravel()
            if c.positions == "learned":
                x[i] += p[name]["positions"][min(i, c.learned_positions - 1)]
        return dropout(x, c.dropout)

    def stack(side, depth, x, memory):
        for layer in (p[f"{side}_{n}"] for n in range(depth)):
            names = [
                "self_attention",
                *(["cross_attention"] if side == "decoder" else []),
                "feed_forward",
            ]
            for n, name in enumerate(names):
                q, norm = layer[name], layer.get(f"residual_{n}", {}).get("norm")
                y = normalised(c, norm, x) if c.norm == "pre" else x
                if name == "feed_forward":
                    y = feed_forward(c, q, y)
                elif name == "self_attention":
                    rotary = c.positions == "rotary"
                    y, _ = multi_head(
                        q,
                        y,
                        y,
                        c.heads,
                        c.scoring,
                        side == "decoder",
                        rotary,
                        c.attention_dropout,
                        partial(position_bias, c, p, side),
                    )
                else:
                    y, weights = multi_head(
                        q, y, memory, c.heads, c.scoring, rate=c.attention_dropout
                    )
                    cross.append(weights)
                y = dropout(y, c.dropout)
                x = x + y if c.norm == "pre" else normalised(c, norm, x + y)
        return normalised(c, p.get(f"{side}_norm"), x) if c.norm == "pre" else x

    memory = stack("encoder", c.layers, embed("source_input", source_table, source), None)
    x = embed(
        "target_input",
        target_table,
        [PADDING if c.decoder_start == "padding" else START, *target[:-1]],
    )
    return stack("decoder", c.decoder_layers or c.layers, x, memory) @ output_table.T + p.get(
        "logit_bias", 0
    ), np.array(cross)


def cell(c, p, state, x, context=None):
    s, memory = state
    inputs = affine(p["input"], x) + (0 if context is None else context @ p["context"]["kernel"])
    if c.cell == "lstm":
        i, f, o, g = np.split(
            normalised(c, p.get("gate_norm"), inputs + s @ p["gate_weights"]["kernel"]), 4
        )
        memory = sigmoid(f + 1) * memory + sigmoid(i) * np.tanh(g)
        return sigmoid(o) * np.tanh(memory), memory
    (x_z, x_r, x_s), (u_z, u_r) = (
        np.split(inputs, 3),
        np.split(p["gate_weights"]["kernel"], 2, axis=1),
    )
    z, r = np.split(
        sigmoid(normalised(c, p.get("gate_norm"), np.hstack([x_z + s @ u_z, x_r + s @ u_r]))), 2
    )
    proposal = normalised(
        c, p.get("proposal_norm"), x_s + (r * s) @ p["proposal_weights"]["kernel"]
    )
    return (1 - z) * s + z * np.tanh(proposal), None


def recurrent_encoder(c, p, x):
    def read(q, words):
        state, outputs = (np.zeros(c.width), np.zeros(c.width)), []
        for word in words:
            state = cell(c, q, state, word)
            outputs.append(state[0])
        return state, np.array(outputs)

    order = [*range(len(x) - 2, -1, -1), len(x) - 1] if c.reverse_source else list(range(len(x)))
    x, last = x[order], []
    for n in range(c.layers):
        state, h = read(p[f"forward_{n}"], dropout(x, c.dropout))
        summary = state[0]
        if c.bidirectional:
            state, backward = read(p[f"backward_{n}"], dropout(x, c.dropout)[::-1])
            h = np.hstack([h, backward[::-1]])
        last.append(state)
        x = x + h if c.residual and n else h
    return dropout(x[order], c.dropout), summary, last


def attend(c, p, query, h, t):
    keys = h[:, : c.width] + h[:, c.width :] if c.attention == "dot" and c.bidirectional else h
    scores = np.array([score(c.attention, p.get("score"), query, key) for key in keys])
    if not c.attention.startswith("local"):
        return softmax(scores)
    centre = min(t, len(h) - 1)
    if c.attention == "local-p":
        centre = len(h) * sigmoid(p["v"] @ np.tanh(query @ p["Linear_0"]["kernel"]))
    window = [s for s in range(len(h)) if abs(s - int(centre)) <= c.window]
    weights = np.zeros(len(h))
    weights[window] = softmax(scores[window])
    if c.attention == "local-p":
        weights *= np.exp(-((np.arange(len(h)) - centre) ** 2) / (2 * (c.window / 2) ** 2))
    return weights


def recurrent(c, params, source, target):
    """Logits, and attention [1, 1, target, source]."""
    p = float64(params)
    source_table, target_table, output_table = tables(p)
    h, summary, states = recurrent_encoder(
        c, p["encoder"], drop_words(source_table[source], c.word_dropout)
    )
    if c.bridge == "tanh":
        states = [
            (np.tanh(affine(p[f"bridge_{n}"], s)), np.zeros(c.width))
            for n, (s, _) in enumerate(states)
        ]
    logits, weights, attentional = [], [], np.zeros(c.width)

    def context_from(query, t):
        if c.attention == "none":
            return summary
        weights.append(attend(c, p["decoder"].get("attention", {}), query, h, t))
        return weights[-1] @ h

    for t, previous in enumerate([START, *target[:-1]]):
        if c.attend == "before":
            fed = context = context_from(states[-1][0], t)
        else:
            fed = attentional if c.input_feeding and c.attention != "none" else None
        x = embedded = dropout(drop_words(target_table[previous], c.word_dropout), c.dropout)
        for n in range(c.layers):
            inputs = (dropout(x, c.dropout), None) if n else (x, fed)
            states[n] = cell(c, p["decoder"][f"cells_{n}"], states[n], *inputs)
            x = x + states[n][0] if c.residual and n else states[n][0]
        if c.attend == "after":
            context = context_from(x, t)
            if c.attention != "none":
                x = attentional = np.tanh(
                    np.hstack([context, x]) @ p["decoder"]["combine"]["kernel"]
                )
        if c.output == "maxout":
            x = affine(p["deep_output"], np.hstack([x, embedded, context])).reshape(2, -1).max(0)
        logits.append(output_table @ dropout(x, c.dropout) + p["output_bias"])
    return np.array(logits), np.array([[weights]])


def forward(c, params, source, target):
    return (transformer if c.kind == "transformer" else recurrent)(
        c, params, list(source), list(target)
    )


def log_prob(c, params, source, target):
    return np.log(softmax(forward(c, params, source, target)[0]))[
        np.arange(len(target)), target
    ].sum()
