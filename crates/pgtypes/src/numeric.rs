//! The binary form of `numeric`: the count of its digits in base 10,000, the power of the first, the
//! sign, the number of decimals to show, and the digits. Each is two bytes.

use datafusion::arrow::datatypes::i256;

const POSITIVE: u16 = 0;
const NEGATIVE: u16 = 0x4000;
const DECIMALS_PER_DIGIT: i32 = 4;

/// Appends the number that is `unscaled` over ten to the power of `scale`. `unscaled` is decimal text,
/// perhaps with a sign. If `trims_zeros`, the number shows no more decimals than it needs.
pub(crate) fn write(unscaled: &str, scale: i8, trims_zeros: bool, out: &mut Vec<u8>) {
    let magnitude = unscaled.trim_start_matches('-');
    let significant = magnitude.trim_end_matches('0');
    // These are the powers of ten of the first and last decimals that are not zero.
    let highest = magnitude.len() as i32 - 1 - i32::from(scale);
    let lowest = highest + 1 - significant.len() as i32;
    let weight = highest.div_euclid(DECIMALS_PER_DIGIT);
    let last_weight = lowest.div_euclid(DECIMALS_PER_DIGIT);
    let is_zero = significant.is_empty();
    let count = if is_zero { 0 } else { weight - last_weight + 1 };
    let shown = match (trims_zeros, is_zero) {
        (false, _) => i32::from(scale),
        (true, false) => -lowest,
        (true, true) => 0,
    };
    let sign = if unscaled.starts_with('-') { NEGATIVE } else { POSITIVE };
    let first_weight = if is_zero { 0 } else { weight };
    for word in [count as u16, first_weight as u16, sign, shown.max(0) as u16] {
        out.extend(word.to_be_bytes());
    }
    let decimal_at = |power: i32| {
        let index = usize::try_from(highest - power).ok();
        index.and_then(|index| significant.as_bytes().get(index)).map_or(0, |digit| digit - b'0')
    };
    for digit_weight in (0..count).map(|index| weight - index) {
        let powers = (0..DECIMALS_PER_DIGIT).rev().map(|n| digit_weight * DECIMALS_PER_DIGIT + n);
        let digit = powers.fold(0, |sum, power| sum * 10 + u16::from(decimal_at(power)));
        out.extend(digit.to_be_bytes());
    }
}

/// The number times ten to the power of `scale`, unless that is not whole, has more than `precision`
/// digits, or is NaN or infinite.
pub(crate) fn read(bytes: &[u8], precision: u8, scale: i8) -> Option<i256> {
    let (words, []) = bytes.as_chunks::<2>() else { return None };
    let [count, weight, sign, _, digits @ ..] = words else { return None };
    let sign = u16::from_be_bytes(*sign);
    if usize::from(u16::from_be_bytes(*count)) != digits.len()
        || !matches!(sign, POSITIVE | NEGATIVE)
    {
        return None;
    }
    let mut power = i32::from(i16::from_be_bytes(*weight)) * DECIMALS_PER_DIGIT + i32::from(scale);
    let mut sum = i256::ZERO;
    for digit in digits.iter().map(|digit| u16::from_be_bytes(*digit)) {
        if digit != 0 {
            let decimals = digit.ilog10() as i32 + 1;
            if decimals > DECIMALS_PER_DIGIT || power + decimals > i32::from(precision) {
                return None;
            }
            sum = sum.checked_add(times_power_of_ten(digit, power)?)?;
        }
        power -= DECIMALS_PER_DIGIT;
    }
    Some(if sign == NEGATIVE { sum.wrapping_neg() } else { sum })
}

/// `digit` times ten to `power`, if that is whole.
fn times_power_of_ten(digit: u16, power: i32) -> Option<i256> {
    let digit = i128::from(digit);
    match power {
        ..0 => {
            let divisor = 10_i128.checked_pow(power.unsigned_abs())?;
            (digit % divisor == 0).then(|| i256::from_i128(digit / divisor))
        }
        0..=34 => Some(i256::from_i128(digit * 10_i128.pow(power.unsigned_abs()))),
        _ => i256::from_i128(10)
            .checked_pow(power.unsigned_abs())?
            .checked_mul(i256::from_i128(digit)),
    }
}
