"""A whole config, with the settings for training and decoding."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, JsonValue, model_validator

from jaxmt.config import registry
from jaxmt.config.choice import Choice
from jaxmt.config.data import DataConfig, TokenizerConfig
from jaxmt.config.heads import head_list
from jaxmt.config.model import ModelConfig, TransformerConfig
from jaxmt.config.section import Count, Natural, NonNegative, Positive, Rate, Section, Seed

WEIGHTS = "final", "best", "best-bleu", "best-chrf", "best-loss", "latest", "average"
STEP_LIST = re.compile(r"[0-9]{1,10}(,[0-9]{1,10})*")
SAME_EXPERIMENT = (
    "train.accumulation",
    "train.rematerialize",
    "train.log_every",
    "train.keep",
    "data.max_dropped",
)
"""These keys change a run's speed, memory or records, but not the experiment."""
LAST = re.compile(r"last-([1-9][0-9]{0,5})")


def weights_name(name: Any) -> str:
    text = (
        ",".join(map(str, name)) if isinstance(name, list | tuple) else str(name).replace(" ", "")
    )
    if not (text in WEIGHTS or STEP_LIST.fullmatch(text) or LAST.fullmatch(text)):
        raise ValueError(
            f"'{name}' names no weights. Give {', '.join(WEIGHTS)}, last-N, or steps such as 80,120"
        )
    return text


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | int) else value


Weights = Annotated[str, BeforeValidator(weights_name)]
Kept = Annotated[str, BeforeValidator(lambda name: name if name == "all" else weights_name(name))]


class TrainConfig(Section):
    steps: Natural = 10_000
    """Updates. Later it can be raised, or lowered as far as the step that the run has reached. With `init_from`, 0
    scores those weights as they are."""
    batch_tokens: Count = 2048
    """Target positions in one update, over all devices, hosts and accumulation steps."""
    batch_sentences: Count | None = None
    """For recurrent models: this many pairs in each update, in place of `batch_tokens`."""
    row_length: Count | None = None
    """For a Transformer: pack pairs into rows this long, such as 64, and give longer ones batches of their own."""
    accumulation: Count = 1
    """Each device works through its share in this many parts, to save memory. It may change on resume."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """The operands of matrix products. `auto` is settled when the run starts. Weights stay float32."""
    optimizer: Choice = Choice("adam")
    """`adam` (with `weight_decay`, AdamW), `adadelta`, `sgd`, `lion`, `muon`, or a registered name."""
    learning_rate: Positive | None = None
    """The peak rate. By default 0.03 / √width, or (width × warmup)^-½ with `inverse_sqrt`; a fifth of that for Lion;
    and 1 for Adadelta and SGD."""
    schedule: Choice = Choice("linear")
    """What follows the warm-up: `linear`, `cosine`, `constant`, the Transformer paper's `inverse_sqrt`, or a
    registered name."""
    warmup: Natural | None = None
    """Steps of linear warm-up; by default a tenth of `steps`, at most 4,000."""
    beta1: Rate = 0.9
    """β1 of Adam and Lion, and of the Adam within Muon."""
    beta2: Rate = 0.98
    """Their β2."""
    rho: Rate = 0.95
    """Adadelta's ρ."""
    epsilon: Positive | None = None
    """By default 1e-9 for Adam and 1e-6 for Adadelta."""
    weight_decay: NonNegative = 0.0
    """Decoupled decay of the weight matrices."""
    clip_norm: Positive | None = 1.0
    """The cap on the gradient's L2 norm; `null` for none."""
    loss: Choice = Choice("cross_entropy")
    """`cross_entropy`; R-Drop, as in `{name: r_drop, alpha: 5}`; or a registered name."""
    loss_per: Literal["token", "batch"] = "token"
    """The gradient is that of the mean loss per token, or of the batch's sum, as in Bahdanau's code."""
    label_smoothing: Rate = 0.1
    """ε, spread evenly over the vocabulary."""
    log_every: Count = 100
    """Steps between rows of `metrics.jsonl`. It may change on resume."""
    checkpoint_every: Count = 1000
    """Steps between checkpoints."""
    validate_every: Count | None = None
    """Steps between validations; by default `checkpoint_every`. The last step is always validated."""
    select_by: Literal["bleu", "chrf", "loss"] = "bleu"
    """The validation measure that picks the best checkpoint."""
    patience: Count | None = None
    """Stop after this many validations in a row without a new best."""
    average_last: Count = 1
    """Above 1, the final model is the mean of this many last checkpoints, not the best one."""
    keep: Annotated[tuple[Kept, ...], BeforeValidator(_as_list)] = ()
    """More checkpoints to keep, for choosing or averaging afterwards: `all`, or as in `[last-5, best-loss]`."""
    moving_average: Annotated[float, Field(gt=0, lt=1)] | None = None
    """The decay of a moving average of the weights, such as 0.999. Validation and all commands use that average."""
    freeze: Annotated[tuple[str, ...], BeforeValidator(_as_list)] = ()
    """Weights to leave as they start, by name or folder of names: `[embeddings, "encoder_*"]`."""
    init_from: str | None = None
    """A run, or one of its checkpoint folders, whose weights and tokenizer this one starts from."""
    new_vocabulary: bool = False
    """With `init_from`: make the tokenizer as this config says, and keep the embeddings of shared pieces. In place
    of an imported one, it learns BPE, of a size that suits the corpus unless you change `tokenizer.vocab_size`."""
    deterministic: bool = True
    """On GPUs, use only kernels that repeat bit for bit."""
    fused_attention: bool | None = None
    """Use cuDNN's attention where its limits allow. By default on GPUs, when `deterministic` is off."""
    rematerialize: bool = False
    """Recompute each layer or recurrent step in the backward pass, to save memory. It may change on resume."""


_RECORDED_ONLY_IF_SET = ("mask_heads", "coverage_penalty")
"""Add each new `decode` key here, or all stored test scores will count as stale."""


class DecodeConfig(Section):
    weights: Weights = "final"
    """Other weights to take as the final ones, among those kept: `best-loss`, `latest`, `last-3` or `80,120`."""
    beam: Count = 4
    """1 is greedy search."""
    length_penalty: NonNegative = 0.6
    """α in log P / ((5 + length) / 6)^α."""
    coverage_penalty: NonNegative = 0.0
    """GNMT's β (Wu et al. 2016). Beam search adds β Σ_j log min(Σ_i α_ij, 1) to a hypothesis's
    score, where α_ij is the attention of target token i on source token j."""
    max_extra_length: Natural = 50
    """A translation may have this many more tokens than its source..."""
    max_length_ratio: NonNegative = 2.0
    """...or this many times as many, whichever is more."""
    allow_unknown: bool = True
    """Whether a shortlist or an imported model may write its unknown word, `⁇`. Subwords learnt by jaxmt have none."""
    split_sentences: Literal["auto", "always", "never"] = "auto"
    """Whether a line of several sentences is translated one sentence at a time. `auto` does so if the line is longer
    than any in training, or if its whole translation is far too short."""
    mask_heads: Annotated[str, BeforeValidator(head_list)] = ""
    """Heads to switch off, as in `"cross:2:1,encoder:1:3"`: kind, layer and head, from 1. Training keeps them."""
    bleu_tokenizer: Literal[
        "auto",
        "13a",
        "none",
        "intl",
        "zh",
        "char",
        "ja-mecab",
        "ko-mecab",
        "spm",
        "flores101",
        "flores200",
        "spBLEU-1K",
    ] = "auto"
    """sacreBLEU's tokenizer. `auto` follows the references' script, and `none` is for tokenised text."""

    def score_record(self) -> dict[str, JsonValue]:
        """Return the settings that are stored beside test scores, to tell when those are stale.

        `weights` is left out, because the record holds a hash of the weights. Keys that earlier
        records lack are left out at their defaults, so that those records still match.
        """
        left_out = {"weights"}
        for key in _RECORDED_ONLY_IF_SET:
            if getattr(self, key) == DecodeConfig.model_fields[key].default:
                left_out.add(key)
        return self.model_dump(exclude=left_out)


class SamplingOptions(Section):
    """Options of one call, not part of a run's config. Any of them but the seed turns sampling on."""

    sample: bool = False
    temperature: Annotated[Positive, Field(ge=1e-6)] = 1.0
    top_k: Count | None = None
    top_p: Annotated[Positive, Field(le=1)] = 1.0
    epsilon: Rate | None = None
    mbr: Count | None = None
    seed: Seed = 1


class Config(Section):
    seed: Seed = 1
    """Decides the initial weights, the order of batches and the dropout masks."""
    data: DataConfig
    tokenizer: TokenizerConfig = TokenizerConfig()
    model: Annotated[ModelConfig, Field(discriminator="kind")] = TransformerConfig()
    train: TrainConfig = TrainConfig()
    decode: DecodeConfig = DecodeConfig()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.train.steps or self.train.init_from):
            raise ValueError("train.steps is at least 1, unless train.init_from gives the weights")
        if self.train.batch_sentences and self.model.kind == "transformer":
            raise ValueError(
                "a Transformer packs its batches: use train.batch_tokens, not batch_sentences"
            )
        if self.tokenizer.kind.name == "words" and getattr(self.model, "tie_embeddings", None) in (
            "all",
            "inputs",
        ):
            raise ValueError(
                "each language has its own word shortlist: set model.tie_embeddings: target"
            )
        if self.data.subword_sampling and not self.tokenizer.is_sentencepiece:
            raise ValueError("data.subword_sampling needs a bpe or unigram tokenizer")
        return self

    @model_validator(mode="after")
    def _check_options(self) -> Self:
        for key, parts in registry.BY_KEY.items():
            section, name = key.split(".")
            choice = getattr(getattr(self, section), name, None)
            if isinstance(choice, Choice) and choice.options and str(choice) in parts.reserved:
                raise ValueError(
                    f"{key}: {choice} takes no options. Remove {', '.join(choice.options)}"
                )
        return self

    def resolved(self, precision: str, init: str | None = None) -> Self:
        """With a value for each `auto` that a run has to keep. By default `init` suits the optimizer."""
        train, model = self.train, self.model
        if train.precision == "auto":
            train = train.model_copy(update={"precision": precision})
        if getattr(model, "init", None) == "auto":
            model = model.model_copy(
                update={
                    "init": init or ("bahdanau" if train.optimizer.name == "adadelta" else "glorot")
                }
            )
        return self.model_copy(update={"train": train, "model": model})

    def resolved_like(self, stored: "Config") -> Self:
        return self.resolved(stored.train.precision, getattr(stored.model, "init", None))

    settled = resolved  # TRANSITIONAL
    settled_like = resolved_like  # TRANSITIONAL
