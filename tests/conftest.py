import gc
import os
import tempfile
from importlib.metadata import version
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings
from support import project

# One cache for all workers and the processes that they start, and never the user's own.
if "PYTEST_XDIST_WORKER" not in os.environ:
    _cache = tempfile.TemporaryDirectory(prefix="jaxmt-tests-")
    os.environ["JAXMT_CACHE"] = os.environ.get("JAXMT_TEST_CACHE", _cache.name)
    os.environ["JAXMT_STATE"] = str(Path(_cache.name) / "state")
os.environ |= {
    "JAX_PLATFORMS": "cpu",
    "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}
# The tests' time goes into compiling tiny models.
# These flags hurry the code generator; XLA's own passes still run.
os.environ["XLA_FLAGS"] = (
    "--xla_backend_optimization_level=0 --xla_cpu_parallel_codegen_split_count=1"
)
if version("jaxlib").startswith("0.10."):
    os.environ["XLA_FLAGS"] += " --xla_cpu_use_fusion_emitters=false"

# Tracing makes millions of objects that live on, and Python would scan them again and again.
gc.set_threshold(200_000, 50, 100)
os.environ |= {
    "FLAX_PROFILE": "false",
    "JAX_TRACEBACK_IN_LOCATIONS_LIMIT": "0",
    "OPENBLAS_NUM_THREADS": "1",
}

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "corpora" in item.fixturenames:
            item.add_marker("slow")


@pytest.fixture(scope="session", autouse=True)
def compilation_cache():
    from jaxmt.system import runtime

    runtime.configure()
    runtime.keep_freed_memory()


@pytest.fixture(scope="module", autouse=True)
def room_for_programs():
    from jaxmt.system.compiled import unload_programs_if_many

    unload_programs_if_many()


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """`shared(name, build)` is a folder built once for all workers. Tests must not change it."""
    root = tmp_path_factory.getbasetemp()
    root = root.parent if "PYTEST_XDIST_WORKER" in os.environ else root

    def get(name, build):
        with FileLock(root / f"{name}.lock"):
            if not (root / f"{name}.done").exists():
                build(root / name)
                (root / f"{name}.done").touch()
        return root / name

    return get


@pytest.fixture(scope="session")
def files(shared):
    """A small corpus, with transformer.yaml and recurrent.yaml beside it."""
    return shared("files", project.write)


@pytest.fixture(scope="session")
def trained(shared, files):
    """`trained(kind)` is the folder of an undisturbed run."""
    import jaxmt

    return lambda kind="transformer": shared(
        f"run-{kind}", lambda out: jaxmt.train(files / f"{kind}.yaml", out)
    )


@pytest.fixture(scope="session")
def untrained(trained):
    """`untrained(name, ...)` translates with the real tokenizer and random weights."""
    from support.architectures import tiny

    import jaxmt

    run = jaxmt.Run(trained())

    def translator(*names):
        models, params = zip(*(tiny(name, run.tokenizer.size) for name in names), strict=True)
        return jaxmt.Translator(models, params, run.tokenizer, run.config.decode)

    return translator


@pytest.fixture(params=["transformer", "recurrent"])
def kind(request):
    return request.param


@pytest.fixture
def custom_parts(monkeypatch):
    """What a test registers is gone after it."""
    from jaxmt.config.registry import BY_KEY, FILTER, METRIC

    for registry in (*BY_KEY.values(), FILTER, METRIC):
        monkeypatch.setattr(registry, "custom", {})


@pytest.fixture
def corpora():
    if not (Path(os.environ.get("JAXMT_DATA", "/nowhere")) / "multi30k").is_dir():
        pytest.skip("JAXMT_DATA has no corpora")
    return Path(os.environ["JAXMT_DATA"]).absolute()
