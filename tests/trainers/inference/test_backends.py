"""Device selection in ONNX Runtime, with a mock of the CUDA provider."""

import pytest

from synth.errors import InputError
from tests.trainers.square_datasets import draw_squares, write_square_detector
from trainers.inference.backends import CPU_PROVIDER, CUDA_PROVIDER, import_optional
from trainers.inference.detector import open_detector


def mock_cuda_provider(monkeypatch, failure):
    onnxruntime = import_optional("onnxruntime")

    class MockSession(onnxruntime.InferenceSession):
        def __init__(self, model, options, providers, **keywords):
            self.uses_cuda = providers[0][0] == CUDA_PROVIDER
            if self.uses_cuda and failure == "driver":
                raise RuntimeError("CUDA failure 35: CUDA driver version is insufficient")
            super().__init__(model, options, [CPU_PROVIDER], **keywords)

        def get_providers(self):
            return [CUDA_PROVIDER] * (self.uses_cuda and failure != "library") + [CPU_PROVIDER]

        def run(self, *arguments):
            if self.uses_cuda and failure == "kernel":
                raise RuntimeError("no kernel image is available for execution on the device")
            return super().run(*arguments)

    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [CUDA_PROVIDER, CPU_PROVIDER])
    monkeypatch.setattr(onnxruntime, "InferenceSession", MockSession)


@pytest.mark.parametrize("failure", ["driver", "library", "kernel"])
def test_unusable_cuda_gives_a_warning_by_default_and_an_error_on_request(
    tmp_path, monkeypatch, caplog, failure
):
    mock_cuda_provider(monkeypatch, failure)
    detector = open_detector(path := write_square_detector(tmp_path / "m.onnx"))
    assert detector.backend.runtime.endswith("on cpu")
    assert len(detector.detect(draw_squares([(0, 3, 5)]))) == 1
    assert "cannot start CUDA" in caplog.text
    with pytest.raises(InputError, match="--device cuda: ONNX Runtime cannot start CUDA"):
        open_detector(path, "cuda")


@pytest.mark.parametrize(("device", "expected"), [(None, "cuda"), ("cuda:0", "cuda"), ("cpu", "cpu")])
def test_usable_cuda_is_the_default(tmp_path, monkeypatch, device, expected):
    mock_cuda_provider(monkeypatch, failure=None)
    assert open_detector(write_square_detector(tmp_path / "m.onnx"), device).backend.runtime.endswith(
        expected
    )
