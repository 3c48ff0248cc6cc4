//! Topology on the sphere: predicates, overlay, validity and hulls of shapes whose edges are great-circle arcs.
//!
//! Positions stay in longitude and latitude. An arc that is not a meridian meets each meridian at most once, so boxes and
//! point location need almost no trigonometry. Every decision rests on which side of an arc a position lies, and
//! that is exact for the degrees as they are written. Which side of a ring is inside follows
//! [`craton_geometry::geodesy`], which has the measures.
//!
//! ```
//! use craton_geometry::{Geometry, Predicate, text};
//! use craton_sphere::Geography;
//!
//! let read = |wkt| {
//!     let mut wkb = Vec::new();
//!     text::read(wkt, &mut wkb)?;
//!     Geography::new(Geometry::parse(&wkb)?)
//! };
//! let across = read("POLYGON((170 -5, -170 -5, -170 5, 170 5, 170 -5))")?;
//! assert!(across.holds(Predicate::Contains, &read("POINT(180 0)")?));
//! # Ok::<(), craton_geometry::GeometryError>(())
//! ```

mod arc;
mod arrangement;
mod bounds;
mod chords;
mod contact;
mod edge_tree;
mod geography;
mod hull;
mod linear;
mod locate;
mod nesting;
mod orientation;
mod overlay;
mod path;
mod position;
mod relate;
mod rings;
mod snap;
mod tessellate;
mod validity;

pub use bounds::bounds_of_vertices;
pub use chords::Chords;
pub use geography::{Geography, bounds};
pub use hull::convex_hull;
pub use linear::{along_geodesics, locate_on_line, simplify};
pub use overlay::{Operand, make_valid, overlay, union_all};
pub use position::canonical;
pub use relate::holds;
pub use tessellate::to_plane;
pub use validity::{Defect, defect};
