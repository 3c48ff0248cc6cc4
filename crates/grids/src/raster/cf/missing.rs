//! Which stored values of a variable stand for no data.

use std::ops::Range;

use craton_raster::Pixel;
use datafusion::arrow::datatypes::DataType;

use super::attributes::Attributes;
use crate::raster::band::Band;

/// What NetCDF leaves in cells that were never written. Any byte may be data, so bytes have none.
fn default_fill(stored: &DataType) -> Option<&'static str> {
    Some(match stored {
        DataType::Int16 => "-32767",
        DataType::UInt16 => "65535",
        DataType::Int32 => "-2147483647",
        DataType::UInt32 => "4294967295",
        DataType::Int64 => "-9223372036854775806",
        DataType::UInt64 => "18446744073709551614",
        DataType::Float32 | DataType::Float64 => "9.969209968386869e36",
        _ => return None,
    })
}

/// The rules that go beyond the one nodata value of a [`Band`].
#[derive(Debug, Clone)]
pub(super) struct Missing {
    /// The bits of the further values that stand for no data.
    fills: Vec<Range<u64>>,
    /// The least and the greatest valid value, as they are stored.
    valid: [f64; 2],
    /// The bits that the band takes for no data.
    replacement: u64,
}

/// What the format of a file adds to a variable's own attributes.
pub(super) struct Defaults {
    /// The type whose default fill applies if the variable names none.
    pub filled_as: Option<DataType>,
    pub nodata: Option<String>,
    /// A coordinate is never missing, so a valid range that it exceeds is only a stale note.
    pub heeds_valid_range: bool,
    /// Longitudes are often moved between -180 to 180 and 0 to 360 without their valid range.
    pub is_longitude: bool,
}

impl Missing {
    /// Gives `band` its nodata value, and returns the rules that remain, if any do.
    pub fn of(attributes: Attributes<'_>, defaults: Defaults, band: &mut Band) -> Option<Self> {
        let mut words = attributes.words("_FillValue");
        if words.is_empty() {
            words.extend(defaults.filled_as.as_ref().and_then(default_fill).map(str::to_owned));
        }
        words.extend(attributes.words("missing_value"));
        words.extend(defaults.nodata);
        let words = words.iter().flat_map(|text| text.split([' ', ',']));
        let mut fills: Vec<u64> = words.filter_map(|word| bits_of_word(band, word)).collect();
        fills.dedup();

        let mut valid = [f64::NEG_INFINITY, f64::INFINITY];
        if defaults.heeds_valid_range {
            valid = valid_range(attributes, band).unwrap_or(valid);
        }
        if defaults.is_longitude {
            let [scale, offset] = band.scale_and_offset.unwrap_or([1.0, 0.0]);
            for degrees in [-180.0_f64, 360.0] {
                let stored = ((degrees - offset) / scale).round();
                if band.bits_of(stored).is_some() {
                    valid = [valid[0].min(stored), valid[1].max(stored)];
                }
            }
        }
        let invalid = if band.data_type.is_floating() {
            let nan = f64::NAN.to_bits() >> (64 - 8 * band.pixel_bytes());
            valid.iter().any(|end| end.is_finite()).then_some(nan)
        } else {
            let beyond = [valid[0].ceil() - 1.0, valid[1].floor() + 1.0];
            beyond.into_iter().find_map(|number| band.bits_of(number))
        };
        let replacement = fills.first().copied().or(invalid)?;
        band.set_nodata(Some(replacement));
        let fills: Vec<_> = fills.iter().skip(1).map(|bits| band.bits_near(*bits)).collect();
        (invalid.is_some() || !fills.is_empty()).then_some(Self { fills, valid, replacement })
    }

    /// Replaces each missing value with the band's nodata.
    pub fn apply<T: Pixel + TryFrom<u64>>(&self, band: &Band, pixels: &mut [T]) {
        let Ok(replacement) = T::try_from(self.replacement) else { return };
        let [least, most] = self.valid;
        for pixel in pixels {
            let bits = (*pixel).into();
            let number = band.number(bits);
            let is_among =
                |it: &Range<u64>| bits.wrapping_sub(it.start) < it.end.wrapping_sub(it.start);
            if number < least || number > most || self.fills.iter().any(is_among) {
                *pixel = replacement;
            }
        }
    }
}

/// The classic formats have no unsigned types, so the attributes of unsigned values may be negative.
fn unsigned(band: &Band, number: f64) -> f64 {
    let count = 256_f64.powi(band.pixel_bytes() as i32);
    let is_wrapped = band.data_type.is_unsigned_integer() && (-count / 2.0..0.0).contains(&number);
    if is_wrapped { number + count } else { number }
}

fn bits_of_word(band: &Band, word: &str) -> Option<u64> {
    match band.data_type {
        DataType::Int64 if word.parse::<i64>().is_ok() => word.parse().ok().map(i64::cast_unsigned),
        DataType::UInt64 if word.parse::<u64>().is_ok() => word.parse().ok(),
        _ => band.bits_of(unsigned(band, word.parse().ok()?)),
    }
}

fn valid_range(attributes: Attributes<'_>, band: &Band) -> Option<[f64; 2]> {
    let mut range = attributes.numbers("valid_range").try_into().unwrap_or_else(|_| {
        let least = attributes.number("valid_min").unwrap_or(f64::NEG_INFINITY);
        [least, attributes.number("valid_max").unwrap_or(f64::INFINITY)]
    });
    let is_floating =
        ["valid_range", "valid_min", "valid_max"].iter().any(|name| attributes.is_floating(name));
    if let Some([scale, offset]) = band.scale_and_offset
        && is_floating
        && band.data_type.is_integer()
    {
        // A range in the type of the unpacked values is one of those.
        let [a, b] = range.map(|end| ((end - offset) / scale).round());
        range = if scale < 0.0 { [b, a] } else { [a, b] };
    } else if band.data_type == DataType::Float32 {
        range = range.map(|end| f64::from(end as f32));
    } else if range[1] < 0.0 {
        range = range.map(|end| unsigned(band, end));
    }
    (range[0] <= range[1]).then_some(range)
}
