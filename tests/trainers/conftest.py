import pytest


@pytest.fixture(scope="module")
def register_stub_model():
    from tests.trainers.stub_mask_model import STUB_MODEL_PATH  # it loads torch
    from trainers.adapters import MODELS

    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(MODELS, "carcass", STUB_MODEL_PATH)
        yield
