import copy
import hashlib

import pytest

from trainers.exporting import converters


@pytest.fixture(scope="module", autouse=True)
def cache_traced_graphs():
    """Trace each network once. That takes seconds, and is the same for every format and precision."""
    trace_network, graphs = converters.trace_network, {}

    def trace_once(network, metadata, batched):
        weights = b"".join(tensor.numpy().tobytes() for tensor in network.state_dict().values())
        key = hashlib.sha256(weights).digest(), metadata.tiling.input_px, metadata.needs_nms, batched
        if key not in graphs:
            graphs[key] = trace_network(network, metadata, batched)
        return copy.deepcopy(graphs[key])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(converters, "trace_network", trace_once)
        yield
