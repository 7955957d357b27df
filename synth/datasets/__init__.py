"""Annotation types, label file formats and the dataset directory."""
