import pytest

from tests.trainers.tiny_public_models import mock_model_download


@pytest.fixture(scope="module", autouse=True)
def use_tiny_public_detector():
    with pytest.MonkeyPatch.context() as monkeypatch:
        mock_model_download(monkeypatch)
        yield
