"""A quick estimate of sim-to-real transfer: a small detection head on frozen ImageNet features."""
