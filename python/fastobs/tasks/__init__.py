"""Detection tasks: recipes for signal-absent and signal-present images."""
