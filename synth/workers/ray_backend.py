"""Workers on the user's Ray cluster, or on a private local one. Nodes need no access to the user's files."""

import hashlib
import io
import logging
import math
import os
import pickle
import secrets
import socket
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, chdir, contextmanager, redirect_stdout, suppress
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from pathlib import Path
from time import monotonic
from typing import Any, Self, override

import numpy as np
import ray
from ray._common.network_utils import parse_address
from ray._private import ray_constants
from ray._raylet import AuthenticationTokenLoader, Config
from ray.exceptions import RayActorError, RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from synth.bodies.anatomy import ModelSource
from synth.bodies.model_import import CONVERTED_SUFFIX, load_converted_model
from synth.errors import InputError, SynthError
from synth.recipes.field_types import UserFile
from synth.versions import get_versions
from synth.workers.context import get_worker_versions, start_blender
from synth.workers.process import (
    MAX_ATTEMPTS_IF_KILLED,
    STARTUP_TIMEOUT_S,
    TaskFailure,
    Worker,
    WorkerActor,
    WorkerConfig,
    unpickle_reply,
)
from synth.workers.resources import PoolConfig, ResourceLimits, WorkerSlot, detect_resource_limits

log = logging.getLogger(__name__)

NODE_POLL_INTERVAL_S = 2
STOP_TIMEOUT_S = 5
CONNECT_TIMEOUT_S = 10
PRIVATE_ENVIRONMENT = {
    # Despite its name, this binds a node to loopback on every OS. Otherwise Ray uses the address of the
    # interface that routes to a public DNS server, and listens on all interfaces.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_worker_niceness": "0",  # by default, Ray's workers have lower priority than other programs
}
_REMOTE_ACTOR = ray.remote(num_cpus=1, max_concurrency=2)(WorkerActor)  # a second thread stops a busy worker

type FileReader = Callable[[], bytes]


class _TaskPickler(pickle.Pickler):
    """Pickles a task with the path of each user file (image, HDRI or model) replaced by a path on the node.

    `files` maps each new path to a function that reads the content to upload.
    """

    def __init__(self, buffer: io.BytesIO, upload_directory: Path) -> None:
        super().__init__(buffer)
        self._upload_directory = upload_directory
        self.files: dict[Path, FileReader] = {}

    @override
    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, ModelSource):
            # Upload the converted arrays, because the model's textures and buffers can be in any directory.
            name = hashlib.sha256(obj.model_dump_json().encode()).hexdigest()[:32] + CONVERTED_SUFFIX
            file = UserFile(self._add_file(name, partial(_serialise_model, obj)), obj.file.digest)
            return obj.model_copy(update={"file": file}).__reduce_ex__(pickle.DEFAULT_PROTOCOL)
        if isinstance(obj, UserFile) and obj.path not in self.files:
            path = self._add_file(obj.digest + obj.path.suffix, lambda: obj.get_verified_path().read_bytes())
            return UserFile, (path, obj.digest)
        return NotImplemented

    def _add_file(self, name: str, read_content: FileReader) -> Path:
        self.files[self._upload_directory / name] = read_content
        return self._upload_directory / name


def _serialise_model(model: ModelSource) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **load_converted_model(model))
    return buffer.getvalue()


@dataclass(frozen=True)
class RayNode:
    name: str
    slot_count: int  # 0 if the node has no CPU, or lacks the requested GPU
    device: str
    gpu_fraction: float  # of one GPU, per worker

    @classmethod
    def from_node_info(cls, info: dict[str, Any], device: str) -> Self:
        """Create a node from an entry of `ray.nodes()`."""
        resources = info["Resources"]
        cores, gpu_count = int(resources.get("CPU", 0)), int(resources.get("GPU", 0)) * (device != "cpu")
        is_suitable = cores and (gpu_count or device in ("cpu", "auto"))
        limits = ResourceLimits(cores, resources.get("memory", 0))
        slots = limits.get_max_workers(gpu_count) if is_suitable else 0
        # Ray fills one GPU before it uses the next, so the largest possible fraction spreads the workers.
        gpu_fraction = math.floor(1000 / math.ceil(slots / gpu_count)) / 1000 if slots and gpu_count else 0
        name = f"{info['NodeManagerHostname']} ({info['NodeManagerAddress']}, id {info['NodeID'][:8]})"
        return cls(name, slots, device if gpu_count else "cpu", gpu_fraction)


class RayWorker:
    """`file_references` maps file names to objects in Ray's store, and is shared by all workers."""

    def __init__(self, slot: WorkerSlot, node: RayNode, file_references: dict[str, Any]) -> None:
        strategy = NodeAffinitySchedulingStrategy(slot.node_id, soft=False)
        actor_class = _REMOTE_ACTOR.options(num_gpus=node.gpu_fraction, scheduling_strategy=strategy)
        self._actor = actor_class.remote(slot.config)
        self._node, self._file_references = node, file_references
        self._upload_directory: Path | None = None
        self._uploaded_paths: set[Path] = set()

    def run_task(self, task: Callable[..., Any], arguments: tuple[Any, ...], timeout_s: float) -> Any:
        try:
            request = self._prepare_request(task, arguments)
            reply = ray.get(self._actor.send_request.remote(request, timeout_s))
        except RayError as error:
            cause = str(error).strip().rpartition("\n")[2]
            if isinstance(error, RayActorError) and error.actor_init_failed:
                raise InputError(f"it cannot run this herdsynth ({cause}). Install it on the node.") from None
            reason = f"Ray lost the worker repeatedly: last on {self._node.name} ({cause})"
            return TaskFailure(reason, MAX_ATTEMPTS_IF_KILLED)
        try:
            return unpickle_reply(reply)
        except OSError as error:
            raise SynthError(f"On node {self._node.name}: {error}. Fix that and run again.") from None

    def _prepare_request(self, task: Callable[..., Any], arguments: tuple[Any, ...]) -> bytes:
        """Pickle the task, and upload the user files that it references."""
        # The first call on the actor blocks until the node has a free CPU.
        self._upload_directory = self._upload_directory or ray.get(self._actor.get_upload_directory.remote())
        buffer = io.BytesIO()
        pickler = _TaskPickler(buffer, self._upload_directory)
        pickler.dump((task, arguments))
        for path in pickler.files.keys() - self._uploaded_paths:
            if path.name not in self._file_references:  # Ray transfers a stored object once per node
                self._file_references[path.name] = ray.put(pickler.files[path]())
            ray.get(self._actor.store_file.remote(path, self._file_references[path.name]))
            self._uploaded_paths.add(path)
        return buffer.getvalue()

    def stop(self) -> None:
        if self._upload_directory:
            with suppress(RayError):
                ray.get(self._actor.stop.remote(), timeout=STOP_TIMEOUT_S)
        ray.kill(self._actor)


class RayBackend:
    """Allocates slots evenly over the cluster's nodes, including nodes that join later."""

    def __init__(self, config: PoolConfig) -> None:
        self._config, self._versions = config, get_versions(config.needs_blender)
        self._live_nodes: dict[str, RayNode] = {}  # by node id, as of the last poll
        self._slot_counts: Counter[str] = Counter()
        self._node_errors: dict[str, Exception] = {}
        self._logged_warnings: set[str] = set()
        self._file_references: dict[str, Any] = {}
        self._last_poll_time = -math.inf

    def allocate_slots(self, task_count: int) -> list[WorkerSlot]:
        if monotonic() - self._last_poll_time < NODE_POLL_INTERVAL_S:
            return []
        self._last_poll_time = monotonic()
        nodes, counts = self._poll_usable_nodes(), self._slot_counts
        free_slots_by_node = [
            [WorkerSlot(WorkerConfig(device=node.device), node_id)] * (node.slot_count - counts[node_id])
            for node_id, node in nodes.items()
        ]
        max_workers = self._config.get_worker_count(capacity=self._config.max_tasks)
        max_new_slots = max_workers - sum(counts[node_id] for node_id in nodes)
        slots = [slot for row in zip_longest(*free_slots_by_node) for slot in row if slot][:max_new_slots]
        counts.update(slot.node_id for slot in slots)
        if slots:
            active_counts = [counts[node_id] for node_id in nodes if node_id in counts]
            log.info("Ray: workers %d, nodes %d.", sum(active_counts), len(active_counts))
        return slots

    def _poll_usable_nodes(self) -> dict[str, RayNode]:
        """Return the nodes that can run workers, and log the nodes that were lost or rejected."""
        errors, device = dict(self._node_errors), self._config.device
        alive_infos = [info for info in ray.nodes() if info["Alive"]]
        nodes = {info["NodeID"]: RayNode.from_node_info(info, device) for info in alive_infos}
        for node_id in self._live_nodes.keys() - nodes.keys():
            log.warning("Node %s was lost. Retrying its frames.", self._live_nodes[node_id].name)
        self._live_nodes = nodes
        usable = {key: node for key, node in nodes.items() if node.slot_count and key not in errors}
        rejections = [f"Node {nodes[key].name} is rejected: {errors[key]}" for key in errors if key in nodes]
        if rejections and not usable:
            is_input_error = all(isinstance(error, InputError) for error in errors.values())
            raise (InputError if is_input_error else SynthError)("\n".join(rejections))
        if not (usable or self._slot_counts) and device not in ("cpu", "auto"):
            raise InputError(f"--device {device}: Ray lists no node with a GPU. Add one, or use cpu.")
        for warning in rejections if usable else ["No Ray node has a usable CPU. Waiting for one to join."]:
            if warning not in self._logged_warnings:
                self._logged_warnings.add(warning)
                log.warning("%s", warning)
        return usable

    def start_worker(self, slot: WorkerSlot) -> Worker:
        if not (node := self._live_nodes.get(slot.node_id)):
            raise SynthError("it has left the cluster.")
        return RayWorker(slot, node, self._file_references)

    def initialise_worker(self, worker: Worker) -> TaskFailure | None:
        needs_blender = self._config.needs_blender
        node_versions = worker.run_task(get_worker_versions, (needs_blender,), STARTUP_TIMEOUT_S)
        if isinstance(node_versions, TaskFailure):
            return node_versions
        if mismatches := [
            f"{name} {node_versions.get(name)} where this machine has {version}"
            for name, version in self._versions.items()
            if node_versions.get(name) != version
        ]:
            raise InputError(f"it has {', and '.join(mismatches)}. Install the same versions on the node.")
        result = worker.run_task(start_blender, (), STARTUP_TIMEOUT_S) if needs_blender else None
        return result if isinstance(result, TaskFailure) else None

    def report_slot_error(self, slot: WorkerSlot, error: Exception) -> None:
        self._node_errors.setdefault(slot.node_id, error)


@contextmanager
def open_ray_backend(address: str, config: PoolConfig) -> Iterator[RayBackend]:
    """Connect to the cluster at `address`, or start a private one for "local"."""
    address = address.strip()
    with ExitStack() as stack:
        stack.enter_context(redirect_stdout(sys.stderr))  # Ray prints warnings, which would corrupt --json
        if not ray.is_initialized():
            if address.lower() == "local":
                cores = config.get_worker_count(detect_resource_limits().get_max_workers())
                stack.enter_context(use_private_environment())
                address = stack.enter_context(run_private_node(cores))
            stack.callback(ray.shutdown)  # only disconnects, because this process did not start the node
            connect_to_cluster(address)
        elif address.lower() != "auto":
            raise InputError('This program is already connected to Ray. Pass ray="auto" to use it.')
        yield RayBackend(config)


def connect_to_cluster(address: str) -> None:
    if address.lower() != "auto":
        _validate_address(address)
    # With the first flag, Ray would route to a public DNS server to find this node's address. With the
    # second, under `uv run`, it would upload the working directory and install packages on every node.
    original_flags = ray_constants.ENABLE_RAY_CLUSTER, ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV
    ray_constants.ENABLE_RAY_CLUSTER = ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = False
    try:
        with chdir(sys.prefix):  # actors import from the working directory, where files could shadow modules
            ray.init(address.lower(), logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, RuntimeError) as error:
        raise InputError(
            f"--ray {address}: {str(error).strip()}\nRun the command on one of the cluster's nodes, "
            "with the cluster's Ray version, Python version and token."
        ) from None
    finally:
        ray_constants.ENABLE_RAY_CLUSTER, ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = original_flags


def _validate_address(address: str) -> None:
    """Fail fast on a malformed or unreachable address, which Ray would retry for minutes."""
    host, port = ("://" not in address and parse_address(address)) or ("", "")
    if not (host and port.isdecimal() and int(port) < 2**16):
        remedy = "Run the command on one of the cluster's nodes."
        raise InputError(f"--ray must be local, auto or the head node's HOST:PORT, not {address!r}. {remedy}")
    try:
        socket.create_connection((host, int(port)), CONNECT_TIMEOUT_S).close()
    except (OSError, UnicodeError) as error:
        remedy = "Use the address that `ray start` printed."
        raise InputError(f"--ray {address}: cannot connect ({error}). {remedy}") from None


@contextmanager
def use_private_environment() -> Iterator[None]:
    """Hide the user's RAY_* variables, which may name another cluster, and require a new random token."""
    token = secrets.token_hex(32)
    original_variables = _replace_ray_variables(PRIVATE_ENVIRONMENT | {"RAY_AUTH_TOKEN": token})
    try:
        yield
    finally:
        _replace_ray_variables(original_variables)


def _replace_ray_variables(variables: Mapping[str, str]) -> dict[str, str]:
    previous = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith("RAY_")}
    os.environ.update(variables)
    Config.initialize("")  # Ray caches its configuration
    AuthenticationTokenLoader.instance().reset_cache()
    return previous


@contextmanager
def run_private_node(cores: int, head_address: str = "") -> Iterator[str]:
    """Run a node on loopback, inside `use_private_environment`, and yield the address of its head node.

    Without `head_address`, the new node is the head.
    """
    command = [sys.executable, "-P", "-m", "synth.workers.ray_local_node", str(cores), head_address]
    with (
        tempfile.TemporaryFile("w+", errors="replace") as log_file,
        # In a new session, so that it can still clean up after a signal to the command's process group.
        subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log_file, start_new_session=True
        ) as process,
    ):
        assert process.stdout
        if not (address := process.stdout.readline().decode().strip()):
            process.wait()
            log_file.seek(0)
            cause = log_file.read().strip().rpartition("\n")[2]
            remedy = "Omit --ray: on one machine it is no faster."
            raise SynthError(f"The local Ray node could not start ({cause}). {remedy}")
        yield address
