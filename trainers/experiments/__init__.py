"""Training experiments: real-only against sim-only and sim+real, and the ablations of the papers."""
