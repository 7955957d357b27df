"""Environments (a recipe's `place`) and backdrops, turned into ground, props and lights."""
