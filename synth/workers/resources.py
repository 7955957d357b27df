"""The CPU cores and memory available to this process, within cgroup and SLURM limits, and pool sizing."""

import math
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import psutil

from synth.workers.process import WorkerConfig

WORKER_MEMORY_BYTES = 1.5e9
WORKERS_PER_GPU = 4  # a frame is mostly CPU work, so a single worker would leave its GPU idle


@dataclass(frozen=True)
class ResourceLimits:
    cores: int
    memory_bytes: float

    def get_max_workers(self, gpu_count: int = 0) -> int:
        """Return the number of workers that fit, at least 1. `gpu_count` is 0 for CPU rendering."""
        gpu_limit = gpu_count * WORKERS_PER_GPU or self.cores
        return max(1, min(self.cores, int(self.memory_bytes / WORKER_MEMORY_BYTES), gpu_limit))


@dataclass(frozen=True)
class PoolConfig:
    workers: int | None  # None means as many as fit
    max_tasks: int
    device: str
    needs_blender: bool

    def get_worker_count(self, capacity: int) -> int:
        """Return the pool's size on hardware that fits `capacity` workers."""
        return min(self.workers or capacity, self.max_tasks)


@dataclass(frozen=True)
class WorkerSlot:
    """Capacity for one worker at a time. A worker that exits is replaced in the same slot."""

    config: WorkerConfig
    node_id: str = ""


def detect_resource_limits(
    filesystem_root: Path = Path("/"), environment: Mapping[str, str] = os.environ
) -> ResourceLimits:
    # SLURM's variables are read too, because a site may not enforce its allocations through cgroups.
    slurm_cores = _read_slurm_values(environment, "CPUS_PER_TASK", "CPUS_ON_NODE")[:1]
    slurm_mb = _read_slurm_values(environment, "MEM_PER_NODE")
    slurm_mb += [mb * cores for mb in _read_slurm_values(environment, "MEM_PER_CPU") for cores in slurm_cores]
    memory_limits = [*_iter_cgroup_free_bytes(filesystem_root), *(mb * 2**20 for mb in slurm_mb)]
    core_count = getattr(os, "process_cpu_count", os.cpu_count)()  # training also runs on Python 3.12
    return ResourceLimits(
        cores=min([core_count or 1, *_iter_cgroup_core_limits(filesystem_root), *slurm_cores]),
        memory_bytes=min([psutil.virtual_memory().available, *memory_limits]),
    )


def _iter_cgroups(filesystem_root: Path, controller: str) -> Iterator[Path]:
    """Yield this process's cgroups and their ancestors, since a limit on any of them applies."""
    with suppress(OSError):  # only Linux has cgroups
        for line in (filesystem_root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group_path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):  # cgroup v2 lists no controllers
                group = PurePosixPath(group_path.lstrip("/"))
                for ancestor in (group, *group.parents):
                    yield filesystem_root / "sys/fs/cgroup" / controllers / ancestor


def _read_tokens(directory: Path, *file_names: str) -> list[str]:
    """Return the whitespace-separated tokens of those files that exist: cgroup v1 and v2 differ in names."""
    tokens = []
    for file_name in file_names:
        with suppress(OSError):
            tokens += (directory / file_name).read_text().split()
    return tokens


def _iter_cgroup_core_limits(filesystem_root: Path) -> Iterator[int]:
    for group in _iter_cgroups(filesystem_root, "cpu"):
        match _read_tokens(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period] if quota.isdecimal():  # "max" and -1 mean unlimited
                yield math.ceil(int(quota) / int(period))


def _iter_cgroup_free_bytes(filesystem_root: Path) -> Iterator[int]:
    for group in _iter_cgroups(filesystem_root, "memory"):
        for limit in filter(str.isdecimal, _read_tokens(group, "memory.max", "memory.limit_in_bytes")):
            tokens = _read_tokens(group, "memory.stat")
            usage = dict(zip(tokens[::2], tokens[1::2], strict=False))
            # Anonymous memory only: the group's total usage includes the reclaimable page cache.
            yield int(limit) - int(usage.get("anon") or usage.get("total_rss") or 0)


def _read_slurm_values(environment: Mapping[str, str], *names: str) -> list[int]:
    """Return the positive values of the variables SLURM_<name>. A memory value of 0 means unlimited."""
    values = (environment.get(f"SLURM_{name}", "") for name in names)
    return [int(value) for value in values if value.isdecimal() and int(value)]
