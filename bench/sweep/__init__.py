"""Times every function that a peer has, run as `python -m bench.sweep`."""
