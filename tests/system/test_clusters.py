"""What the first user of a cluster would meet, as far as one machine can show it."""

import errno
import fcntl
import os
import socket
import subprocess
import sys

import jax
import pytest

import jaxmt
from jaxmt import JaxmtError
from jaxmt.system import hosts
from jaxmt.training.launch import claim


def python(code, **env):
    done = subprocess.run([sys.executable, "-c", code], env={**os.environ, **env}, capture_output=True, text=True)
    return done.stdout + done.stderr


ON_A_GPU = """
import os, jax
from jaxmt.system import runtime
runtime._may_have_gpus, runtime.device_platform = lambda: True, lambda: "gpu"
"""


@pytest.mark.slow
def test_the_determinism_flag_counts_only_if_xla_has_read_it():
    assert "deterministic_ops=true" in python(ON_A_GPU + "runtime.configure(True); print(os.environ['XLA_FLAGS'])")
    late = "jax.numpy.ones(1) + 1; os.environ['XLA_FLAGS'] = runtime.DETERMINISTIC_FLAGS; runtime.configure(True)"
    assert "Restart it with XLA_FLAGS" in python(ON_A_GPU + late)
    in_part = "os.environ['XLA_FLAGS'] = '--xla_gpu_deterministic_ops=true'; jax.numpy.ones(1); runtime.configure(True)"
    assert "Restart it with XLA_FLAGS" in python(ON_A_GPU + in_part)


COMPILE = """
import jax
from jaxmt.system import runtime
runtime.configure()
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
{}
print(jax.jit(lambda x: x * 3 + 1)(2))
"""


@pytest.mark.slow
def test_a_truncated_program_is_replaced(tmp_path):
    assert python(COMPILE.format(""), JAXMT_CACHE=str(tmp_path)) == "7\n"
    (entry,) = tmp_path.glob("compiled/*lambda*")
    entry.write_bytes(entry.read_bytes()[:100])
    assert python(COMPILE.format(""), JAXMT_CACHE=str(tmp_path)) == "7\n" and entry.stat().st_size > 100


@pytest.mark.slow
def test_several_hosts_use_no_private_cache_of_programs(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        connect = f"import jaxmt; jaxmt.connect('127.0.0.1:{probe.getsockname()[1]}', 1, 0); runtime.configure()"
    assert "7\n" in python(COMPILE.format(connect), JAXMT_CACHE=str(tmp_path)) and not list(tmp_path.glob("*/*"))


def test_the_coordinator_listens_where_it_is_told_and_a_private_name_is_named(monkeypatch, caplog):
    calls = []
    monkeypatch.setattr(jax.distributed, "initialize", lambda *a, **k: calls.append(k["coordinator_bind_address"]))
    monkeypatch.setattr(socket, "gethostbyname", lambda name: "127.0.1.1")
    jaxmt.connect("node0:1234", 2, 0)
    assert "node0 means 127.0.1.1" in caplog.text
    caplog.clear()
    monkeypatch.setenv("JAX_COORDINATOR_BIND_ADDRESS", "127.0.0.2:1234")
    jaxmt.connect("node0:1234", 2, 0)
    assert calls == ["node0:1234", "127.0.0.2:1234"] and not caplog.text


@pytest.mark.parametrize(
    ("layout", "node", "task", "more", "share"),
    [
        ("1(x2)", 1, 0, {}, [0, 1, 2, 3]),
        ("4", 0, 3, {}, [3]),
        ("4(x2),2", 2, 1, {}, [2, 3]),
        ("2", 0, 1, {"SLURM_GPUS_ON_NODE": "8"}, [0, 1, 2, 3]),
        ("2", 0, 1, {"SLURM_GPUS_PER_TASK": "1", "CUDA_VISIBLE_DEVICES": "0"}, [0]),
        ("1", 0, 0, {"JAX_LOCAL_DEVICE_IDS": "2"}, None),
    ],
)
def test_slurms_tasks_share_out_all_of_a_nodes_gpus(layout, node, task, more, share):
    env = {"SLURM_STEP_TASKS_PER_NODE": layout, "SLURM_NODEID": str(node), "SLURM_LOCALID": str(task)}
    assert hosts.slurm_gpus({**env, "CUDA_VISIBLE_DEVICES": "4,5,6,7", **more}) == share


def test_idle_gpus_are_counted_and_too_few_are_refused(caplog):
    env = {"SLURM_NODEID": "0", "SLURM_LOCALID": "0", "CUDA_VISIBLE_DEVICES": "0,1,2,3"}
    assert hosts.slurm_gpus({**env, "SLURM_STEP_TASKS_PER_NODE": "3"}) == [0] and "3 of this node's 4" in caplog.text
    with pytest.raises(JaxmtError, match="8 tasks and 4 GPUs"):
        hosts.slurm_gpus({**env, "SLURM_STEP_TASKS_PER_NODE": "8"})


def without_flock(monkeypatch, code):
    def flock(*arguments):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(fcntl, "flock", flock)


@pytest.mark.filterwarnings("ignore")
def test_without_flock_the_marker_of_a_killed_run_is_named(tmp_path, monkeypatch):
    without_flock(monkeypatch, errno.ENOSYS)
    (tmp_path / ".lock").write_text("12345\nanother-node\n")
    with pytest.raises(JaxmtError, match=f"left {tmp_path}/.lock behind: delete it"), claim(tmp_path):
        pass
    (tmp_path / ".lock").unlink()
    with claim(tmp_path):
        assert (tmp_path / ".lock").exists()


def test_a_file_system_that_refuses_locks_is_named(tmp_path, monkeypatch):
    without_flock(monkeypatch, errno.ENOLCK)
    with pytest.raises(JaxmtError, match="refuses locks"), claim(tmp_path):
        pass


def test_a_folder_that_nfs_will_not_delete_hides_no_error(tmp_path):
    with pytest.raises(JaxmtError, match="the first error"), claim(tmp_path / "run"):
        (tmp_path / "run/.nfs0001").touch()
        raise JaxmtError("the first error")
    with claim(tmp_path / "run"):
        assert (tmp_path / "run/.lock").exists()
