//! Swapping large values for tokens, and back.
//!
//! The stash keeps each distinct value once: in memory while its allowance lasts, and then on disk. A
//! token has its column's own type. It ends with the value's number and a random mark, which no client
//! ever sees and so no real value can have.

use std::fmt::Write as _;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use craton_types::GeometryType;
use craton_types::views::{LARGE_BYTES, SLICE_BYTES, as_bytes};
use datafusion::arrow::array::{
    Array, ArrayRef, BinaryViewArray, BinaryViewBuilder, ByteView, make_view,
};
use datafusion::arrow::buffer::Buffer;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::hash_utils::RandomState as FastState;
use datafusion::common::{HashMap, Result, internal_datafusion_err};

use super::allocations::Allocations;
use super::allowance::{Allowance, Grant};
use super::label;
use super::mapped_file::MappedFile;
use crate::anonymous_file::cannot_spill;

/// A value that is only carried is stashed once its repeats add up to this many bytes.
const WORTH_STASHING_BYTES: usize = 64 << 10;
/// The most addresses that are remembered. A value whose address is forgotten is found by its bytes.
const MAX_SIGHTINGS: usize = 1 << 17;
/// About what a value costs in memory, wherever its bytes are.
const ENTRY_BYTES: usize = 160;
const NUMBER_DIGITS: usize = 16;

/// What an operator does with a column. Tokens that serve one use also serve those before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Use {
    /// It only passes the values on. A value that is seldom repeated stays as it is.
    Carries,
    /// It tells equal values from others, so every large value gets a token.
    Equates,
    /// It sorts them. A token then starts with its value's first bytes, which place it among the small
    /// values, and a label, which places it among the large ones that start alike.
    Orders,
}

#[derive(Debug)]
pub(super) struct Stash {
    mark: String,
    allocations: Arc<Allocations>,
    values: Mutex<Values>,
}

#[derive(Debug)]
struct Values {
    entries: Vec<Entry>,
    /// By the hash of a value and its place among the values that have that hash, its number.
    by_content: HashMap<(u64, u32), usize>,
    /// By the hash of their first bytes, the values that have labels, in ascending order.
    by_start: HashMap<u64, Vec<usize>>,
    by_address: HashMap<u128, Sighting>,
    hasher: FastState,
    allowance: Arc<Allowance>,
    /// The allocations that values in memory lie in, by their addresses.
    kept: HashMap<usize, Grant>,
    file: Option<MappedFile>,
}

#[derive(Debug)]
struct Entry {
    bytes: Buffer,
    /// The value's length and first four bytes, as its view has them.
    view: u128,
    /// It is empty until the value is first ordered.
    label: Box<[u32]>,
    was_restored: bool,
}

#[derive(Debug, Default)]
struct Sighting {
    count: usize,
    number: Option<usize>,
}

/// A column with its values back.
pub(super) struct Restored {
    pub column: ArrayRef,
    /// The rows at which a value comes out of the stash for the first time, each with its size.
    pub first_sights: Vec<(usize, usize)>,
}

impl Stash {
    pub fn new(allocations: Arc<Allocations>, allowance: Arc<Allowance>) -> Self {
        let values = Values {
            entries: Vec::new(),
            by_content: HashMap::new(),
            by_start: HashMap::new(),
            by_address: HashMap::new(),
            hasher: FastState::default(),
            allowance,
            kept: HashMap::new(),
            file: None,
        };
        let mark = format!("{:016x}", RandomState::new().hash_one(0));
        Self { mark, allocations, values: Mutex::new(values) }
    }

    fn values(&self) -> MutexGuard<'_, Values> {
        self.values.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The column with tokens in place of its large values.
    pub fn tokens(&self, column: &ArrayRef, usage: Use) -> Result<ArrayRef> {
        self.tokens_from(column, usage, LARGE_BYTES)
    }

    /// The same for the values of at least `least_bytes`. Only [`Self::tokens`] keeps their order.
    pub fn tokens_from(
        &self,
        column: &ArrayRef,
        usage: Use,
        least_bytes: usize,
    ) -> Result<ArrayRef> {
        let is_large = |view: &u128| *view as u32 as usize >= least_bytes;
        let Some(bytes) = as_bytes(column).filter(|bytes| bytes.views().iter().any(is_large))
        else {
            return Ok(Arc::clone(column));
        };
        let keys = self.allocations.keys(&bytes);
        let keys = keys.ok_or_else(|| internal_datafusion_err!("a query has too many buffers"))?;
        let is_large = |row: &usize| bytes.is_valid(*row) && is_large(&bytes.views()[*row]);
        let large_rows: Vec<usize> = (0..bytes.len()).filter(is_large).collect();

        let mut values = self.values();
        if values.by_address.len() > MAX_SIGHTINGS {
            values.by_address.clear();
        }
        large_rows
            .iter()
            .for_each(|row| values.by_address.entry(keys[*row]).or_default().count += 1);
        let mut numbers = vec![None; bytes.len()];
        for row in large_rows {
            let Sighting { count, number } = values.by_address[&keys[row]];
            let is_repeated = count > 1 && count * bytes.value(row).len() >= WORTH_STASHING_BYTES;
            numbers[row] = number;
            if number.is_none() && (is_repeated || usage != Use::Carries) {
                numbers[row] = Some(values.number_of(&bytes, row)?);
                values.by_address.insert(keys[row], Sighting { count, number: numbers[row] });
            }
        }
        if numbers.iter().all(Option::is_none) {
            return Ok(Arc::clone(column));
        }

        // The other values are copied too, so that they do not keep the large ones' buffers.
        let is_text = *column.data_type() == DataType::Utf8View;
        let mut built = BinaryViewBuilder::with_capacity(bytes.len());
        let mut tokens = HashMap::new();
        for (value, number) in bytes.iter().zip(numbers) {
            let (Some(value), Some(number)) = (value, number) else {
                built.append_option(value);
                continue;
            };
            built.append_value(tokens.entry(number).or_insert_with(|| {
                let mut token = match usage {
                    Use::Orders => values.sort_key(number, value, is_text),
                    Use::Carries | Use::Equates => Vec::new(),
                };
                token.extend(format!("{number:0NUMBER_DIGITS$x}{}", self.mark).bytes());
                token
            }));
        }
        Ok(match GeometryType::of(column.data_type()) {
            Some(geometry) => geometry.wrap(built.finish()),
            None if is_text => Arc::new(built.finish().to_string_view()?),
            None => Arc::new(built.finish()),
        })
    }

    fn number_in(&self, token: &[u8]) -> Option<usize> {
        let digits = token.strip_suffix(self.mark.as_bytes())?.last_chunk::<NUMBER_DIGITS>()?;
        usize::from_str_radix(std::str::from_utf8(digits).ok()?, 16).ok()
    }

    /// The inverse of [`Self::tokens`]. All the rows of one value share its bytes.
    #[allow(unsafe_code)]
    pub fn restore(&self, column: &ArrayRef) -> Restored {
        self.allocations.sweep();
        let mut first_sights = Vec::new();
        let is_in_use = !self.values().entries.is_empty();
        let Some(tokens) = as_bytes(column).filter(|_| is_in_use) else {
            return Restored { column: Arc::clone(column), first_sights };
        };
        let mut views = tokens.views().to_vec();
        let mut buffers = tokens.data_buffers().to_vec();
        let mut known = HashMap::new();
        let mut values = self.values();
        for (row, token) in tokens.iter().enumerate() {
            let Some(number) = token.and_then(|token| self.number_in(token)) else { continue };
            views[row] = *known.entry(number).or_insert_with(|| {
                let entry = &mut values.entries[number];
                if !std::mem::replace(&mut entry.was_restored, true) {
                    first_sights.push((row, entry.bytes.len()));
                }
                buffers.push(entry.bytes.clone());
                ByteView::from(entry.view).with_buffer_index(buffers.len() as u32 - 1).as_u128()
            });
        }
        // SAFETY: each view is one that the column had, or spans the whole of its new buffer. A token
        // stands for the very bytes that were in its place, so text is still UTF-8. Arrow's own checks
        // would read every repeat.
        let column: ArrayRef = unsafe {
            let bytes =
                BinaryViewArray::new_unchecked(views.into(), buffers, tokens.nulls().cloned());
            match GeometryType::of(column.data_type()) {
                Some(geometry) => geometry.wrap(bytes),
                None if *column.data_type() == DataType::Utf8View => {
                    Arc::new(bytes.to_string_view_unchecked())
                }
                None => Arc::new(bytes),
            }
        };
        Restored { column, first_sights }
    }

    /// Notes that restored values of this logical size are being passed on, and may be read.
    pub fn will_read(&self, bytes: usize) {
        // Most of a larger size is repeats, and releasing pages for each batch of those is enough.
        self.values().will_read(bytes.min(2 * SLICE_BYTES));
    }
}

impl Values {
    fn will_read(&mut self, bytes: usize) {
        self.file.iter_mut().for_each(|file| file.will_read(bytes));
    }

    /// The number of the value in `row`, which is added if it is new.
    fn number_of(&mut self, column: &BinaryViewArray, row: usize) -> Result<usize> {
        let value = column.value(row);
        let mut key = (self.hasher.hash_one(value), 0);
        while let Some(&number) = self.by_content.get(&key) {
            self.will_read(value.len());
            if self.entries[number].bytes.as_slice() == value {
                return Ok(number);
            }
            key.1 += 1;
        }
        let view = ByteView::from(column.views()[row]);
        let source = &column.data_buffers()[view.buffer_index as usize];
        let bytes = if self.keep(source) {
            source.slice_with_length(view.offset as usize, value.len())
        } else {
            self.write(value).map_err(cannot_spill)?
        };
        let view = make_view(value, 0, 0);
        self.entries.push(Entry { bytes, view, label: Box::default(), was_restored: false });
        self.allowance.charge(ENTRY_BYTES);
        self.by_content.insert(key, self.entries.len() - 1);
        Ok(self.entries.len() - 1)
    }

    /// Whether the allowance covers the whole allocation of which `source` is a part.
    fn keep(&mut self, source: &Buffer) -> bool {
        let address = source.data_ptr().addr().get();
        if !self.kept.contains_key(&address) {
            let Some(grant) = self.allowance.grant(source.capacity().max(source.len())) else {
                return false;
            };
            self.kept.insert(address, grant);
        }
        true
    }

    fn write(&mut self, value: &[u8]) -> std::io::Result<Buffer> {
        match &mut self.file {
            Some(file) => file.append(value),
            None => self.file.insert(MappedFile::new()?).append(value),
        }
    }

    /// Bytes that sort among those of other large values, and among small values, as `value` does.
    fn sort_key(&mut self, number: usize, value: &[u8], is_text: bool) -> Vec<u8> {
        if self.entries[number].label.is_empty() {
            self.label(number, value);
        }
        let is_within_character = |byte: &&u8| is_text && **byte & 0xC0 == 0x80;
        let end = LARGE_BYTES + value[LARGE_BYTES..].iter().take_while(is_within_character).count();
        let mut label = String::new();
        for digit in &self.entries[number].label {
            let _ = write!(label, "{digit:08x}");
        }
        // The last byte sorts before any digit, so a label comes before its own extensions.
        [&value[..end], label.as_bytes(), b" "].concat()
    }

    fn label(&mut self, number: usize, value: &[u8]) {
        let start = self.hasher.hash_one(&value[..LARGE_BYTES]);
        let mut alike = self.by_start.remove(&start).unwrap_or_default();
        let place = alike.partition_point(|other| {
            self.will_read(value.len());
            self.entries[*other].bytes.as_slice() < value
        });
        let label_at = |place: Option<usize>| {
            place.and_then(|place| alike.get(place)).map_or(&[][..], |it| &self.entries[*it].label)
        };
        let label = label::between(label_at(place.checked_sub(1)), label_at(Some(place)));
        self.entries[number].label = label.into();
        alike.insert(place, number);
        self.by_start.insert(start, alike);
    }
}

#[cfg(test)]
mod tests {
    use datafusion::arrow::array::{AsArray, StringViewArray};
    use datafusion::arrow::compute::sort;
    use datafusion::execution::memory_pool::{GreedyMemoryPool, MemoryPool};

    use super::*;

    #[test]
    fn tokens_sort_and_compare_as_their_values_do_in_memory_and_on_disk() {
        let text = |n: usize| {
            let start = ["", "a"][n % 2].to_owned() + &"é".repeat(LARGE_BYTES / 2 - 2 + n % 5);
            (!n.is_multiple_of(17)).then(|| start + ["", " ", "0", "z", "zz", "é", "\0"][n % 7])
        };
        let texts: ArrayRef = Arc::new((0..300).map(text).collect::<StringViewArray>());
        for limit in [0, 1 << 30] {
            let pool: Arc<dyn MemoryPool> = Arc::new(GreedyMemoryPool::new(limit));
            let stash = Stash::new(Arc::default(), Allowance::new("a test", &pool));
            let sorted = sort(&stash.tokens(&texts, Use::Orders).unwrap(), None).unwrap();
            assert_eq!(&stash.restore(&sorted).column, &sort(&texts, None).unwrap());
            assert_eq!(stash.values().file.is_some(), limit == 0);

            let tokens = stash.tokens(&texts, Use::Equates).unwrap();
            let rows: Vec<_> = texts.as_string_view().iter().zip(tokens.as_string_view()).collect();
            assert!(rows.iter().all(|a| rows.iter().all(|b| (a.0 == b.0) == (a.1 == b.1))));
            assert!(rows.iter().all(|(_, token)| token.is_none_or(|it| it.len() < LARGE_BYTES)));
        }
    }
}
