"""Observers: `fit` on images, then `scores`, higher for signal present."""
