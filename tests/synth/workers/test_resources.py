from types import SimpleNamespace

import pytest

from synth.workers.pool import LocalBackend
from synth.workers.resources import PoolConfig, ResourceLimits, detect_resource_limits

GB = 10**9


@pytest.fixture(autouse=True)
def large_machine(monkeypatch):
    monkeypatch.setattr("os.process_cpu_count", lambda: 64)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=256 * GB))


CGROUP_CASES = {
    "no cgroups": ("", {}, ResourceLimits(64, 256 * GB)),
    "version 2, unlimited": (
        "0::/",
        {"cpu.max": "max 100000", "memory.max": "max"},
        ResourceLimits(64, 256 * GB),
    ),
    "version 2, page cache is not counted": (
        "0::/",
        {"cpu.max": "250000 100000", "memory.max": 8 * GB, "memory.stat": f"anon {GB}\nfile {6 * GB}"},
        ResourceLimits(3, 7 * GB),
    ),
    "version 2, limit on an ancestor group": (
        "0::/slurm/job_7/step_0",
        {
            "slurm/job_7/step_0/memory.max": "max",
            "slurm/job_7/memory.max": 6 * GB,
            "slurm/cpu.max": "400000 100000",
        },
        ResourceLimits(4, 6 * GB),
    ),
    "version 1, group mounted as the root": (
        "5:memory:/docker/ab12\n3:cpu,cpuacct:/docker/ab12\n2:cpuset:/\n0::/",
        {
            "cpu,cpuacct/cpu.cfs_quota_us": 200000,
            "cpu,cpuacct/cpu.cfs_period_us": 100000,
            "memory/memory.limit_in_bytes": 4 * GB,
            "memory/memory.stat": f"rss 5\ntotal_rss {GB}",
        },
        ResourceLimits(2, 3 * GB),
    ),
    "version 1, unlimited": (
        "5:memory:/\n3:cpu:/",
        {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000, "memory/memory.limit_in_bytes": 2**63},
        ResourceLimits(64, 256 * GB),
    ),
}


@pytest.mark.parametrize("case", CGROUP_CASES)
def test_cgroup_limits_cores_and_memory(tmp_path, case):
    cgroup_list, files, expected = CGROUP_CASES[case]
    cgroup_files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (cgroup_files | {"proc/self/cgroup": cgroup_list}).items() if cgroup_list else ():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert detect_resource_limits(tmp_path, {}) == expected


@pytest.mark.parametrize(
    ("allocation", "expected"),
    [
        ({"CPUS_PER_TASK": 8, "CPUS_ON_NODE": 32, "MEM_PER_NODE": 4096}, ResourceLimits(8, 2**32)),
        ({"CPUS_ON_NODE": 4, "MEM_PER_CPU": 1024}, ResourceLimits(4, 2**32)),
        ({"CPUS_ON_NODE": 4, "MEM_PER_NODE": 0}, ResourceLimits(4, 256 * GB)),
    ],
)
def test_slurm_variables_limit_cores_and_memory(tmp_path, allocation, expected):
    assert (
        detect_resource_limits(tmp_path, {f"SLURM_{name}": str(value) for name, value in allocation.items()})
        == expected
    )


@pytest.mark.parametrize(
    ("cores", "gb", "gpus", "workers"),
    [(8, 64, 0, 8), (8, 5, 0, 3), (8, 1, 0, 1), (64, 256, 2, 8), (2, 64, 4, 2)],
)
def test_worker_count_fits_cores_memory_and_gpus(cores, gb, gpus, workers):
    assert ResourceLimits(cores, gb * GB).get_max_workers(gpus) == workers


def test_gpu_count_from_first_worker_sets_slot_count(monkeypatch):
    monkeypatch.setattr("synth.workers.pool.detect_resource_limits", lambda: ResourceLimits(64, 256 * GB))
    backend = LocalBackend(PoolConfig(None, 1000, "auto", needs_blender=True))
    slots = backend.allocate_slots(1)
    backend.initialise_worker(SimpleNamespace(run_task=lambda *_: ["Card (optix)"] * 2))
    assert [slot.config.worker_index for slot in slots + backend.allocate_slots(1000)] == list(range(8))
