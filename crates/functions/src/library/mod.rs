//! The functions, one declaration each. Their behaviour follows PostGIS.

mod accessors;
mod affine;
mod aggregates;
mod box_operators;
mod boxes;
mod buffers;
mod constructors;
mod coordinate_systems;
mod coverages;
mod discrete_grids;
mod distances;
mod dumps;
mod editors;
mod encodings;
mod exchange;
mod geodesy;
mod geography;
mod h3_names;
mod linear_referencing;
mod measures;
mod overlay;
mod predicates;
mod processing;
mod reference_systems;
mod simplification;
mod space;
pub(crate) mod statistics;
mod tiles;
mod validity;
mod vector_tiles;
mod windows;

/// The modules in the order of the reference page, each with its heading.
pub(crate) const SECTIONS: &[(&str, &str)] = &[
    ("constructors", "Constructors"),
    ("encodings", "Text and binary forms"),
    ("exchange", "GML, KML, TWKB and polylines"),
    ("accessors", "Accessors"),
    ("boxes", "Boxes"),
    ("dumps", "Parts and dumps"),
    ("editors", "Editors"),
    ("affine", "Affine transformations"),
    ("validity", "Validity"),
    ("predicates", "Predicates"),
    ("box_operators", "Where boxes lie"),
    ("distances", "Distances"),
    ("measures", "Measures"),
    ("space", "Three dimensions and trajectories"),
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
    ("reference_systems", "Definitions of coordinate systems"),
    ("geodesy", "On the globe"),
    ("geography", "Topology and overlay of geography"),
    ("discrete_grids", "H3, S2, geohashes and quadkeys"),
    ("h3_names", "H3 under its own names"),
];
