"""Pre-training on renders and fine-tuning on real images, shared by all models."""
