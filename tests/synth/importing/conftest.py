from itertools import count
from types import SimpleNamespace

import pytest

from synth.datasets.folder import open_dataset
from synth.importing.importer import import_dataset


@pytest.fixture(autouse=True)
def isolate_cache(request, tmp_path_factory, monkeypatch):
    """Keep extracted archives out of the cache that renders share."""
    if "rendered" not in request.fixturenames:
        monkeypatch.setenv("HERDSYNTH_CACHE", str(tmp_path_factory.getbasetemp() / "import_cache"))


@pytest.fixture
def source(tmp_path):
    return tmp_path / "farm"


@pytest.fixture
def run_import(tmp_path):
    """Return a function that imports into a new directory and reads the result back."""
    run_indices = count()

    def import_and_read(source, **options):
        out = tmp_path / f"out{next(run_indices)}"
        record = import_dataset(source, out, **options)
        dataset = open_dataset(out)

        def format_diagnostics(kind):
            return "\n".join("{place} | {reason} | {detail}".format(**entry) for entry in record[kind])

        images = {image.path.stem: image for image in dataset.images}
        return SimpleNamespace(
            out=out, record=record, dataset=dataset, images=images, format_diagnostics=format_diagnostics
        )

    return import_and_read
