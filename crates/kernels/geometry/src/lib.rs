//! Geometry as bytes: views over WKB, text forms, exact predicates and the bridge to GEOS.
//!
//! Inside Craton a geometry is always *canonical WKB*: little-endian, with ISO type codes, no SRID,
//! closed rings and one set of dimensions throughout. [`wkb::read`] and [`text::read`] produce it
//! from what users supply, and [`Geometry`] reads its coordinates in place.
//!
//! ```
//! use craton_geometry::{Geometry, Location, locate, text};
//!
//! let mut wkb = Vec::new();
//! text::read("POLYGON((0 0, 4 0, 0 4, 0 0))", &mut wkb)?;
//! let triangle = Geometry::parse(&wkb)?;
//! assert_eq!(locate::in_area(triangle, [2.0, 2.0]), Location::Boundary);
//! # Ok::<(), craton_geometry::GeometryError>(())
//! ```

mod bounds;
pub mod boxes;
pub mod buffer;
mod byte_order;
pub mod circle;
pub mod construct;
pub mod coverage;
pub mod crossing_direction;
pub mod distance;
mod edge_index;
#[cfg(test)]
mod edge_index_tests;
pub mod edit;
mod error;
pub mod extract;
pub mod geodesy;
pub mod geojson;
pub mod geojson_writer;
pub mod hull;
pub mod interior;
pub mod interrupt;
pub mod limit;
pub mod linear;
pub mod linework;
pub mod locate;
pub mod markup;
pub mod measure;
pub mod median;
mod number;
mod operand;
mod options;
pub mod orientation;
pub mod overlay;
mod point_distance;
pub mod polygon_hull;
pub mod polyline;
mod predicate;
mod predicate_eval;
pub mod proximity;
pub mod sample;
#[cfg(test)]
mod scenes;
pub mod segment;
pub mod sexagesimal;
pub mod space;
pub mod summary;
pub mod svg;
pub mod text;
pub mod tiling;
pub mod topology;
pub mod trajectory;
pub mod twkb;
mod types;
pub mod validity;
mod varint;
mod view;
pub mod wkb;
pub mod wkt;
mod writer;

pub use bounds::{Bounded, Bounds};
pub use byte_order::ByteOrder;
pub use error::{GeometryError, Result};
pub use locate::Location;
pub use operand::{Indexes, Operand};
pub use predicate::Predicate;
pub use types::{Coord, Dimensions, Kind, MAX_NESTING, Xy};
pub use validity::InvalidGeometry;
pub use view::{Coords, Geometry, Members, Rings, Shape, read_header};
pub use writer::{Wkb, WkbWriter};
