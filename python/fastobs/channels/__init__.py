"""Channel sets: linear maps from images to a few outputs."""
