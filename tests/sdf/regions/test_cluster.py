import os
import subprocess
import sys

import numpy as np
import pytest
from clouds import sample_sphere
from distributed import Client, LocalCluster

import mfn3d
from mfn3d.cli import run
from mfn3d.execution import cluster as cluster_module
from mfn3d.execution import resources as resources_module


@pytest.fixture
def cluster():
    """A real scheduler, and two worker processes that nothing restarts."""
    with (
        LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as local,
        Client(local) as client,
    ):
        command = [sys.executable, "-m", "distributed.cli.dask_worker", local.scheduler_address]
        command += ["--host", "127.0.0.1", "--no-nanny", "--no-dashboard", "--nthreads", "1"]
        workers = [subprocess.Popen(command, stderr=subprocess.DEVNULL) for _ in range(2)]
        try:
            client.wait_for_workers(2, 60)
            yield client, workers
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


def test_two_workers_of_which_one_is_killed_give_the_surface_of_one_process(cluster):
    client, workers = cluster
    scan = sample_sphere(30_000).add_noise(1e-3)
    local_resources, cluster_resources = mfn3d.Resources(), mfn3d.Resources(cluster=client.scheduler.address)
    local_resources.capacity = cluster_resources.capacity = 8000
    pids = client.run(os.getpid)

    def kill_busiest_worker(stage, _):
        if stage.startswith("Fitting: region 2"):
            busiest_worker = max(client.processing().items(), key=lambda item: len(item[1]))[0]
            next(worker for worker in workers if worker.pid == pids[busiest_worker]).kill()

    mesh = mfn3d.fit_sdf(*scan, resources=cluster_resources, progress=kill_busiest_worker).mesh()
    expected = mfn3d.fit_sdf(*scan, resources=local_resources).mesh()
    assert sorted(worker.poll() is None for worker in workers) == [False, True]
    assert (mesh.is_watertight, mesh.euler_number) == (True, 2)
    assert mesh.vertices.shape == expected.vertices.shape
    assert np.allclose(mesh.vertices, expected.vertices, atol=1e-4)


def test_the_command_names_a_cluster_without_workers_and_leaves_work_to_resume(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cluster_module, "CONNECT_TIMEOUT_SECONDS", 1)
    monkeypatch.setattr(resources_module, "MIN_REGION_POINT_COUNT", 3000)
    np.save("sphere.npy", np.hstack(sample_sphere(9000)))
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as local:
        assert run(["fit-sdf", "sphere.npy", "--cluster", local.scheduler_address]) == 1
    assert "no scheduler with a worker" in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["sphere-sdf.glb.mfn3d-work", "sphere.npy"]

    monkeypatch.setattr(resources_module, "BYTES_PER_POINT", 50_000)
    assert run(["fit-sdf", "sphere.npy", "--memory", "1GB"]) == 0
    assert "regions" in capsys.readouterr().out
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "sphere-sdf.glb",
        "sphere-sdf.mfn3d",
        "sphere.npy",
    ]
