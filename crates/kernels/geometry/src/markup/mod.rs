//! Geometry as XML: GML 2, GML 3 and KML.

mod element;
mod reader;
mod writer;

pub use reader::{first_srs_name, read_gml, read_kml};
pub use writer::{Language, Markup, check_prefix};
