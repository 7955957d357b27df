"""Importing real labelled images: format detection, repair, quality filters and splits."""
