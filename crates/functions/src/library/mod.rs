//! The functions, one declaration each. Their behaviour follows PostGIS.

mod accessors;
mod constructors;
mod coordinate_systems;
mod encodings;
mod predicates;

/// The modules in the order of the reference page, each with its heading.
pub(crate) const SECTIONS: &[(&str, &str)] = &[
    ("constructors", "Constructors"),
    ("encodings", "Text and binary forms"),
    ("accessors", "Accessors"),
    ("predicates", "Predicates"),
    ("coordinate_systems", "Coordinate systems"),
];
