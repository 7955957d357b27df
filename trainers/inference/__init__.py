"""Inference with a trained run or an exported model on images and video. Exports do not need torch."""
