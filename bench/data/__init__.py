"""The input files: generated from a seed, or derived from a published package."""
