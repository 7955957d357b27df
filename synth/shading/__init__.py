"""Deferred shading: full-resolution surfaces from the z-buffer, multiplied by sparse lighting from Cycles."""
