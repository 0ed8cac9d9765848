"""Names for parts, so that a config can use yours without naming any code. jaxmt's own come in the same way."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from jaxmt.config.choice import Choice
from jaxmt.config.plugins import import_plugins
from jaxmt.errors import JaxmtError, suggest
from jaxmt.part import Part, parameters

Registered = TypeVar("Registered", bound=Callable)


class Registry:
    """One kind of part. `reserved` names have a meaning in a config without being parts."""

    def __init__(self, kind: str, reserved: Iterable[str] = ()) -> None:
        self.kind, self.reserved = kind, frozenset(reserved)
        self.built_in: dict[str, Callable] = {}
        self.custom: dict[str, Callable] = {}

    def register(self, name: str) -> Callable[[Registered], Registered]:
        if not isinstance(name, str):
            raise JaxmtError(
                f'Give the part a name for configs to use: @jaxmt.register_{self.kind}("mine").'
            )
        if not self.is_custom(name):
            raise JaxmtError(f"jaxmt has its own {self.kind} named '{name}'. Choose another name.")

        def decorate(part: Registered) -> Registered:
            if not callable(part):
                raise JaxmtError(
                    f"Register a class or function that makes the {self.kind} '{name}', not one made."
                )
            self.custom[name] = part
            return part

        return decorate

    def is_custom(self, name: str) -> bool:
        """Whether it is a user's."""
        return name not in self.built_in and name not in self.reserved

    def find(self, choice: Choice) -> Part:
        """Return the part that a config chooses, with its options."""
        name = choice.name
        options = dict(choice.options)
        if self.is_custom(name) and name not in self.custom:
            import_plugins()
        known = self.built_in | self.custom
        if name not in known:
            raise JaxmtError(
                f"Unknown {self.kind} '{name}'. {suggest(name, {*known, *self.reserved})} If it is your own, name the "
                f"script that calls jaxmt.register_{self.kind} in JAXMT_PLUGINS, "
                "import it first, or install its package."
            )
        part = Part(known[name], **options)
        accepted = set(parameters(part.make)) - {"name", "parent"}
        if (unknown := sorted(options.keys() - accepted)) and not inspect.getfullargspec(
            part.make
        ).varkw:
            raise JaxmtError(
                f"The {self.kind} '{name}' has no option '{unknown[0]}'. {suggest(unknown[0], accepted)}"
            )
        for option in (option for option in options if callable(part.defaults().get(option))):
            raise JaxmtError(
                f"The option '{option}' of '{name}' is a function. Register a part that sets it."
            )
        return part


ATTENTION = Registry("attention", ["none", "local-m", "local-p"])
POSITION_BIAS = Registry("position_bias", ["none"])
FEED_FORWARD = Registry("feed_forward")
NORM = Registry("norm", ["none"])
ENCODER_LAYER = Registry("encoder_layer")
DECODER_LAYER = Registry("decoder_layer")
MODEL = Registry("model")
TOKENIZER = Registry("tokenizer", ["bpe", "unigram", "words", "imported"])
OPTIMIZER = Registry("optimizer")
SCHEDULE = Registry("schedule")
LOSS = Registry("loss")

BY_KEY = {
    "model.scoring": ATTENTION,
    "model.attention": ATTENTION,
    "model.position_bias": POSITION_BIAS,
    "model.feed_forward_block": FEED_FORWARD,
    "model.normalization": NORM,
    "model.encoder_block": ENCODER_LAYER,
    "model.decoder_block": DECODER_LAYER,
    "model.name": MODEL,
    "tokenizer.kind": TOKENIZER,
    "train.optimizer": OPTIMIZER,
    "train.schedule": SCHEDULE,
    "train.loss": LOSS,
}
"""The config keys that name a part."""


def custom_parts(section: str, settings: Any) -> list[Part]:
    """The user's parts that one section of a config names."""
    keys = (key for key in BY_KEY if key.startswith(f"{section}."))
    named = ((BY_KEY[key], getattr(settings, key.partition(".")[2], None)) for key in keys)
    choices = [
        (registry, Choice(x) if isinstance(x, str) else x) for registry, x in named if x is not None
    ]
    return [
        registry.find(choice) for registry, choice in choices if registry.is_custom(choice.name)
    ]
