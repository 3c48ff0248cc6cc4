//! The functions, one declaration each. Their behaviour follows PostGIS.

mod accessors;
mod constructors;
mod coordinate_systems;
mod discrete_grids;
mod distances;
mod encodings;
mod geodesy;
mod predicates;

/// The modules in the order of the reference page, each with its heading.
pub(crate) const SECTIONS: &[(&str, &str)] = &[
    ("constructors", "Constructors"),
    ("encodings", "Text and binary forms"),
    ("accessors", "Accessors"),
    ("predicates", "Predicates"),
    ("distances", "Distances"),
    ("coordinate_systems", "Coordinate systems"),
    ("geodesy", "On the globe"),
    ("discrete_grids", "H3, geohashes and quadkeys"),
];
