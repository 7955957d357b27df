"""The `goat` model, RF-GoatDet: RT-DETR from transformers, and the three blocks that the paper adds."""
