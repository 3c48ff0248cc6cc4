//! The functions, one declaration each. Their behaviour follows PostGIS.

mod accessors;
mod affine;
mod aggregates;
mod buffers;
mod constructors;
mod coordinate_systems;
mod coverages;
mod discrete_grids;
mod distances;
mod dumps;
mod editors;
mod encodings;
mod geodesy;
mod linear_referencing;
mod measures;
mod overlay;
mod predicates;
mod processing;
mod simplification;
mod tiles;
mod validity;
mod vector_tiles;
mod windows;

/// The modules in the order of the reference page, each with its heading.
pub(crate) const SECTIONS: &[(&str, &str)] = &[
    ("constructors", "Constructors"),
    ("encodings", "Text and binary forms"),
    ("accessors", "Accessors"),
    ("dumps", "Parts and dumps"),
    ("editors", "Editors"),
    ("affine", "Affine transformations"),
    ("validity", "Validity"),
    ("predicates", "Predicates"),
    ("distances", "Distances"),
    ("measures", "Measures"),
    ("overlay", "Overlay"),
    ("buffers", "Buffers"),
    ("simplification", "Simplification"),
    ("processing", "Hulls, triangles and linework"),
    ("linear_referencing", "Linear referencing"),
    ("coverages", "Coverages"),
    ("aggregates", "Aggregates"),
    ("windows", "Clustering and other window functions"),
    ("tiles", "Grids and tiles"),
    ("vector_tiles", "Vector tiles"),
    ("coordinate_systems", "Coordinate systems"),
    ("geodesy", "On the globe"),
    ("discrete_grids", "H3, geohashes and quadkeys"),
];
