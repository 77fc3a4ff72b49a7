"""Everything that uses torch, which is imported only when a network is trained or run."""
