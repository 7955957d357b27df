"""Quality control: checks on each frame, and coverage targets for the whole dataset."""
