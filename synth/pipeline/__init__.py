"""The commands that generate datasets: render, preview, inspect, merge and nightly."""
