"""Video animation: animals that walk along a lane or hang from a conveyor."""
