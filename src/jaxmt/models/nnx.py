"""jaxmt's models as Flax NNX modules."""

from typing import Any

from flax import nnx

from jaxmt.models.base import Params, Seq2Seq
from jaxmt.models.sequences import Ids


class NNXModel(nnx.Module):
    """A model under `nnx.bridge`, whose dropout follows `.train()` and `.eval()`.

    `nnx.bridge.ToNNX` alone can't do that for any Linen module, since `.eval()` only sets
    attributes of NNX modules.

    Args:
        model: The Linen model.
        source: Example source ids, for the weights' shapes.
        target: Example target ids.
        rngs: The streams for the weights and for dropout, such as `nnx.Rngs(0)`.
    """

    def __init__(self, model: Seq2Seq, source: Ids, target: Ids, *, rngs: nnx.Rngs) -> None:
        self.deterministic = False
        self.noise = nnx.Rngs(dropout=rngs.dropout(), noise=rngs.dropout())
        self.bridged = nnx.bridge.ToNNX(model)
        # What the layers sow is not state, so only the weights are kept.
        variables = model.init(rngs.params(), source, target, mutable="params")
        for name, weights in nnx.bridge.variables.linen_vars_to_nnx_attrs(variables).items():
            setattr(self.bridged, name, nnx.data(weights))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Call the model, with dropout unless `.eval()` has turned it off."""
        rngs = nnx.Rngs() if self.deterministic else self.noise
        return self.bridged(*args, rngs=rngs, **kwargs)

    def params(self) -> Params:
        """Return the weights as Linen has them, such as for `jaxmt.decoding.beam_search`."""
        return nnx.to_pure_dict(nnx.state(self.bridged, nnx.Param))
