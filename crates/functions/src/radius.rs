//! Reading and checking the radius of a distance condition.

use craton_types::parse_length;
use datafusion::arrow::array::{Array, ArrayRef, AsArray, Float64Array};
use datafusion::arrow::compute::{CastOptions, cast, cast_with_options};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, exec_err};

use crate::declare::is_text;

/// No two longitudes or latitudes are further apart than this many degrees, in any useful sense.
const MAX_DEGREES: f64 = 180.0;

/// What the radius of a distance condition must be.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RadiusRule {
    /// Not negative.
    Length,
    /// Not negative, and not too large to be degrees.
    Degrees,
    /// Any number. The radius comes from a comparison, which is tested again on the pairs found.
    Compared,
}

impl RadiusRule {
    /// Every rule.
    pub const ALL: [Self; 3] = [Self::Length, Self::Degrees, Self::Compared];

    /// Reads numbers, or text with a unit as metres. NULL stays NULL.
    pub fn read(self, radii: &ArrayRef) -> Result<Float64Array> {
        let radii: Float64Array = if is_text(radii.data_type()) {
            let texts = cast(radii, &DataType::Utf8View)?;
            texts
                .as_string_view()
                .iter()
                .map(|text| text.map(parse_length).transpose())
                .collect::<Result<_>>()?
        } else {
            let strict = CastOptions { safe: false, ..CastOptions::default() };
            cast_with_options(radii, &DataType::Float64, &strict)?.as_primitive().clone()
        };
        if self == Self::Compared {
            // SQL ranks NaN above every number.
            return Ok(
                radii.unary(|radius: f64| if radius.is_nan() { f64::INFINITY } else { radius })
            );
        }
        radii.iter().flatten().try_for_each(|radius| self.check(radius))?;
        Ok(radii)
    }

    /// Refuses a radius that breaks the rule.
    pub fn check(self, radius: f64) -> Result<()> {
        match self {
            Self::Length | Self::Degrees if radius < 0.0 || radius.is_nan() => {
                exec_err!("the distance must be zero or more, not {radius}")
            }
            Self::Degrees if radius > MAX_DEGREES => exec_err!(
                "the distance {radius} would be in degrees, since the CRS is longitude and latitude\n\
                 help: for metres on the ground, write ST_DWithin(a, b, '{radius} m')"
            ),
            _ => Ok(()),
        }
    }
}
