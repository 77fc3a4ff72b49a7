"""Image sets: one interface over arrays, files and recipes."""
