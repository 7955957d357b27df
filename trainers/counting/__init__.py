"""Line-crossing counts: video sources, tracking, counting rules and evaluation."""
