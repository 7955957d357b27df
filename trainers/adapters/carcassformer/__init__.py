"""The `carcass` model, CarcassFormer: Mask2Former from transformers, with the heads that the paper adds."""
