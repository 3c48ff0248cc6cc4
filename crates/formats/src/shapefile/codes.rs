//! The numbers that the format fixes, for its reader and its writer.

/// What a `.shp` and a `.shx` start with, in big-endian order.
pub const FILE_CODE: u32 = 9994;
/// The length of the header of a `.shp` or a `.shx`.
pub const HEADER_BYTES: u64 = 100;
/// The length of a record's number and size, and of an entry in the `.shx`.
pub const RECORD_HEADER_BYTES: u64 = 8;

pub const NULL: u32 = 0;
pub const POINT: u32 = 1;
pub const POLYLINE: u32 = 3;
pub const POLYGON: u32 = 5;
pub const MULTIPOINT: u32 = 8;
pub const MULTIPATCH: u32 = 31;
/// Added to a shape's type if it has Z, and perhaps M too.
pub const WITH_Z: u32 = 10;
/// Added to a shape's type if it has M but no Z.
pub const WITH_M: u32 = 20;

/// An M below this means "no data".
pub const LEAST_MEASURE: f64 = -1e38;

/// The length of a `.dbf`'s header, and of each field descriptor after it.
pub const DBF_BLOCK_BYTES: usize = 32;
/// The byte after the last field descriptor.
pub const DBF_END_OF_FIELDS: u8 = 0x0d;
/// The byte after the last row, in most files.
pub const DBF_END_OF_FILE: u8 = 0x1a;
