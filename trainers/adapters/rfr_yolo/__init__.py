"""The `cow` model, RFR-YOLO: YOLO11n with RsiConv, FMSDA and RepGRFPN blocks."""

import trainers.adapters.yolo  # noqa: F401 (imports Ultralytics in offline mode)
