//! Every call into GDAL, and through it into PROJ.
//!
//! Nothing links to GDAL. [`Gdal::for_vectors`] and [`Gdal::for_rasters`] load it on first use and
//! look up a table of C functions that have not changed since GDAL 3.6. The rest of this crate wraps
//! those functions in safe types, and knows nothing of SQL.
//!
//! GDAL often reports a failure and then carries on as if it had read everything. So hold an
//! [`ErrorLog`] while you use a [`Dataset`], and check the log as well as each result.
//!
//! ```
//! use craton_gdal::{CoordinateOperation, SpatialRef};
//!
//! let from = SpatialRef::from_code("EPSG", "4326")?;
//! let to = SpatialRef::from_code("EPSG", "32631")?;
//! let mut x = [3.0];
//! let mut y = [0.0];
//! CoordinateOperation::new(&from, &to)?.apply(&mut x, &mut y, &mut []);
//! assert_eq!(x[0].round(), 500_000.0);
//! # Ok::<(), craton_gdal::Error>(())
//! ```
#![allow(unsafe_code)]

mod api;
mod array;
mod band;
mod data_folders;
mod dataset;
mod discovery;
mod driver;
mod error;
mod feature;
mod hdf5;
mod layer;
mod library;
mod linear_wkb;
mod log;
mod memory;
mod spatial_ref;
mod vsi;

pub use array::{Array, Attribute, Group, Number};
pub use band::RasterBand;
pub use dataset::{Dataset, OpenMode};
pub use discovery::{PythonModules, become_sole_user, use_python_modules};
pub use driver::Driver;
pub use error::{Error, Result};
pub use feature::{Feature, FeatureColumn, NewFeature, Time, Value};
pub use hdf5::{Hdf5, Hdf5Reference};
pub use layer::Layer;
pub use library::{Gdal, keep_only_drivers};
pub use linear_wkb::LinearWkb;
pub use log::ErrorLog;
pub use spatial_ref::{CoordinateOperation, SpatialRef, epsg_codes};
pub use vsi::{FileSystem, VirtualFile};
