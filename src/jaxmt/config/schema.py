"""Defines a whole config, and its settings for training and decoding."""

import re
from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    SerializeAsAny,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from jaxmt.config import registry
from jaxmt.config.checking import check, require_within_limits
from jaxmt.config.choice import Choice
from jaxmt.config.data import DataConfig, TokenizerConfig
from jaxmt.config.heads import canonical_head_names
from jaxmt.config.metrics import METRIC_NAME, MetricName
from jaxmt.config.model import (
    ModelConfig,
    RecurrentConfig,
    TransformerConfig,
    TransformerLayersConfig,
)
from jaxmt.config.section import (
    Count,
    FromVariant,
    Natural,
    NonNegative,
    Positive,
    Rate,
    Section,
    Seed,
)
from jaxmt.errors import JaxmtError

SAME_EXPERIMENT = (
    "train.accumulation",
    "train.rematerialize",
    "train.log_every",
    "train.keep",
    "data.max_dropped",
)
"""These keys change a run's speed, memory or records, but not the experiment."""

LENGTH_KEYS = ("steps", "epochs", "flops")
"""Each of these keys of `train` says how long to train. A config has one of them."""

WEIGHTS = ("final", "best", "latest", "average")
"""These are the fixed names for a run's weights."""
BEST_BY = re.compile(f"best-({METRIC_NAME.pattern})")
"""Matches a name like `best-chrf++` or `best-loss`, for the best checkpoint by that measure."""
STEP_LIST = re.compile(r"[0-9]{1,10}(,[0-9]{1,10})*")
"""Matches a name like `80,120`, for the mean of the checkpoints at those steps."""
LAST = re.compile(r"last-([1-9][0-9]{0,5})")
"""Matches a name like `last-5`, for the mean of that many last checkpoints."""


def weights_name(name: object) -> str:
    """Return the standard spelling of a name for weights, or of a list of steps."""
    if isinstance(name, list | tuple):
        text = ",".join(map(str, name))
    else:
        text = str(name).replace(" ", "")
    matches_pattern = any(pattern.fullmatch(text) for pattern in (BEST_BY, LAST, STEP_LIST))
    if text not in WEIGHTS and not matches_pattern:
        raise ValueError(
            f"'{name}' names no weights. Give {', '.join(WEIGHTS)}, best-loss, best-METRIC, "
            "last-N, or steps such as 80,120"
        )
    return text


def _weights_name_or_all(name: object) -> str:
    return "all" if name == "all" else weights_name(name)


def _as_list(value: object) -> object:
    """Let a single name or step stand for a list of one."""
    return [value] if isinstance(value, str | int) else value


Weights = Annotated[str, BeforeValidator(weights_name)]
KeptWeights = Annotated[str, BeforeValidator(_weights_name_or_all)]


def _parse_parent(value: object) -> str | FromVariant | None:
    """Return the value of `train.init_from`. A union would report a fault once for each type."""
    if value is None or isinstance(value, str | FromVariant):
        return value
    if isinstance(value, Mapping) and list(value) == ["variant"]:
        return FromVariant(variant=str(value["variant"]))
    raise ValueError("give a run's folder or, in a study, {variant: NAME}")


Parent = Annotated[SerializeAsAny[str | FromVariant | None], BeforeValidator(_parse_parent)]


class TrainConfig(Section):
    """Holds the settings under `train`: the batches, the optimizer, the loss and checkpoints."""

    steps: Natural = 10_000
    """Sets the number of updates. Later it can be raised, or lowered as far as the step that the
    run has reached. With `init_from`, 0 scores those weights as they are."""
    epochs: Positive | None = None
    """Trains for this many passes over the data, in place of `steps`. The run stores the number of
    steps that they come to."""
    flops: Positive | None = None
    """Trains for this many FLOPs, such as 1e15, in place of `steps`. They are counted as
    `jaxmt plan` counts them."""
    batch_tokens: Count = 2048
    """Sets the target positions in one update, over all devices, hosts and accumulation steps."""
    batch_sentences: Count | None = None
    """Puts this many pairs in each update, in place of `batch_tokens`. It is for models that don't
    pack their batches, such as recurrent ones."""
    row_length: Count | None = None
    """Packs a Transformer's pairs into rows of this length, such as 64. Longer pairs get batches of
    their own."""
    accumulation: Count = 1
    """Splits each device's share of a batch into this many parts, to save memory. It may change on
    resume."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """Sets the type of the operands of matmuls. `auto` is resolved when the run starts. Weights
    stay float32."""
    optimizer: Choice = Choice("adam")
    """Chooses `adam` (with `weight_decay`, AdamW), `adadelta`, `sgd`, `lion`, `muon`, or a
    registered name."""
    learning_rate: Positive | None = None
    """Sets the peak learning rate. By default it is 0.03 / √width, or (width × warmup)^-½ with
    `inverse_sqrt`. Lion takes a fifth of that, and Adadelta and SGD take 1."""
    schedule: Choice = Choice("linear")
    """Chooses the schedule after the warm-up: `linear`, `cosine`, `constant`, the Transformer
    paper's `inverse_sqrt`, or a registered name."""
    warmup: Natural | None = None
    """Sets the steps of linear warm-up. By default it is a tenth of `steps`, at most 4,000."""
    beta1: Rate = 0.9
    """Sets β1 of Adam and Lion, and of the Adam within Muon."""
    beta2: Rate = 0.98
    """Sets β2 of the same optimizers."""
    rho: Rate = 0.95
    """Sets Adadelta's ρ."""
    epsilon: Positive | None = None
    """Sets the optimizer's ε. By default it is 1e-9 for Adam and 1e-6 for Adadelta."""
    weight_decay: NonNegative = 0.0
    """Sets the decoupled decay of the weight matrices."""
    clip_norm: Positive | None = 1.0
    """Caps the gradient's L2 norm. `null` turns clipping off."""
    loss: Choice = Choice("cross_entropy")
    """Chooses `cross_entropy`; R-Drop, as in `{name: r_drop, alpha: 5}`; or a registered name."""
    loss_per: Literal["token", "batch"] = "token"
    """Takes the gradient of the mean loss per token, or of the batch's sum as Bahdanau's code
    does."""
    label_smoothing: Rate = 0.1
    """Sets the probability that is spread evenly over the vocabulary."""
    log_every: Count = 100
    """Sets the steps between rows of `metrics.jsonl`. It may change on resume."""
    checkpoint_every: Count = 1000
    """Sets the steps between checkpoints."""
    validate_every: Count | None = None
    """Sets the steps between validations. By default it is `checkpoint_every`. The last step is
    always validated."""
    select_by: MetricName = "bleu"
    """Chooses the validation measure that picks the best checkpoint: `loss`, or any metric."""
    patience: Count | None = None
    """Stops training after this many validations in a row without a new best."""
    average_last: Count = 1
    """Above 1, makes the final model the mean of this many last checkpoints, not the best one."""
    keep: Annotated[tuple[KeptWeights, ...], BeforeValidator(_as_list)] = ()
    """Keeps more checkpoints, for choosing or averaging afterwards. Give `all`, or a list such as
    `[last-5, best-loss]`."""
    moving_average: Annotated[float, Field(gt=0, lt=1)] | None = None
    """Keeps a moving average of the weights with this decay, such as 0.999. Validation and all
    commands use that average."""
    freeze: Annotated[tuple[str, ...], BeforeValidator(_as_list)] = ()
    """Lists weights that stay as they start. Give their names or the modules that hold them:
    `[embeddings, "encoder_*"]`."""
    init_from: Parent = None
    """Names a run, or one of its checkpoint folders, to take the weights and tokenizer from. In a
    study, `{variant: NAME}` takes those of the same seed of that variant."""
    new_vocabulary: bool = False
    """With `init_from`, makes a new tokenizer as this config says. Pieces that both tokenizers have
    keep their embeddings. An imported tokenizer is replaced by BPE, of a size that suits the corpus
    unless you change `tokenizer.vocab_size`."""
    deterministic: bool = True
    """On GPUs, uses only kernels that repeat bit for bit."""
    fused_attention: bool | None = None
    """Uses cuDNN's attention where its limits allow. By default it is on for GPUs when
    `deterministic` is off."""
    rematerialize: bool = False
    """Recomputes each layer or recurrent step in the backward pass, to save memory. It may change
    on resume."""

    @property
    def budget(self) -> dict[str, float]:
        """Return the key that stands in place of `steps`, as in `{"epochs": 3}`, if there is one.

        Until `Config.with_steps` has replaced it, the attribute `steps` means nothing.
        """
        budgets = {"epochs": self.epochs, "flops": self.flops}
        return {key: value for key, value in budgets.items() if value is not None}

    @property
    def parent_path(self) -> str | None:
        """Return the path in `init_from`. A study puts one in place of `{variant: NAME}`."""
        if isinstance(self.init_from, FromVariant):
            raise JaxmtError(
                f"train.init_from names the variant '{self.init_from.variant}', and only a study "
                "has variants. Give a run's folder."
            )
        return self.init_from

    @model_validator(mode="before")
    @classmethod
    def _allow_null_steps(cls, settings: object) -> object:
        """Read `steps: null` beside a budget as no `steps`, as with the other two keys."""
        if not isinstance(settings, Mapping) or settings.get("steps") is not None:
            return settings
        if all(settings.get(key) is None for key in LENGTH_KEYS):
            return settings
        return {key: value for key, value in settings.items() if key != "steps"}

    @model_validator(mode="after")
    def _check_length(self) -> Self:
        given = list(self.budget)
        if "steps" in self.model_fields_set:
            given.insert(0, "steps")
        if len(given) > 1:
            raise ValueError(f"{' and '.join(given)} each say how long to train. Keep one")
        return self

    @model_serializer(mode="wrap")
    def _serialize(self, serialize: SerializerFunctionWrapHandler) -> dict[str, object]:
        """Leave `steps` out beside a budget, so that the settings can be read again."""
        settings: dict[str, object] = serialize(self)
        if self.budget:
            settings.pop("steps", None)
        return settings


BleuTokenizer = Literal[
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
]

DECODE_WHEN_UNRECORDED: dict[str, object] = {
    "mask_heads": "",
    "coverage_penalty": 0.0,
    "stop": "exact",
    "precision": "float32",
    "metrics": ("bleu", "chrf"),
}
"""Holds the value of each `decode` key that a stored record may lack, whatever its default is.

Add each new `decode` key here, or all stored test scores will count as stale.
"""


def _require_metrics(names: tuple[str, ...]) -> tuple[str, ...]:
    """Return the names without repeats, or refuse a list that has no metric or has `loss`."""
    if not names or "loss" in names:
        raise ValueError("list one or more metrics, as in [chrf++]. The loss is always reported")
    return tuple(dict.fromkeys(names))


Metrics = Annotated[
    tuple[MetricName, ...], BeforeValidator(_as_list), AfterValidator(_require_metrics)
]


class DecodeConfig(Section):
    """Holds the settings under `decode`: how a run translates and is scored."""

    weights: Weights = "final"
    """Takes other kept weights as the final ones: `best-loss`, `latest`, `last-3` or `80,120`."""
    beam: Count = 4
    """Sets the beam's size. 1 is greedy search."""
    length_penalty: NonNegative = 0.6
    """Sets α in a hypothesis's score, log P / ((5 + length) / 6)^α."""
    coverage_penalty: NonNegative = 0.0
    """Sets GNMT's β (Wu et al. 2016). Beam search adds β Σ_j log min(Σ_i α_ij, 1) to a hypothesis's
    score, where α_ij is the attention of target token i on source token j."""
    stop: Literal["exact", "early"] = "exact"
    """Says when beam search gives up on a sentence's live hypotheses: when none could win at any
    allowed length, or when none could win by ending within three more tokens."""
    precision: Literal["float32", "bfloat16"] = "float32"
    """Sets the type of the operands of search's matmuls. Perplexity and attention always use
    float32."""
    max_extra_length: Natural = 50
    """Lets a translation have this many more tokens than its source."""
    max_length_ratio: NonNegative = 2.0
    """Lets a translation have this many times its source's tokens. The larger of the two limits
    holds."""
    allow_unknown: bool = True
    """Lets a shortlist or an imported model write its unknown word, `⁇`. The subwords that jaxmt
    learns have none."""
    split_sentences: Literal["auto", "always", "never"] = "auto"
    """Says whether a line of several sentences is translated one sentence at a time. `auto` does so
    if the line is longer than any in training, or if its whole translation is far too short."""
    mask_heads: Annotated[str, BeforeValidator(canonical_head_names)] = ""
    """Switches attention heads off, as in `"cross:2:1,encoder:1:3"`. Each name is a kind, a layer
    and a head, counted from 1. Training still uses them."""
    metrics: Metrics = ("bleu", "chrf")
    """Lists the metrics that score validation and test sets: `bleu`, `chrf`, `chrf++`, `ter`,
    `exact_match`, or registered names. That of `train.select_by` is added."""
    bleu_tokenizer: BleuTokenizer = "auto"
    """Chooses sacreBLEU's tokenizer. `auto` follows the references' script, and `none` is for
    tokenised text."""

    def score_record(self) -> dict[str, JsonValue]:
        """Return the settings that are stored beside test scores, to tell when those are stale.

        `weights` is left out, because the record holds a hash of the weights. Keys that earlier
        records lack are left out at the values they had then, so that those records still match.
        """
        left_out = {"weights"}
        for key, value in DECODE_WHEN_UNRECORDED.items():
            if getattr(self, key) == value:
                left_out.add(key)
        return self.model_dump(mode="json", exclude=left_out)


class SamplingOptions(Section):
    """Holds the sampling options of one call, which are not part of a run's config.

    Any of them but the seed turns sampling on.
    """

    sample: bool = False
    temperature: Annotated[Positive, Field(ge=1e-6)] = 1.0
    top_k: Count | None = None
    top_p: Annotated[Positive, Field(le=1)] = 1.0
    epsilon: Rate | None = None
    mbr: Count | None = None
    seed: Seed = 1


class _TeacherOptions(DecodeConfig, SamplingOptions):
    """Holds the options that may stand beside `translated_by`."""


class Config(Section):
    """Holds all the settings of a run, validated and frozen.

    `jaxmt.load_config` makes one. Its attributes are `seed` and the sections `data`, `tokenizer`,
    `model`, `train` and `decode`, whose keys docs/configuration.md lists.
    """

    seed: Seed = 1
    """Decides the initial weights, the order of batches and the dropout masks."""
    data: DataConfig
    tokenizer: TokenizerConfig = TokenizerConfig()
    model: Annotated[ModelConfig, Field(discriminator="kind")] = TransformerConfig()
    train: TrainConfig = TrainConfig()
    decode: DecodeConfig = DecodeConfig()

    @model_validator(mode="after")
    def _check_across_sections(self) -> Self:
        if not (self.train.steps or self.train.init_from):
            raise ValueError("train.steps is at least 1, unless train.init_from gives the weights")
        if self.train.batch_sentences and isinstance(self.model, TransformerLayersConfig):
            raise ValueError(
                "a Transformer packs its batches: use train.batch_tokens, not batch_sentences"
            )
        ties_languages = getattr(self.model, "tie_embeddings", None) in ("all", "inputs")
        if self.tokenizer.kind.name == "words" and ties_languages:
            raise ValueError(
                "each language has its own word shortlist: set model.tie_embeddings: target"
            )
        if self.data.subword_sampling and not self.tokenizer.is_sentencepiece:
            raise ValueError("data.subword_sampling needs a bpe or unigram tokenizer")
        return self

    @model_validator(mode="after")
    def _check_options(self) -> Self:
        """Refuse options on a name that is not a part, such as `none` or `bpe`."""
        for key, parts in registry.BY_KEY.items():
            section, name = key.split(".")
            choice = getattr(getattr(self, section), name, None)
            if isinstance(choice, Choice) and choice.options and choice.name in parts.reserved:
                options = ", ".join(choice.options)
                raise ValueError(f"{key}: {choice.name} takes no options. Remove {options}")
        return self

    def with_steps(self, steps: int) -> Self:
        """Return a copy that trains for this many steps.

        Args:
            steps: The value for `train.steps`.

        Returns:
            A config without `train.epochs` or `train.flops`.
        """
        train = self.train.model_copy(update={"steps": steps, "epochs": None, "flops": None})
        return self.model_copy(update={"train": train})

    @model_validator(mode="after")
    def _check_teachers(self) -> Self:
        """Refuse an option beside `translated_by` that translating would not take."""
        for teacher in self.data.teachers:
            for key in ("metrics", "bleu_tokenizer"):
                if key in teacher.options:
                    raise ValueError(f"{key} has no effect beside translated_by. Remove it")
            try:
                require_within_limits(check(_TeacherOptions, teacher.options), prefix="decode.")
            except JaxmtError as error:
                raise JaxmtError(f"data.train, beside translated_by: {error}") from None
        return self

    def resolved(self, precision: str, init: str | None = None) -> Self:
        """Return a copy with a value in place of each `auto` that a run has to keep.

        Args:
            precision: The value for `train.precision: auto`.
            init: The value for a recurrent model's `model.init: auto`. By default it is `bahdanau`
                with Adadelta, and `glorot` with any other optimizer.

        Returns:
            The config as a run stores it.
        """
        train = self.train
        if train.precision == "auto":
            train = train.model_copy(update={"precision": precision})
        model = self.model
        if isinstance(model, RecurrentConfig) and model.init == "auto":
            if init is None:
                init = "bahdanau" if train.optimizer.name == "adadelta" else "glorot"
            model = model.model_copy(update={"init": init})
        return self.model_copy(update={"train": train, "model": model})

    def resolved_like(self, stored: "Config") -> Self:
        """Return a copy in which each `auto` has the value that a run gave it.

        Args:
            stored: The run's config.

        Returns:
            A config that can be compared with `stored`.
        """
        return self.resolved(stored.train.precision, getattr(stored.model, "init", None))
