"""Any model's weights as one safetensors file."""

from pathlib import Path

from jaxmt.config import dump_config
from jaxmt.models.base import Params
from jaxmt.runs.checkpoints import named_leaves
from jaxmt.runs.run import Run


def write_safetensors(run: Run, params: Params, folder: Path) -> None:
    from safetensors.numpy import save_file

    save_file(named_leaves(params, "."), folder / "model.safetensors")
    # Without the data section: its paths are nobody else's business.
    (folder / "config.yaml").write_text(dump_config(run.config, only=("tokenizer", "model", "decode")), "utf-8")
