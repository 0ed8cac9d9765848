"""Opens a run in a few milliseconds, for a look at hundreds of them."""

from pathlib import Path

import yaml
from ruamel.yaml.resolver import implicit_resolvers

from jaxmt import limits
from jaxmt.config.checking import check
from jaxmt.config.paths import with_absolute_paths
from jaxmt.config.schema import Config
from jaxmt.errors import JaxmtError
from jaxmt.migration.configs import upgraded_settings
from jaxmt.runs.checkpoints import PROGRESS, Progress
from jaxmt.runs.run import Run
from jaxmt.system import storage

_MOST_NESTING_MARKS = 2000
"""libyaml recurses in C, and would crash on a file with far more of `[`, `{` and `-` than this."""


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """This loader follows YAML 1.2, in which `1e-09` is a number and `no` is Norwegian."""

    yaml_implicit_resolvers: dict[str, object] = {}  # noqa: RUF012


for _versions, _tag, _pattern, _first_letters in implicit_resolvers:
    if (1, 2) in _versions:
        _Loader.add_implicit_resolver(_tag, _pattern, _first_letters)


class QuickRun(Run):
    """This reads a run's config through libyaml, and its progress without hashing its weights."""

    def progress(self) -> Progress:
        """Return the progress at the latest checkpoint, or that of step 0 if there is none."""
        steps = self.checkpoints.steps()
        if not steps:
            return Progress()
        return Progress(**storage.read_json(self.checkpoints.path(steps[-1]) / PROGRESS, Progress))

    def _read_config(self, path: Path) -> Config:
        """Read the config ten times as fast as the parser in Python, which explains mistakes."""
        if path.stat().st_size > limits.YAML_BYTES:
            return super()._read_config(path)
        content = path.read_bytes()
        may_have_aliases = b"&" in content
        if may_have_aliases or sum(map(content.count, b"[{-?")) > _MOST_NESTING_MARKS:
            return super()._read_config(path)
        try:
            settings = upgraded_settings(dict(yaml.load(content, _Loader)), path)
            return check(Config, with_absolute_paths(settings, path.parent))
        except (yaml.YAMLError, JaxmtError, TypeError, ValueError, RecursionError):
            return super()._read_config(path)
