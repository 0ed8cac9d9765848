"""The papers' equations in NumPy float64, one sentence and one word at a time.

It shares no code with jaxmt. Throughout, `c` is a model's config and `p` a dictionary of weights.
"""

from functools import partial

import numpy as np

PADDING, START = 0, 2


def softmax(x):
    exp = np.exp(x - x.max(-1, keepdims=True))
    return exp / exp.sum(-1, keepdims=True)


def thresholded(z, power):
    """Return [z - τ]₊^power, with the τ that makes it sum to 1, found by bisection."""
    low, high = z.max() - 1, z.max()
    for _ in range(60):
        tau = (low + high) / 2
        weights = np.maximum(z - tau, 0) ** power
        low, high = (tau, high) if weights.sum() > 1 else (low, tau)
    return weights


WEIGHTS = {
    "softmax": softmax,
    "sparsemax": lambda z: thresholded(z, 1),
    "entmax15": lambda z: thresholded(z / 2, 2),
}


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def dropout(x, rate):
    """Mark where training drops features. A test puts a mask here."""
    return x


def drop_words(x, rate):
    """Mark where training drops whole embeddings."""
    return x


def affine(p, x):
    return x @ p["kernel"] + p.get("bias", 0)


def float64(p):
    if isinstance(p, dict):
        return {key: float64(value) for key, value in p.items()}
    return np.float64(p)


def tables(p):
    p = p["embeddings"]
    return p.get("source", p["target"]), p["target"], p.get("output", p["target"])


def prepared_key(kind, p, key):
    return key @ p["key"]["kernel"] if kind not in ("dot", "scaled_dot") else key


def score(kind, p, query, key, covered=0):
    key = prepared_key(kind, p, key) + covered
    if kind in ("additive", "concat"):
        return p["v"] @ np.tanh(query @ p["query"]["kernel"] + key)
    return query @ key / (np.sqrt(len(key)) if kind == "scaled_dot" else 1)


def position_encoding(position, size):
    angle = [position / 10000 ** (2 * (i // 2) / size) for i in range(size)]
    return np.array([np.cos(angle[i]) if i % 2 else np.sin(angle[i]) for i in range(size)])


def rotated(x, position):
    angles = position / 10000 ** (np.arange(0, len(x), 2) / len(x))
    turned = (x[0::2] + 1j * x[1::2]) * np.exp(1j * angles)
    return np.column_stack([turned.real, turned.imag]).ravel()


def rms_norm(p, x):
    return x / np.sqrt((x**2).mean(-1, keepdims=True) + 1e-6) * p["scale"]


def multi_head(c, p, x, memory, visible=None, bias=lambda head, ahead: 0, rotary=False):
    """Return the output and the weights. Query i sees the first `visible(i)` keys."""
    kv_heads = c.kv_heads or c.heads
    all_queries = np.split(affine(p["query"], x), c.heads, axis=1)
    all_keys = np.split(affine(p["key"], memory), kv_heads, axis=1)
    all_values = np.split(affine(p["value"], memory), kv_heads, axis=1)
    outputs, all_weights = [], []
    for head, queries in enumerate(all_queries):
        group = head // (c.heads // kv_heads)
        keys = all_keys[group]
        if c.qk_norm:
            queries, keys = rms_norm(p["query_norm"], queries), rms_norm(p["key_norm"], keys)
        if rotary:
            queries = [rotated(row, i) for i, row in enumerate(queries)]
            keys = [rotated(row, j) for j, row in enumerate(keys)]
        weights = np.zeros((len(x), len(memory)))
        for i, query in enumerate(queries):
            seen = visible(i) if visible else len(memory)
            scores = [
                score(c.scoring.name, p.get("score"), query, keys[j]) + bias(head, j - i)
                for j in range(seen)
            ]
            weights[i, :seen] = WEIGHTS[c.attention_weights.name](np.array(scores))
        outputs.append(dropout(weights, c.attention_dropout) @ all_values[group])
        all_weights.append(weights)
    return affine(p["output"], np.hstack(outputs)), np.array(all_weights)


def normalised(c, p, x):
    if c.normalization.name == "none":
        return x
    centred = x - x.mean(-1, keepdims=True) if c.normalization.name == "layer" else x
    return rms_norm(p, centred) + p.get("bias", 0)


def feed_forward(c, p, x):
    def gelu(x):
        return x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))

    def silu(x):
        return x * sigmoid(x)

    kind = c.feed_forward_block.name
    hidden = affine(p["expand"], x)
    if kind in ("swiglu", "geglu"):
        hidden *= (silu if kind == "swiglu" else gelu)(affine(p["gate"], x))
    else:
        hidden = {"silu": silu, "gelu": gelu, "relu": partial(np.maximum, 0)}[kind](hidden)
    return affine(p["contract"], dropout(hidden, c.activation_dropout))


def t5_bucket(ahead, causal, buckets=32, max_distance=128):
    each_way = buckets if causal else buckets // 2
    exact, distance = each_way // 2, abs(ahead)
    share = np.log(max(distance, 1) / exact) / np.log(max_distance / exact)
    far = min(exact + int(share * (each_way - exact)), each_way - 1)
    return (distance if distance < exact else far) + (each_way if ahead > 0 and not causal else 0)


def position_bias(c, p, causal, head, ahead):
    if c.position_bias.name == "t5":
        return p["table"][t5_bucket(ahead, causal, **c.position_bias.options), head]
    return -abs(ahead) / 2 ** (8 * (head + 1) / c.heads) if c.position_bias.name == "alibi" else 0


def with_positions(c, p, embedded):
    x = drop_words(embedded, c.word_dropout) * (np.sqrt(c.width) if c.scale_embeddings else 1)
    for i in range(len(x)):
        if c.positions == "sinusoidal":
            x[i] += position_encoding(i, c.width)
        if c.positions == "split-sinusoidal":
            x[i] += position_encoding(i, c.width).reshape(-1, 2).T.ravel()
        if c.positions == "fairseq-sinusoidal":
            half = c.width // 2
            angles = [(i + 2) * np.exp(-np.log(10000) * k / (half - 1)) for k in range(half)]
            x[i] += [*np.sin(angles), *np.cos(angles)]
        if c.positions == "learned":
            x[i] += p["positions"][min(i, c.learned_positions - 1)]
    return dropout(x, c.dropout)


def stack(c, p, side, depth, x, visible=None, memory=None):
    """Return a stack's output, and the weights of each layer's last attention."""
    bias = partial(position_bias, c, p.get(f"{side}_bias"), memory is not None)
    names = ["self_attention", *(["cross_attention"] * (memory is not None)), "feed_forward"]
    maps = []
    for layer in (p[f"{side}_{n}"] for n in range(depth)):
        for n, name in enumerate(names):
            norm = layer.get(f"residual_{n}", {}).get("norm")
            y = normalised(c, norm, x) if c.norm == "pre" else x
            if name == "self_attention":
                y, weights = multi_head(
                    c, layer[name], y, y, visible, bias, c.positions == "rotary"
                )
            elif name == "cross_attention":
                y, weights = multi_head(c, layer[name], y, memory)
            else:
                y = feed_forward(c, layer[name], y)
            y = dropout(y, c.dropout)
            x = x + y if c.norm == "pre" else normalised(c, norm, x + y)
        maps.append(weights)
    return normalised(c, p.get(f"{side}_norm"), x) if c.norm == "pre" else x, np.array(maps)


def transformer(c, p, source, target):
    if c.decoder_start == "language":
        plain = c.model_copy(update={"decoder_start": "end"})
        logits, cross = transformer(plain, p, source[1:], [source[0], *target])
        return logits[1:], np.insert(cross[..., 1:, :], 0, 0, axis=-1)
    source_table, target_table, output_table = tables(p)
    x = with_positions(c, p.get("source_input"), source_table[source])
    memory, _ = stack(c, p, "encoder", c.layers, x)
    previous = [PADDING if c.decoder_start == "padding" else START, *target[:-1]]
    x = with_positions(c, p.get("target_input"), target_table[previous])
    x, cross = stack(c, p, "decoder", c.decoder_layers or c.layers, x, lambda i: i + 1, memory)
    return x @ output_table.T + p.get("logit_bias", 0), cross


def decoder_only(c, p, source, target):
    source_table, target_table, output_table = tables(p)
    embedded = np.vstack([source_table[source], target_table[[START, *target[:-1]]]])
    x, prefix = with_positions(c, p.get("input"), embedded), len(source)
    x, weights = stack(c, p, "decoder", c.layers, x, lambda i: max(prefix, i + 1))
    return x[prefix:] @ output_table.T + p.get("logit_bias", 0), weights[..., prefix:, :prefix]


def cell(c, p, state, x, context=None):
    s, memory = state
    inputs = affine(p["input"], x) + (0 if context is None else context @ p["context"]["kernel"])
    if c.cell.name == "lstm":
        gates = normalised(c, p.get("gate_norm"), inputs + s @ p["gate_weights"]["kernel"])
        i, f, o, g = np.split(gates, 4)
        memory = sigmoid(f + 1) * memory + sigmoid(i) * np.tanh(g)
        return sigmoid(o) * np.tanh(memory), memory
    x_z, x_r, x_s = np.split(inputs, 3)
    u_z, u_r = np.split(p["gate_weights"]["kernel"], 2, axis=1)
    gates = normalised(c, p.get("gate_norm"), np.hstack([x_z + s @ u_z, x_r + s @ u_r]))
    z, r = np.split(sigmoid(gates), 2)
    proposal = x_s + (r * s) @ p["proposal_weights"]["kernel"]
    return (1 - z) * s + z * np.tanh(normalised(c, p.get("proposal_norm"), proposal)), None


def recurrent_encoder(c, p, x):
    def read(q, words):
        state, outputs = (np.zeros(c.width), np.zeros(c.width)), []
        for word in words:
            state = cell(c, q, state, word)
            outputs.append(state[0])
        return state, np.array(outputs)

    is_gnmt = c.bidirectional == "bottom"
    order = [*range(len(x) - 2, -1, -1), len(x) - 1] if c.reverse_source else list(range(len(x)))
    x, last = x[order], []
    for n in range(c.layers):
        state, h = read(p[f"forward_{n}"], dropout(x, c.dropout))
        summary = state[0]
        if n == 0 if is_gnmt else c.bidirectional:
            state, backward = read(p[f"backward_{n}"], dropout(x, c.dropout)[::-1])
            h = np.hstack([h, backward[::-1]])
        last.append(state)
        x = x + h if c.residual and n >= (2 if is_gnmt else 1) else h
    return dropout(x[order], c.dropout), summary, last


def attend(c, p, query, h, earlier):
    """Return one step's weights, given those of the `earlier` steps."""
    kind, weigh = c.attention.name, WEIGHTS[c.attention_weights.name]
    is_two_way = kind == "dot" and h.shape[1] == 2 * c.width
    keys = h[:, : c.width] + h[:, c.width :] if is_two_way else h
    coverage = sum(earlier, np.zeros(len(h)))
    covered = [each * p["coverage"] if c.coverage else 0 for each in coverage]
    pairs = zip(keys, covered, strict=True)
    scores = np.array([score(kind, p.get("score"), query, *pair) for pair in pairs])
    if not kind.startswith("local"):
        return weigh(scores)
    centre = min(len(earlier), len(h) - 1)
    if kind == "local-p":
        centre = len(h) * sigmoid(p["v"] @ np.tanh(query @ p["Linear_0"]["kernel"]))
    window = [s for s in range(len(h)) if abs(s - int(centre)) <= c.window]
    weights = np.zeros(len(h))
    weights[window] = weigh(scores[window])
    if kind == "local-p":
        weights *= np.exp(-((np.arange(len(h)) - centre) ** 2) / (2 * (c.window / 2) ** 2))
    return weights


def decoder_layers(c, p, states, x, fed):
    """Update the states in place, and return the top output."""
    is_gnmt = c.attend == "bottom"
    for n in range(c.layers):
        inputs = dropout(x, c.dropout) if n else x
        states[n] = cell(c, p[f"cells_{n}"], states[n], inputs, fed if is_gnmt or not n else None)
        x = x + states[n][0] if c.residual and n >= (2 if is_gnmt else 1) else states[n][0]
    return x


def recurrent(c, p, source, target):
    source_table, target_table, output_table = tables(p)
    embedded = drop_words(source_table[source], c.word_dropout)
    h, summary, states = recurrent_encoder(c, p["encoder"], embedded)
    if c.bridge == "tanh":
        first = [np.tanh(affine(p[f"bridge_{n}"], s)) for n, (s, _) in enumerate(states)]
        states = [(s, np.zeros(c.width)) for s in first]
    has_attention = c.attention.name != "none"
    logits, weights, attentional = [], [], np.zeros(c.width)

    def context_from(query):
        if not has_attention:
            return summary
        weights.append(attend(c, p["decoder"].get("attention", {}), query, h, weights))
        return weights[-1] @ h

    for previous in [START, *target[:-1]]:
        if c.attend == "after":
            fed = attentional if c.input_feeding and has_attention else None
        else:
            fed = context = context_from(states[0 if c.attend == "bottom" else -1][0])
        embedded = dropout(drop_words(target_table[previous], c.word_dropout), c.dropout)
        x = decoder_layers(c, p["decoder"], states, embedded, fed)
        if c.attend == "after":
            context = context_from(x)
        if c.attend == "after" and has_attention:
            x = attentional = np.tanh(np.hstack([context, x]) @ p["decoder"]["combine"]["kernel"])
        if c.output == "maxout":
            x = affine(p["deep_output"], np.hstack([x, embedded, context])).reshape(2, -1).max(0)
        logits.append(output_table @ dropout(x, c.dropout) + p["output_bias"])
    return np.array(logits), np.array([[weights]])


def forward(c, params, source, target):
    """Return the logits, and the attention to the source as [layer, head, target, source]."""
    model = {"transformer": transformer, "decoder_only": decoder_only, "recurrent": recurrent}
    return model[c.kind](c, float64(params), list(source), list(target))


def log_prob(c, params, source, target):
    log_probs = np.log(softmax(forward(c, params, source, target)[0]))
    return log_probs[np.arange(len(target)), target].sum()


def coverage_term(c, params, source, target):
    """Return Wu et al.'s Σ_j log min(Σ_i α_ij, 1), from the last layer's mean head."""
    coverage = forward(c, params, source, target)[1][-1].mean(axis=0).sum(axis=0)
    return np.log(np.clip(coverage, 1e-6, 1)).sum()
