import socket
import sys

import pytest
from processes import output_of, run_python, start_python

pytestmark = pytest.mark.cpu_kernels


# JAX has no collectives between processes on Windows. On macOS they need a host name that resolves.
@pytest.mark.skipif(sys.platform != "linux", reason="needs JAX's collectives for Linux")
def test_two_processes():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    workers = [start_python("distributed_worker.py", port, i, JAX_PLATFORMS="cpu") for i in (0, 1)]
    try:
        for worker in workers:
            assert "4 devices agree" in output_of(worker, timeout=200)
    finally:
        for worker in workers:
            worker.kill()


def test_a_second_run_hits_the_compilation_cache(tmp_path):
    settings = {
        "JAX_PLATFORMS": "cpu",
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    assert " 0 cache hits" in run_python("distributed_worker.py", **settings)
    assert " 2 cache hits" in run_python("distributed_worker.py", **settings)
