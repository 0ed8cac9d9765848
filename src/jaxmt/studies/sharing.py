"""Gives one config to a run that several variants share, since they differ only after training."""

from jaxmt.config import Config
from jaxmt.studies.identity import short_hash, training_settings, weights_of
from jaxmt.studies.spec import Study


class SharedRuns:
    """Groups a study's configs by their training."""

    def __init__(self, study: Study) -> None:
        self._groups: dict[str, list[Config]] = {}
        entries = sorted(study.entries.values(), key=lambda entry: bool(entry.ensemble))
        for entry in entries:
            for _, config in entry.candidates:
                self._groups.setdefault(_group_of(config), []).append(config)

    def config_of_run(self, written: Config, config: Config) -> Config:
        """Return `config`, which is `written` with its inputs filled in, as its run has it.

        The run decodes as its first unmasked variant does, and keeps the weights that any needs.
        """
        users = self._groups[_group_of(written)]
        owner = min(users, key=lambda user: bool(user.decode.mask_heads))
        weights = {weights_of(user) for user in users}
        keep = {name for user in users for name in user.train.keep}
        if len(weights) > 1:
            keep |= weights
        update = {"keep": tuple(sorted(keep)), "init_from": config.train.init_from}
        train = owner.train.model_copy(update=update)
        return config.model_copy(update={"train": train, "decode": owner.decode})


def _group_of(config: Config) -> str:
    data = [config.data.train, config.data.valid, config.data.test]
    inputs = repr([*data, config.train.init_from, config.tokenizer.pinned])
    return short_hash([config.model.kind, training_settings(config), inputs])
