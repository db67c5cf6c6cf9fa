import os
import subprocess
import sys
import time
from functools import partial

import pytest
import torch
from distributed import LocalCluster

from mfn3d.backend.kernels import THREAD_COUNT
from mfn3d.core.errors import InputError
from mfn3d.execution import cluster as cluster_module
from mfn3d.execution.cluster import Cluster


def test_a_worker_uses_all_cores_and_a_lost_scheduler_is_reported(monkeypatch):
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as local_cluster:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", local_cluster.scheduler_address]
        command += ["--host", "127.0.0.1", "--no-nanny", "--no-dashboard", "--nthreads", "1"]
        environment = os.environ | {"OMP_NUM_THREADS": "1"}  # as Dask's nanny sets it
        worker = subprocess.Popen(command, stderr=subprocess.DEVNULL, env=environment)
        try:
            local_cluster.wait_for_workers(1, 60)
            monkeypatch.setattr(cluster_module, "CONNECT_TIMEOUT_SECONDS", 1)
            with Cluster(local_cluster.scheduler_address) as cluster:
                results = cluster.run_tasks(iter([torch.get_num_threads, partial(time.sleep, 60)]))
                assert next(results) == THREAD_COUNT
                local_cluster.sync(local_cluster.scheduler.close)
                with pytest.raises(InputError, match="connection to the scheduler was lost"):
                    next(results)
        finally:
            worker.kill()
            worker.wait()


def test_a_tls_address_without_a_certificate_is_rejected_before_connecting():
    with pytest.raises(InputError, match="no TLS certificate"), Cluster("tls://127.0.0.1:0"):
        pass
