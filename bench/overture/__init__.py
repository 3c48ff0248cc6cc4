"""A mock of Overture Maps, and the time that a city takes to read from it."""
