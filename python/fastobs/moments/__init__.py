"""Means and covariances that accumulate block by block and merge."""
