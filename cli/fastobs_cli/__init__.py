"""The fastobs command: parse, call the public API, print."""
