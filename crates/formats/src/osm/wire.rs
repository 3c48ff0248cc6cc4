//! Protocol Buffers' wire format, read in place.
//!
//! A block is mostly packed lists of integers. A generated decoder would copy each to a vector of
//! its own, whether or not the query needs it.

/// What is wrong with the bytes of a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Damage(pub &'static str);

pub(super) type Decoded<T> = Result<T, Damage>;

const OVERRUN: Damage = Damage("a value runs past the end of its message");

/// A packed list of variable-length integers.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Varints<'a>(pub &'a [u8]);

impl Varints<'_> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Takes the first integer off the list.
    #[inline(always)]
    pub fn take(&mut self) -> Decoded<u64> {
        let mut value = 0;
        for (index, byte) in self.0.iter().take(10).enumerate() {
            value |= u64::from(byte & 0x7f) << (7 * index);
            if *byte < 0x80 {
                self.0 = &self.0[index + 1..];
                return Ok(value);
            }
        }
        Err(OVERRUN)
    }
}

/// Undoes the zigzag encoding of a signed integer.
#[inline(always)]
pub(super) fn signed(zigzag: u64) -> i64 {
    (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64)
}

/// A packed list of signed integers, each stored as its difference from the one before.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Deltas<'a> {
    differences: Varints<'a>,
    last: i64,
}

impl<'a> Deltas<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { differences: Varints(bytes), last: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.differences.is_empty()
    }

    /// Takes the first integer off the list.
    #[inline(always)]
    pub fn take(&mut self) -> Decoded<i64> {
        self.last = self.last.wrapping_add(signed(self.differences.take()?));
        Ok(self.last)
    }
}

/// The value of one field of a message.
#[derive(Debug, Clone, Copy)]
pub(super) enum Value<'a> {
    Integer(u64),
    Bytes(&'a [u8]),
    /// A value of 4 or 8 bytes, which no field of this format has.
    Fixed,
}

impl<'a> Value<'a> {
    const WRONG_TYPE: Damage = Damage("a field has the wrong type");

    #[inline]
    pub fn integer(self) -> Decoded<u64> {
        let Self::Integer(value) = self else { return Err(Self::WRONG_TYPE) };
        Ok(value)
    }

    #[inline]
    pub fn bytes(self) -> Decoded<&'a [u8]> {
        let Self::Bytes(bytes) = self else { return Err(Self::WRONG_TYPE) };
        Ok(bytes)
    }

    /// Puts the bytes in `slot`. A second value is refused, since it would hide the first.
    #[inline]
    pub fn store_in(self, slot: &mut &'a [u8]) -> Decoded<()> {
        if !slot.is_empty() {
            return Err(Damage("a list is given in several parts"));
        }
        *slot = self.bytes()?;
        Ok(())
    }
}

/// The fields of a message that have yet to be read.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Fields<'a>(Varints<'a>);

impl<'a> Fields<'a> {
    pub fn of(message: &'a [u8]) -> Self {
        Self(Varints(message))
    }

    /// Takes the next field's number and value.
    #[inline(always)]
    pub fn take(&mut self) -> Decoded<Option<(u64, Value<'a>)>> {
        if self.0.is_empty() {
            return Ok(None);
        }
        let key = self.0.take()?;
        let value = match key & 7 {
            0 => Value::Integer(self.0.take()?),
            1 => self.take_bytes(8).map(|_| Value::Fixed)?,
            2 => {
                let length = self.0.take()?;
                Value::Bytes(self.take_bytes(length)?)
            }
            5 => self.take_bytes(4).map(|_| Value::Fixed)?,
            _ => return Err(Damage("a field has no known type")),
        };
        if key >> 3 == 0 {
            return Err(Damage("a field has no number"));
        }
        Ok(Some((key >> 3, value)))
    }

    #[inline]
    fn take_bytes(&mut self, length: u64) -> Decoded<&'a [u8]> {
        let length = usize::try_from(length).map_err(|_| OVERRUN)?;
        self.0.0.split_off(..length).ok_or(OVERRUN)
    }
}
