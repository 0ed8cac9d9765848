"""Writes the tables of docs/configuration.md from the schema: make docs."""

import json
from pathlib import Path
from typing import Literal, get_args, get_origin

from jaxmt.config import data, model, schema
from jaxmt.config.choice import Choice
from jaxmt.config.teachers import TranslatedBy
from jaxmt.studies.study_file import StudyFile

PAGE = Path(__file__).parents[2] / "docs/configuration.md"
MARK = "<!-- The rest is written from the schema by `make docs`. -->"
SECTIONS = {
    "Top level": schema.Config,
    "`data`": data.DataConfig,
    "A source, under `data.train`, `data.valid` or `data.test`": data.Source,
    "A side that a model writes": TranslatedBy,
    "`tokenizer`": data.TokenizerConfig,
    "`model` with `kind: transformer`, the default": model.TransformerConfig,
    "`model` with `kind: decoder_only`": model.DecoderOnlyConfig,
    "`model` with `kind: recurrent`": model.RecurrentConfig,
    "`model` with `kind: custom`": model.CustomConfig,
    "`train`": schema.TrainConfig,
    "`decode`": schema.DecodeConfig,
    "A study file": StudyFile,
}


def row(key, field):
    value = field.default.source if key == "encoding" else field.default
    value = value.name if isinstance(value, Choice) else value
    default = "required" if field.is_required() else f"`{json.dumps(value).strip(chr(34))}`"
    kinds = [
        kind
        for kind in (field.annotation, *get_args(field.annotation))
        if get_origin(kind) is Literal
    ]
    choices = "".join(
        f" One of {', '.join(f'`{value}`' for value in get_args(kind))}." for kind in kinds
    )
    return f"| `{key}` | {default} | {' '.join(field.description.split())}{choices} |\n"


def decoder_only_note():
    """Name the keys that it lacks, in place of a table that would repeat the Transformer's."""
    keys = model.DecoderOnlyConfig.model_fields
    lacking = [f"`{key}`" for key in model.TransformerConfig.model_fields if key not in keys]
    summary = " ".join(model.DecoderOnlyConfig.__doc__.split())
    return f"{summary} It takes the keys of `kind: transformer`, except {', '.join(lacking)}.\n"


def table(section):
    rows = [row(key, field) for key, field in section.model_fields.items() if field.description]
    return f"| Key | Default | Meaning |\n|---|---|---|\n{''.join(rows)}"


def page():
    text = PAGE.read_text("utf-8").split(MARK)[0] + MARK + "\n"
    for title, section in SECTIONS.items():
        body = decoder_only_note() if section is model.DecoderOnlyConfig else table(section)
        text += f"\n## {title}\n\n{body}"
    return text


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
