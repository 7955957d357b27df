"""Detection metrics, significance tests and evaluation reports. No module here imports torch."""
