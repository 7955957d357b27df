"""Speed and memory, as ratios within one run. See docs/results.md."""
