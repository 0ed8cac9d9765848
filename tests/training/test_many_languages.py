"""One model for several languages, from its config to its translations."""

import pytest
from support.project import cli, outcome, pair_file, short_pairs

import jaxmt
from jaxmt.config.yaml import dump_yaml

PAIRS = short_pairs(1010)
SHOUTED = [(english, french.upper()) for english, french in PAIRS]


class Crash(Exception):
    pass


def crash_after_first_checkpoint(event):
    if event.step > 40:
        raise Crash


@pytest.mark.slow
def test_a_model_writes_the_language_that_it_is_asked_for_and_resumes_exactly(tmp_path):
    def source(name, pairs, target):
        return pair_file(tmp_path / name, pairs, languages=["en", target])

    settings = {
        "data": {
            "train": [source("a", PAIRS[:900], "fr"), source("b", SHOUTED[900:1000], "loud")],
            "valid": [source("c", PAIRS[1000:], "fr"), source("d", SHOUTED[1000:], "loud")],
            "test": source("e", SHOUTED[1000:], "loud"),
            "temperature": 2,
        },
        "tokenizer": {"vocab_size": 700},
        "model": {"layers": 1, "width": 32, "heads": 2},
        "train": {
            "steps": 160,
            "batch_tokens": 384,
            "checkpoint_every": 40,
            "log_every": 10,
            "learning_rate": 0.01,
        },
        "decode": {"beam": 1},
    }
    config = tmp_path / "config.yaml"
    config.write_text(dump_yaml(settings))
    log = cli("train", config, "--out", tmp_path / "run").stderr
    table = {line.split()[0]: line.split()[1:3] for line in log.splitlines() if "%" in line}
    assert (table["en-fr"], table["en-loud"]) == (["900", "75.0%"], ["100", "25.0%"])

    # The run alone knows its languages.
    english = "".join(f"{source}\n" for source, _ in PAIRS[1000:])
    for language, has_its_case in [("fr", str.islower), ("loud", str.isupper)]:
        output = cli("translate", tmp_path / "run", "--to", language, text=english).stdout
        assert sum(has_its_case(line[1:]) for line in output.splitlines()) >= 9
    for options in [(), ("--to", "de")]:
        refusal = cli("translate", tmp_path / "run", *options, text=english, status=1)
        assert "fr, loud" in refusal.stderr and not refusal.stdout

    with pytest.raises(Crash):
        jaxmt.train(config, tmp_path / "resumed", callbacks=[crash_after_first_checkpoint])
    jaxmt.train(config, tmp_path / "resumed")
    assert outcome(tmp_path / "resumed") == outcome(tmp_path / "run")
