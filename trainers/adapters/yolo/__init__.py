"""The `goose` model: Ultralytics' layers and loss, trained by our own loop.

Ultralytics receives only tensors, never paths, so it cannot read or write the user's files. It decides on
first import whether it may use the network, install packages and write settings, so it is imported here.
"""

import os
from importlib import import_module
from tempfile import TemporaryDirectory


def _import_ultralytics_offline() -> None:
    original_environment = dict(os.environ)
    overrides = {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_VERBOSE": "false"}
    with TemporaryDirectory(prefix="herdsynth-") as config_directory:
        import_module("torch")  # first, because Ultralytics would limit it to one thread
        os.environ.update(overrides, YOLO_CONFIG_DIR=config_directory)
        try:
            import_module("ultralytics.nn.tasks")
        finally:
            for name in (*overrides, "YOLO_CONFIG_DIR", "OMP_NUM_THREADS"):
                os.environ.pop(name, None)
                if name in original_environment:
                    os.environ[name] = original_environment[name]


_import_ultralytics_offline()
