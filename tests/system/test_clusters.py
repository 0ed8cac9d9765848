"""What the first user of a cluster would meet, as far as one machine can show it."""

import errno
import fcntl
import os
import socket
import subprocess
import sys

import jax
import pytest
from jax._src.clusters import ClusterEnv, SlurmCluster
from support.project import cli_process

import jaxmt
from jaxmt import JaxmtError
from jaxmt.lifecycle.claim import claim
from jaxmt.system import hosts


def python(code, **env):
    done = subprocess.run(
        [sys.executable, "-c", code], env={**os.environ, **env}, capture_output=True, text=True
    )
    return done.stdout + done.stderr


ON_A_GPU = """
import os, jax
from jaxmt.system import runtime
runtime._may_have_gpus, runtime.device_platform = lambda: True, lambda: "gpu"
"""


@pytest.mark.slow
def test_the_determinism_flag_counts_only_if_xla_has_read_it():
    assert "deterministic_ops=true" in python(
        ON_A_GPU + "runtime.configure(True); print(os.environ['XLA_FLAGS'])"
    )
    late = "jax.numpy.ones(1) + 1; os.environ['XLA_FLAGS'] = runtime.DETERMINISTIC_FLAGS; "
    late += "runtime.configure(True)"
    assert "Restart it with XLA_FLAGS" in python(ON_A_GPU + late)
    in_part = "os.environ['XLA_FLAGS'] = '--xla_gpu_deterministic_ops=true'; "
    in_part += "jax.numpy.ones(1); runtime.configure(True)"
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
    assert (
        python(COMPILE.format(""), JAXMT_CACHE=str(tmp_path)) == "7\n"
        and entry.stat().st_size > 100
    )


@pytest.mark.slow
def test_several_hosts_use_no_private_cache_of_programs(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    connect = f"import jaxmt; jaxmt.connect('{address}', 1, 0); runtime.configure()"
    assert "7\n" in python(COMPILE.format(connect), JAXMT_CACHE=str(tmp_path)) and not list(
        tmp_path.glob("*/*")
    )


@pytest.fixture
def bind_addresses(monkeypatch):
    """Collect the addresses at which JAX is told to listen. The name node0 means 127.0.0.1."""
    addresses = []
    resolve = socket.getaddrinfo
    monkeypatch.setattr(
        jax.distributed,
        "initialize",
        lambda *a, **k: addresses.append(k["coordinator_bind_address"]),
    )
    monkeypatch.setattr(socket, "gethostbyname", lambda name: "127.0.0.1")
    monkeypatch.setattr(
        socket, "getaddrinfo", lambda name, port, **k: resolve("127.0.0.1", port, **k)
    )
    return addresses


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.fixture
def slurm(monkeypatch, port):
    """Mock the first of two Slurm tasks, and turn off the detection of every other cluster."""
    monkeypatch.setattr(ClusterEnv, "_cluster_types", [SlurmCluster])
    for name in [name for name in os.environ if name.startswith(("SLURM_", "JAX_COORDINATOR_"))]:
        monkeypatch.delenv(name)
    job = {
        "JOB_ID": "7",
        "STEP_NODELIST": "node[0-1]",
        "NTASKS": "2",
        "PROCID": "0",
        "LOCALID": "0",
    }
    for name, value in job.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    monkeypatch.setenv("JAX_COORDINATOR_PORT", str(port))


def test_the_coordinator_listens_where_it_is_told_and_a_private_name_is_named(
    bind_addresses, port, monkeypatch, caplog
):
    jaxmt.connect(f"node0:{port}", 2, 0)
    assert "node0 means 127.0.0.1" in caplog.text
    caplog.clear()
    monkeypatch.setenv("JAX_COORDINATOR_BIND_ADDRESS", f"127.0.0.1:{port}")
    jaxmt.connect(f"node0:{port}", 2, 0)
    assert bind_addresses == [f"node0:{port}", f"127.0.0.1:{port}"]
    assert not caplog.text


def test_a_detected_coordinator_listens_only_where_the_others_look(
    slurm, bind_addresses, port, monkeypatch, caplog
):
    jaxmt.connect(detect=True)
    assert bind_addresses == [f"node0:{port}"]
    assert "node0 means 127.0.0.1" in caplog.text
    monkeypatch.delenv("SLURM_JOB_ID")
    with pytest.raises(JaxmtError, match="No cluster was found"):
        jaxmt.connect(detect=True)


def test_a_port_in_use_is_refused_by_host_0_alone(slurm, bind_addresses, port):
    with socket.create_server(("127.0.0.1", port)):
        with pytest.raises(JaxmtError, match=f"in use at 127.0.0.1:{port}"):
            jaxmt.connect(f"127.0.0.1:{port}", 2, 0)
        with pytest.raises(JaxmtError, match="JAX_COORDINATOR_PORT"):
            jaxmt.connect(detect=True)
        assert not bind_addresses
        jaxmt.connect(f"127.0.0.1:{port}", 2, 1)


@pytest.mark.slow
def test_a_port_in_use_ends_the_command_with_a_message(files, port, tmp_path):
    options = "--coordinator", f"127.0.0.1:{port}", "--hosts", 2, "--host-id", 0
    with socket.create_server(("127.0.0.1", port)):
        result = cli_process(
            "train", files / "transformer.yaml", "--out", tmp_path, *options, status=1
        )
    assert "port is in use" in result.stderr


@pytest.mark.parametrize("address", ["node0", "node0:http", "node0:70000", ":1234"])
def test_a_coordinator_needs_a_name_and_a_port(bind_addresses, address):
    with pytest.raises(JaxmtError, match="is not ADDRESS:PORT"):
        jaxmt.connect(address, 2, 1)


def test_another_machines_address_is_refused_by_host_0(bind_addresses, port, monkeypatch):
    def refuse(*arguments, **options):
        raise OSError(errno.EADDRNOTAVAIL, os.strerror(errno.EADDRNOTAVAIL))

    monkeypatch.setattr(socket, "create_server", refuse)
    with pytest.raises(JaxmtError, match="one of its own addresses"):
        jaxmt.connect(f"node0:{port}", 2, 0)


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
    env = {
        "SLURM_STEP_TASKS_PER_NODE": layout,
        "SLURM_NODEID": str(node),
        "SLURM_LOCALID": str(task),
    }
    assert hosts.slurm_gpus({**env, "CUDA_VISIBLE_DEVICES": "4,5,6,7", **more}) == share


def test_idle_gpus_are_counted_and_too_few_are_refused(caplog):
    env = {"SLURM_NODEID": "0", "SLURM_LOCALID": "0", "CUDA_VISIBLE_DEVICES": "0,1,2,3"}
    assert (
        hosts.slurm_gpus({**env, "SLURM_STEP_TASKS_PER_NODE": "3"}) == [0]
        and "3 of this node's 4" in caplog.text
    )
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
    with (
        pytest.raises(JaxmtError, match=f"left {tmp_path}/.lock behind: delete it"),
        claim(tmp_path),
    ):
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
