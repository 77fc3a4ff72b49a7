"""Studies: grids of tasks, observers, training sizes and repeats."""
