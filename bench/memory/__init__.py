"""Queries whose data is larger than the memory limit."""
