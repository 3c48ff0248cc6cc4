//! Ordinates as whole numbers of few bytes, as TWKB and encoded polylines hold them.

use crate::{GeometryError, Result};

/// `ordinate` times `scale`, rounded. The difference of any two of these fits in 64 bits.
#[inline]
pub(crate) fn scaled(ordinate: f64, scale: f64) -> Result<i64> {
    let scaled = (ordinate * scale).round();
    if scaled.abs() < 4e18 {
        return Ok(scaled as i64);
    }
    Err(GeometryError::new(format!("the ordinate {ordinate:?} cannot be held at this precision")))
}

/// Numbers 0, -1, 1, -2 and so on in turn, so that small numbers of either sign stay small.
#[inline]
pub(crate) fn zigzag(number: i64) -> u64 {
    ((number << 1) ^ (number >> 63)).cast_unsigned()
}

/// The inverse of [`zigzag`].
#[inline]
pub(crate) fn unzigzag(code: u64) -> i64 {
    (code >> 1).cast_signed() ^ -(code & 1).cast_signed()
}

/// Gives `push` the number in groups of `BITS`, the lowest first. The next bit says that more follow.
#[inline]
pub(crate) fn write<const BITS: u32>(mut number: u64, mut push: impl FnMut(u8)) {
    while number >> BITS != 0 {
        push((number & ((1 << BITS) - 1)) as u8 | (1 << BITS));
        number >>= BITS;
    }
    push(number as u8);
}

/// The inverse of [`write`]. It is `None` if the number is cut off or has over 64 bits.
#[inline]
pub(crate) fn read<const BITS: u32>(groups: &mut impl Iterator<Item = u8>) -> Option<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(BITS as usize) {
        let group = u64::from(groups.next()?);
        number |= (group & ((1 << BITS) - 1)) << shift;
        if group >> BITS == 0 {
            return Some(number);
        }
    }
    None
}
