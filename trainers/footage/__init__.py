"""Sampling diverse frames from unlabelled images and video, without the frames that are held out."""
