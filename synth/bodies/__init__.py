"""Builds posed, textured animal meshes from species files."""
