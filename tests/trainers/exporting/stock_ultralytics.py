"""Running an export in unmodified Ultralytics, offline and without telemetry."""

from importlib import import_module

import numpy as np

from synth.datasets.masks import decode_mask
from trainers.inference.backends import import_optional


def load_in_ultralytics(path, **options):
    import_module("trainers.adapters.yolo")  # imports Ultralytics offline
    for library in ("onnxruntime", "openvino"):
        import_optional(library)  # disables telemetry
    return import_module("ultralytics").YOLO(path, **options)


def predict_in_ultralytics(path, rgb, **options):
    model = load_in_ultralytics(path)
    [result] = model(np.ascontiguousarray(rgb[..., ::-1]), device="cpu", retina_masks=True, **options)
    return result


def assert_same_detections(result, expected, score_tolerance=1e-3):
    """Compare Ultralytics' `result` with our `expected` detections, to 0.5 px."""
    if expected.oriented_boxes is None:
        boxes, coordinates, expected_coordinates = result.boxes, result.boxes.xyxy, expected.boxes
    else:  # sorted, since the libraries start at different corners
        boxes = result.obb
        coordinates, expected_coordinates = (
            np.sort(corners, axis=1).reshape(-1, 8) for corners in (boxes.xyxyxyxy, expected.oriented_boxes)
        )
    assert len(boxes) == len(expected) > 0
    errors = np.abs(expected_coordinates[:, None] - np.asarray(coordinates)).max(axis=2)
    order = errors.argmin(axis=1)
    assert errors.min(axis=1).max() <= 0.5
    np.testing.assert_allclose(boxes.conf[order], expected.scores, atol=score_tolerance)
    assert boxes.cls[order].tolist() == expected.classes.tolist()
    if expected.keypoints is not None:
        keypoints = result.keypoints.data[order].numpy()
        np.testing.assert_allclose(keypoints, expected.keypoints[..., : keypoints.shape[2]], atol=0.05)
    if expected.masks is not None:
        masks = np.array(list(map(decode_mask, expected.masks)), bool)
        other_masks = result.masks.data[order].numpy().astype(bool)
        # Ultralytics rounds a crop's edges up, not to the nearest pixel, and interpolates the logits twice.
        interiors = np.zeros_like(masks)
        for interior, (left, top, right, bottom) in zip(interiors, expected.boxes.astype(int), strict=True):
            interior[top + 1 : bottom, left + 1 : right] = True
        assert 0.05 < masks[interiors].mean() < 0.95
        assert (masks != other_masks)[interiors].mean() < 0.015
