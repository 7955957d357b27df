"""A fault-tolerant pool of worker processes, on the local machine or on a Ray cluster."""
