"""Exact labels, computed by rasterising the scene into a z-buffer."""
