"""Code shared by the two DETR-style models, which predict one object for each of a fixed set of queries."""
