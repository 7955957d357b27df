"""Samples a scene from a recipe: its parameters, animals, camera pose and placement."""
