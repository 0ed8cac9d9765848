"""Names for parts, so that a config can choose a user's code without naming any code.

jaxmt's built-in parts are entered in the same registries, by `assembly/`.
"""

import inspect
from collections.abc import Callable, Iterable
from typing import TypeVar

from pydantic import BaseModel

from jaxmt.config.choice import Choice
from jaxmt.config.plugins import import_plugins
from jaxmt.errors import JaxmtError, suggest
from jaxmt.part import Part, parameters

Registered = TypeVar("Registered", bound=Callable)


class Registry:
    """The parts of one kind, by name.

    Args:
        kind: The kind's name in messages, as in `jaxmt.register_<kind>`.
        reserved: Names that have a meaning in a config without being parts, such as "none".
    """

    def __init__(self, kind: str, reserved: Iterable[str] = ()) -> None:
        self.kind = kind
        self.reserved = frozenset(reserved)
        self.built_in: dict[str, Callable] = {}
        self.custom: dict[str, Callable] = {}

    def register(self, name: str) -> Callable[[Registered], Registered]:
        """Give a class or function a name by which configs can choose it.

        Args:
            name: The name for configs to use. Registering it again replaces the earlier part.

        Returns:
            A decorator, which registers its argument and returns it unchanged.

        Raises:
            JaxmtError: If the name is missing or is a built-in one, or the part can't be called.
        """
        if not isinstance(name, str):
            raise JaxmtError(
                f'Give the part a name for configs to use: @jaxmt.register_{self.kind}("mine").'
            )
        if not self.is_custom(name):
            raise JaxmtError(f"jaxmt has its own {self.kind} named '{name}'. Choose another name.")

        def decorate(part: Registered) -> Registered:
            if not callable(part):
                raise JaxmtError(
                    f"Register the class or function that makes the {self.kind} '{name}', "
                    "and not its result."
                )
            self.custom[name] = part
            return part

        return decorate

    def is_custom(self, name: str) -> bool:
        """Return whether a name can only be that of a user's part."""
        return name not in self.built_in and name not in self.reserved

    def lookup(self, name: str) -> Callable:
        """Return what is registered under a name, or raise a JaxmtError that suggests others."""
        if self.is_custom(name) and name not in self.custom:
            import_plugins()
        known = self.built_in | self.custom
        if name not in known:
            hint = suggest(name, {*known, *self.reserved})
            raise JaxmtError(
                f"Unknown {self.kind} '{name}'. {hint} If it is your own, name the script "
                f"that calls jaxmt.register_{self.kind} in JAXMT_PLUGINS, import it first, or "
                "install its package."
            )
        return known[name]

    def find(self, choice: Choice) -> Part:
        """Return the part that a config chooses, with its options filled in."""
        part = Part(self.lookup(choice.name), **choice.options)
        self._check_options(part, choice)
        return part

    def _check_options(self, part: Part, choice: Choice) -> None:
        accepted = set(parameters(part.make)) - {"name", "parent"}
        for option in sorted(choice.options):
            if option not in accepted and not inspect.getfullargspec(part.make).varkw:
                raise JaxmtError(
                    f"The {self.kind} '{choice.name}' has no option '{option}'. "
                    f"{suggest(option, accepted)}"
                )
            if callable(part.defaults().get(option)):
                raise JaxmtError(
                    f"The option '{option}' of '{choice.name}' is a function. "
                    "Register a part that sets it."
                )


ATTENTION = Registry("attention", ["none", "local-m", "local-p"])
ATTENTION_WEIGHTS = Registry("attention_weights")
ATTENTION_BLOCK = Registry("attention_block", ["standard"])
POSITION_BIAS = Registry("position_bias", ["none"])
FEED_FORWARD = Registry("feed_forward")
NORM = Registry("norm", ["none"])
ENCODER_LAYER = Registry("encoder_layer")
DECODER_LAYER = Registry("decoder_layer")
CELL = Registry("cell")
MODEL = Registry("model")
TOKENIZER = Registry("tokenizer", ["bpe", "unigram", "words", "characters", "imported"])
OPTIMIZER = Registry("optimizer")
SCHEDULE = Registry("schedule")
LOSS = Registry("loss")
FILTER = Registry("filter")
METRIC = Registry("metric", ["loss"])

BY_KEY = {
    "model.scoring": ATTENTION,
    "model.attention": ATTENTION,
    "model.attention_weights": ATTENTION_WEIGHTS,
    "model.attention_block": ATTENTION_BLOCK,
    "model.position_bias": POSITION_BIAS,
    "model.feed_forward_block": FEED_FORWARD,
    "model.normalization": NORM,
    "model.encoder_block": ENCODER_LAYER,
    "model.decoder_block": DECODER_LAYER,
    "model.cell": CELL,
    "model.name": MODEL,
    "tokenizer.kind": TOKENIZER,
    "train.optimizer": OPTIMIZER,
    "train.schedule": SCHEDULE,
    "train.loss": LOSS,
}
"""The registry behind each config key that names a part."""


def custom_parts(section: str, settings: BaseModel) -> list[Part]:
    """Return the user's parts that one section of a config names, such as "model"."""
    parts = []
    for key, registry in BY_KEY.items():
        key_section, field = key.split(".")
        choice = getattr(settings, field, None)
        if key_section != section or choice is None:
            continue
        if isinstance(choice, str):  # A custom model's name has its options in another key.
            choice = Choice(choice)
        if registry.is_custom(choice.name):
            parts.append(registry.find(choice))
    return parts
