//! Measures on the sphere and the spheroid.
