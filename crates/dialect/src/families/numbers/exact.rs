//! Decimal numbers of up to 76 digits, for converting between text, doubles and Arrow's decimals.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Decimal128Array, Decimal256Array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{
    DataType, Decimal128Type, Decimal256Type, DecimalType, Float64Type, i256,
};
use datafusion::common::{Result, ScalarValue};

use super::digits::{DOUBLE_DIGITS, Rounding, places_for, power_of_ten, round_half_even};

const TEN: i256 = i256::from_i128(10);

/// `units` × 10^-`scale`.
#[derive(Debug, Clone, Copy)]
pub(super) struct Exact {
    pub units: i256,
    pub scale: i32,
}

/// The precision and scale of a decimal type.
pub(super) fn shape_of(data_type: &DataType) -> Option<(u8, i8)> {
    match *data_type {
        DataType::Decimal32(precision, scale)
        | DataType::Decimal64(precision, scale)
        | DataType::Decimal128(precision, scale)
        | DataType::Decimal256(precision, scale) => Some((precision, scale)),
        _ => None,
    }
}

/// The narrower of the two usual decimal types that has this precision, which is at most 76.
pub(super) fn decimal_type(precision: u8, scale: i8) -> DataType {
    if precision <= Decimal128Type::MAX_PRECISION {
        DataType::Decimal128(precision, scale)
    } else {
        DataType::Decimal256(precision.min(Decimal256Type::MAX_PRECISION), scale)
    }
}

impl Exact {
    /// Reads digits with an optional sign, point and exponent. Decimals past 76 digits are dropped.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim_ascii();
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        if whole.is_empty() && fraction.is_empty() {
            return None;
        }
        let mut units = i256::ZERO;
        let mut scale = -i32::from(exponent.parse::<i16>().ok()?);
        for (position, digit) in whole.chars().chain(fraction.chars()).enumerate() {
            let digit = i256::from_i128(digit.to_digit(10)?.into());
            let is_decimal = position >= whole.len();
            if Decimal256Type::is_valid_decimal_precision(units, 75) {
                units = units * TEN + digit;
                scale += i32::from(is_decimal);
            } else if !is_decimal {
                return None;
            }
        }
        Some(Self { units: if mantissa.starts_with('-') { -units } else { units }, scale })
    }

    /// The decimal that `x` prints as, perhaps with more zeros after it.
    pub fn of_double(x: f64) -> Option<Self> {
        if let Some(scale) = places_for(x, DOUBLE_DIGITS) {
            let power = power_of_ten(scale)?;
            let units = round_half_even(x * power);
            if units / power == x {
                return Some(Self { units: i256::from_i128((units as i64).into()), scale });
            }
        }
        Self::parse(&format!("{x:e}"))
    }

    /// The nearest double.
    pub fn to_double(self) -> f64 {
        match (self.units.to_i128(), power_of_ten(self.scale)) {
            (Some(units), Some(power)) if units.unsigned_abs() < 1 << 53 => {
                units as i64 as f64 / power
            }
            (Some(units), _) if units != 0 && (0..=30).contains(&self.scale) => {
                // Ten is five times two, and only the fives need dividing by. The quotient has over
                // 55 bits, so its last can stand for the remainder, and it is rounded just once.
                let shift = units.unsigned_abs().leading_zeros();
                let dividend = units.unsigned_abs() << shift;
                let divisor = 5u128.pow(self.scale as u32);
                let quotient = dividend / divisor;
                let quotient = quotient | u128::from(quotient * divisor != dividend);
                let twos = f64::from_bits(u64::from(1023 - shift - self.scale as u32) << 52);
                quotient as f64 * if units < 0 { -twos } else { twos }
            }
            _ => self.to_string().parse().unwrap_or(f64::NAN),
        }
    }

    /// The same number with `scale` decimal places, or `None` if that takes too many digits.
    pub fn rescale(self, scale: i32, rounding: Rounding) -> Option<Self> {
        let Self { units, .. } = self;
        let shift = scale.abs_diff(self.scale);
        if units == i256::ZERO || shift == 0 {
            return Some(Self { units, scale });
        }
        let power =
            10i128.checked_pow(shift).map(i256::from_i128).or_else(|| TEN.checked_pow(shift));
        if scale > self.scale {
            return Some(Self { units: units.checked_mul(power?)?, scale });
        }
        let power = power.unwrap_or(i256::MAX);
        let kept = match (units.to_i128(), power.to_i128()) {
            (Some(units), Some(power)) => i256::from_i128(units / power),
            _ => units / power,
        };
        let lost = units - kept * power;
        let grows = match rounding {
            Rounding::HalfAwayFromZero => lost.wrapping_abs() >= power - lost.wrapping_abs(),
            Rounding::TowardsZero => false,
            Rounding::Up => lost.is_positive(),
            Rounding::Down => lost.is_negative(),
        };
        Some(Self { units: if grows { kept + lost.signum() } else { kept }, scale })
    }

    /// Whether the two are the same number, whatever their scales.
    pub fn equals(self, other: Self) -> bool {
        let scale = self.scale.max(other.scale);
        let units = |of: Self| Some(of.rescale(scale, Rounding::TowardsZero)?.units);
        units(self) == units(other)
    }

    /// A decimal of just these digits, if they number at most 38.
    pub fn to_scalar(self) -> Option<ScalarValue> {
        let Self { units, scale } = self.rescale(self.scale.max(0), Rounding::TowardsZero)?;
        let units = units.to_i128()?;
        let digits = units.unsigned_abs().checked_ilog10().unwrap_or(0) as i32 + 1;
        let precision = u8::try_from(digits.max(scale)).ok().filter(|&digits| digits <= 38)?;
        Some(ScalarValue::Decimal128(Some(units), precision, scale as i8))
    }
}

impl std::fmt::Display for Exact {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{}e{}", self.units, -self.scale)
    }
}

/// Maps each value of an array of numbers or text. What is not a finite number gives `None`.
pub(super) fn map_exact<T, C: FromIterator<Option<T>>>(
    array: &ArrayRef,
    map: impl Fn(usize, Exact) -> Option<T>,
) -> Result<C> {
    let apply = |(row, value): (usize, Option<Exact>)| map(row, value?);
    let data_type = array.data_type();
    let (precision, scale) = shape_of(data_type).unwrap_or((20, 0));
    let exact = |units| Exact { units, scale: scale.into() };
    Ok(if data_type.is_string() {
        let texts = cast(array, &DataType::Utf8View)?;
        texts
            .as_string_view()
            .iter()
            .map(|text| Exact::parse(text?))
            .enumerate()
            .map(apply)
            .collect()
    } else if data_type.is_floating() {
        let doubles = cast(array, &DataType::Float64)?;
        let doubles = doubles.as_primitive::<Float64Type>().iter();
        doubles.map(|x| Exact::of_double(x?)).enumerate().map(apply).collect()
    } else if let Some(wide) = array.as_primitive_opt::<Decimal256Type>() {
        wide.iter().map(|units| units.map(exact)).enumerate().map(apply).collect()
    } else {
        let narrow = match data_type {
            DataType::Decimal128(..) => Arc::clone(array),
            _ => cast(array, &DataType::Decimal128(precision, scale))?,
        };
        let units = narrow.as_primitive::<Decimal128Type>().iter();
        units.map(|units| units.map(i256::from_i128).map(exact)).enumerate().map(apply).collect()
    })
}

/// Rounds what `map` gives for each value to a decimal type. What does not fit becomes NULL.
pub(super) fn to_decimals(
    array: &ArrayRef,
    (precision, scale): (u8, i8),
    map: impl Fn(usize, Exact) -> Option<Exact>,
) -> Result<ArrayRef> {
    let units = |row, value| {
        let units = map(row, value)?.rescale(scale.into(), Rounding::HalfAwayFromZero)?.units;
        Decimal256Type::is_valid_decimal_precision(units, precision).then_some(units)
    };
    Ok(match decimal_type(precision, scale) {
        narrow @ DataType::Decimal128(..) => {
            let values: Decimal128Array = map_exact(array, |row, x| units(row, x)?.to_i128())?;
            Arc::new(values.with_data_type(narrow))
        }
        wide => Arc::new(map_exact::<_, Decimal256Array>(array, units)?.with_data_type(wide)),
    })
}
