"""The data that the attention viewer's script, templates/viewer.js, draws from."""

import base64
from typing import TypedDict

import numpy as np

from jaxmt.analysis.attention import READINGS, AttentionView, choose_layer
from jaxmt.analysis.words import Sentence
from jaxmt.reports.bidi import DirectionalRun, arrange


class MapOptions(TypedDict, total=False):
    """These choose one map of a view. They are the arguments of `AttentionView.map`."""

    kind: str
    layer: int | None
    head: int | None
    words: bool
    reading: str
    by_norm: bool


class LabelData(TypedDict):
    """These are a sentence's words or pieces, with the fields of their `Arrangement`."""

    labels: list[str]
    order: list[int]
    direction: str
    runs: DirectionalRun
    directions: list[str]


class AxisData(TypedDict):
    """This describes the queries or the keys of a map.

    Attributes:
        title: The axis's caption.
        word_ids: For each piece, the number of its word.
        words: The labels of a map by words.
        pieces: The labels of a map by subwords.
        side: "source" or "target". With `shift`, it lets the script find a chosen word again.
        shift: 1 for the decoder's input, which has the start token first, and otherwise 0.
    """

    title: str
    word_ids: list[int]
    words: LabelData
    pieces: LabelData
    side: str
    shift: int


class AttentionData(TypedDict):
    """This holds every head of one kind of attention.

    Attributes:
        shape: The numbers of layers, heads, queries and keys.
        weights: The weights as little-endian 16-bit fractions of 65,535, in Base64.
        norms: The size of what each key carries, as [layer][head][key].
        entropy: The mean entropy in bits, as [layer][head].
        axes: The queries and the keys, for each reading.
    """

    shape: tuple[int, ...]
    weights: str
    norms: list[list[list[float]]]
    entropy: list[list[float]]
    axes: dict[str, list[AxisData]]


class PanelData(TypedDict):
    """This holds one run's attention, and the map that its panel opens on. Head 0 is the mean."""

    name: str
    kinds: dict[str, AttentionData]
    kind: str
    layer: int
    head: int
    reading: str


def panel_data(view: AttentionView, options: MapOptions) -> PanelData:
    """Return all that the viewer needs to show one run."""
    view.map(**options)  # This refuses a kind, layer or head that the model lacks.
    kind = options.get("kind", "cross")
    reading = options.get("reading", "output")
    return PanelData(
        name=view.name,
        kinds={name: _attention_data(view, name) for name in view.weights},
        kind=kind,
        layer=choose_layer(options.get("layer"), len(view.weights[kind]), reading),
        head=options.get("head") or 0,
        reading=reading,
    )


def _attention_data(view: AttentionView, kind: str) -> AttentionData:
    weights = view.weights[kind]
    quantised = np.round(weights.clip(0, 1) * 65535).astype("<u2")
    norms = view.norms[kind][:, :, 0].astype(float)
    axes = {}
    for reading in READINGS:
        sides = view.axes(kind, reading)
        axes[reading] = [_axis_data(view, sentence, title) for sentence, title in sides]
    return AttentionData(
        shape=weights.shape,
        weights=base64.b64encode(quantised.tobytes()).decode(),
        norms=norms.round(5).tolist(),
        entropy=view.entropy(kind).round(2).tolist(),
        axes=axes,
    )


def _axis_data(view: AttentionView, sentence: Sentence, title: str) -> AxisData:
    is_decoder_input = sentence is not view.source and sentence is not view.target
    return AxisData(
        title=title,
        word_ids=sentence.word_ids,
        words=_label_data(sentence, by_words=True),
        pieces=_label_data(sentence, by_words=False),
        side="source" if sentence is view.source else "target",
        shift=1 if is_decoder_input else 0,
    )


def _label_data(sentence: Sentence, by_words: bool) -> LabelData:
    arrangement = arrange(sentence, by_words)
    return LabelData(
        labels=sentence.words if by_words else sentence.pieces,
        order=arrangement.order,
        direction=arrangement.direction,
        runs=arrangement.runs,
        directions=arrangement.directions,
    )
