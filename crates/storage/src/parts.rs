//! The names of the files in a folder that Craton writes.
//!
//! A name is `part-`, some digits and an extension. The digits of an appended file start with the
//! *stamp* of its append, so that no two appends use one name and later rows sort later.

use std::hash::{BuildHasher, RandomState};
use std::time::SystemTime;

/// The prefix of each file's name, which a number follows.
pub const PART: &str = "part-";
/// The fewest digits of the number in a file's name.
pub const DIGITS: usize = 5;

/// A stamp is the time in microseconds, and a random number.
const TIME_DIGITS: usize = 16;
const RANDOM_DIGITS: usize = 6;

fn number_of(name: &str) -> Option<&str> {
    let (number, _) = name.strip_prefix(PART)?.split_once('.')?;
    (number.len() >= DIGITS && number.bytes().all(|byte| byte.is_ascii_digit())).then_some(number)
}

/// Whether a file is named like the ones written here. No other files are ever removed.
pub fn is_part(name: &str) -> bool {
    number_of(name).is_some()
}

/// The stamp of the append that wrote a file, if one did.
pub(crate) fn stamp_of(name: &str) -> Option<&str> {
    number_of(name)?.get(..TIME_DIGITS + RANDOM_DIGITS)
}

pub(crate) fn new_stamp() -> String {
    let time = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    let random = RandomState::new().hash_one(time) % 10_u64.pow(RANDOM_DIGITS as u32);
    format!("{:0TIME_DIGITS$}{random:0RANDOM_DIGITS$}", time.as_micros())
}
