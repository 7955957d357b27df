"""Export of a run to a self-describing ONNX, OpenVINO or Ultralytics model."""
