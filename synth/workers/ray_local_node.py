"""A process that runs one private Ray node, prints the head's address, and stops it when stdin closes."""

import os
import sys
import tempfile
from contextlib import suppress

import psutil
from ray._private.node import Node
from ray._private.parameter import RayParams

from synth.workers.resources import WORKER_MEMORY_BYTES

OBJECT_STORE_BYTES = 2**28  # small, because samples stay in the store only while in transit


class _NodeWithoutDashboard(Node):
    def start_api_server(self, **_: object) -> None:
        """Do nothing. Ray starts this server even when it is disabled, and it queries cloud metadata."""


def main(cores: str, head_address: str) -> None:
    original_stdout = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    with tempfile.TemporaryDirectory(prefix="herdsynth-", ignore_cleanup_errors=True) as directory:
        os.environ["TMPDIR"] = directory  # so that the files of killed workers are deleted with it
        parameters = RayParams(
            gcs_address=head_address or None,
            num_cpus=int(cores),
            memory=int(int(cores) * WORKER_MEMORY_BYTES),
            object_store_memory=OBJECT_STORE_BYTES,
            resources={"TPU": 0},  # to detect TPUs, Ray would query the cloud metadata service
            temp_dir=directory,  # not the default, where other programs look for a cluster to join
            session_name=None if head_address else "ray",  # Unix socket paths have a length limit
            dashboard_agent_listen_port=0,
            include_log_monitor=False,
            no_monitor=True,
        )
        try:
            node = _NodeWithoutDashboard(parameters, head=not head_address, shutdown_at_exit=False)
            print(node.gcs_address, file=original_stdout, flush=True)
            sys.stdin.read()
        finally:
            children = psutil.Process().children(recursive=True)
            for child in children:
                with suppress(psutil.NoSuchProcess):
                    child.kill()
            psutil.wait_procs(children, timeout=1)


if __name__ == "__main__":
    main(*sys.argv[1:])
