//! What the bits of a band's pixels mean.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, PrimitiveArray};
use datafusion::arrow::datatypes::{
    ArrowPrimitiveType, DataType, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type,
    Int64Type, UInt8Type, UInt16Type, UInt32Type, UInt64Type,
};

/// The type of a column of pixels: a double, so that `/` never truncates, if one holds them exactly.
pub(crate) fn column_type(stored: &DataType, is_packed: bool, is_raw: bool) -> DataType {
    let is_too_wide = matches!(stored, DataType::Int64 | DataType::UInt64) && !is_packed;
    if is_raw || is_too_wide { stored.clone() } else { DataType::Float64 }
}

#[derive(Debug, Clone)]
pub(crate) struct Band {
    pub data_type: DataType,
    /// The bits that stand for no data.
    pub nodata: Option<u64>,
    /// The range of bits that count as no data: the nodata value, and those that are near enough to
    /// be taken for it.
    missing: Range<u64>,
    /// Whether a mask or an alpha band hides some pixels.
    pub has_mask: bool,
    /// The scale and the offset, which turn a stored pixel into the value that it measures.
    pub scale_and_offset: Option<[f64; 2]>,
}

impl Band {
    /// A band whose every pixel has data.
    pub fn new(data_type: DataType, scale_and_offset: [f64; 2]) -> Self {
        let scale_and_offset =
            Some(scale_and_offset).filter(|scale_and_offset| *scale_and_offset != [1.0, 0.0]);
        Self { data_type, nodata: None, missing: 0..0, has_mask: false, scale_and_offset }
    }

    pub fn set_nodata(&mut self, bits: Option<u64>) {
        self.nodata = bits;
        self.missing = bits.map_or(0..0, |bits| self.bits_near(bits));
    }

    /// Whether some value other than its nodata is taken for that.
    pub fn has_inexact_nodata(&self) -> bool {
        self.missing.end.wrapping_sub(self.missing.start) > 1
    }

    /// The bits that GDAL's masks take for the nodata `bits`. The end wraps to 0 after the greatest.
    ///
    /// Two floats match if they differ by a few steps of a 32-bit float, relative to their sum. So
    /// they also match if that sum overflows, which is how -3.4e38 stands for the least float.
    pub fn bits_near(&self, bits: u64) -> Range<u64> {
        let nodata = self.number(bits).abs();
        let (greatest, greatest_bits) = match self.data_type {
            _ if !nodata.is_normal() => return bits..bits.wrapping_add(1),
            DataType::Float32 => (f32::MAX.into(), f32::MAX.to_bits().into()),
            DataType::Float64 => (f64::MAX, f64::MAX.to_bits()),
            _ => return bits..bits.wrapping_add(1),
        };
        let matches = |bits: u64| {
            let other = self.number(bits).abs();
            let overflows = nodata > greatest / 2.0 && nodata + other > greatest;
            overflows
                || (other - nodata).abs() < 4.0 * f64::from(f32::EPSILON) * nodata.midpoint(other)
        };
        // Among floats of one sign, the bits rise with the magnitude.
        let zero = bits & 1 << (8 * self.pixel_bytes() - 1);
        first_where(zero..bits, matches)..first_where(bits + 1..zero + greatest_bits + 1, |it| {
            !matches(it)
        })
    }

    pub fn pixel_bytes(&self) -> usize {
        self.data_type.primitive_width().unwrap_or(1)
    }

    /// The bits of the pixel that equals `number`, if one does.
    pub fn bits_of(&self, number: f64) -> Option<u64> {
        let bits = match self.data_type {
            // Such a value is often written with too few digits, and may then be just out of range.
            DataType::Float32 if number.is_finite() => {
                return Some(((number as f32).clamp(f32::MIN, f32::MAX) + 0.0).to_bits().into());
            }
            DataType::Float32 => (number as f32).to_bits().into(),
            DataType::Float64 => (number + 0.0).to_bits(),
            _ => number as i128 as u64 & u64::MAX >> (64 - 8 * self.pixel_bytes()),
        };
        (self.number(bits) == number).then_some(bits)
    }

    /// The bits that stand for a pixel's value, the same for both zeros, unless it is no data or NaN.
    #[inline]
    pub fn value_of(&self) -> impl Fn(u64) -> Option<u64> + Copy + use<> {
        let (sign, infinity) = match self.data_type {
            DataType::Float32 => (1 << 31, f32::INFINITY.to_bits().into()),
            DataType::Float64 => (1 << 63, f64::INFINITY.to_bits()),
            _ => (0, u64::MAX),
        };
        let first = self.missing.start;
        let count = self.missing.end.wrapping_sub(first);
        move |bits| {
            let bits = if bits == sign { 0 } else { bits };
            (bits & !sign <= infinity && bits.wrapping_sub(first) >= count).then_some(bits)
        }
    }

    #[inline]
    pub fn number(&self, bits: u64) -> f64 {
        match self.data_type {
            DataType::Float32 => f32::from_bits(bits as u32).into(),
            DataType::Float64 => f64::from_bits(bits),
            DataType::Int8 => (bits as i8).into(),
            DataType::Int16 => (bits as i16).into(),
            DataType::Int32 => (bits as i32).into(),
            DataType::Int64 => bits as i64 as f64,
            _ => bits as f64,
        }
    }

    /// What a pixel measures.
    #[inline]
    pub fn unpacked(&self, bits: u64) -> f64 {
        self.scale_and_offset
            .map_or(self.number(bits), |[scale, offset]| self.number(bits) * scale + offset)
    }

    /// A column of pixels in their own type.
    pub fn array(&self, bits: impl Iterator<Item = Option<u64>>) -> ArrayRef {
        fn of<T: ArrowPrimitiveType>(
            bits: impl Iterator<Item = Option<u64>>,
            value: impl Fn(u64) -> T::Native,
        ) -> ArrayRef {
            Arc::new(bits.map(|bits| bits.map(&value)).collect::<PrimitiveArray<T>>())
        }
        match self.data_type {
            DataType::UInt8 => of::<UInt8Type>(bits, |bits| bits as _),
            DataType::UInt16 => of::<UInt16Type>(bits, |bits| bits as _),
            DataType::UInt32 => of::<UInt32Type>(bits, |bits| bits as _),
            DataType::Int8 => of::<Int8Type>(bits, |bits| bits as _),
            DataType::Int16 => of::<Int16Type>(bits, |bits| bits as _),
            DataType::Int32 => of::<Int32Type>(bits, |bits| bits as _),
            DataType::Int64 => of::<Int64Type>(bits, |bits| bits as _),
            DataType::Float32 => of::<Float32Type>(bits, |bits| f32::from_bits(bits as _)),
            DataType::Float64 => of::<Float64Type>(bits, f64::from_bits),
            _ => of::<UInt64Type>(bits, |bits| bits),
        }
    }
}

/// The first number of `range` from which on `holds` is true, or else its end.
fn first_where(mut range: Range<u64>, holds: impl Fn(u64) -> bool) -> u64 {
    while !range.is_empty() {
        let middle = range.start.midpoint(range.end);
        range = if holds(middle) { range.start..middle } else { middle + 1..range.end };
    }
    range.end
}

/// The type that holds the values of all `types` exactly.
pub(crate) fn common_type<'a>(
    types: impl Iterator<Item = &'a DataType> + Clone,
) -> Option<DataType> {
    let first = types.clone().next().unwrap_or(&DataType::UInt8);
    let all = |holds: fn(&DataType) -> bool| types.clone().all(holds);
    match () {
        () if types.clone().all(|other| other == first) => Some(first.clone()),
        () if all(|it| it.is_integer() && *it != DataType::UInt64) => Some(DataType::Int64),
        () if all(|it| !matches!(it, DataType::Int64 | DataType::UInt64)) => {
            Some(DataType::Float64)
        }
        () => None,
    }
}
