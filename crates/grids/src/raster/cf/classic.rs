//! The length that the header of a classic NetCDF file promises.
//!
//! The NetCDF library reads zeros beyond the end of such a file, and reports nothing. The header has
//! three lists: of dimensions, of attributes and of variables. Its numbers are big-endian.

use std::io::{self, BufReader, ErrorKind, Read, Seek};

use craton_storage::StoredFile;
use datafusion::common::Result;

use crate::raster::damage;

/// Refuses a local file of one of the classic formats if it is cut off. Any other passes.
pub(crate) fn check_length(file: &StoredFile) -> Result<()> {
    let Some(handle) = file.open_local()? else { return Ok(()) };
    let mut bytes = BufReader::new(handle);
    let mut magic = [0; 4];
    let is_read = bytes.read_exact(&mut magic).is_ok();
    let (true, [b'C', b'D', b'F', version @ (1 | 2 | 5)]) = (is_read, magic) else { return Ok(()) };
    match (Header { bytes, version }).length() {
        Ok(length) => damage::check_length(file, length),
        Err(_) => Err(damage::damaged(file, "its header cannot be read")),
    }
}

struct Header<R> {
    bytes: BufReader<R>,
    version: u8,
}

/// Where the values of a variable begin, and their bytes in all or in one record.
struct Extent {
    begin: u64,
    bytes: u64,
    has_records: bool,
}

fn padded(bytes: u64) -> u64 {
    bytes.checked_next_multiple_of(4).unwrap_or(u64::MAX)
}

impl<R: Read + Seek> Header<R> {
    /// Where the last value ends.
    fn length(&mut self) -> io::Result<u64> {
        let mut records = self.count()?;
        // A file that was written as a stream does not count its records.
        if records == if self.version == 5 { u64::MAX } else { u32::MAX.into() } {
            records = 0;
        }
        let dimensions = self.list(Self::count)?;
        self.skip_attributes()?;
        let variables = self.list(|header| header.variable(&dimensions))?;
        let in_record: Vec<u64> =
            variables.iter().filter(|it| it.has_records).map(|it| it.bytes).collect();
        let record_bytes = match in_record[..] {
            [only] => only,
            _ => in_record.into_iter().map(padded).fold(0, u64::saturating_add),
        };
        let end = |variable: &Extent| {
            let earlier = if variable.has_records { records.checked_sub(1)? } else { 0 };
            let start = variable.begin.saturating_add(earlier.saturating_mul(record_bytes));
            Some(start.saturating_add(variable.bytes))
        };
        Ok(variables.iter().filter_map(end).max().unwrap_or(0))
    }

    fn variable(&mut self, dimensions: &[u64]) -> io::Result<Extent> {
        let mut cells: u64 = 1;
        let mut has_records = false;
        for _ in 0..self.count()? {
            match dimensions.get(self.count()? as usize).ok_or(ErrorKind::InvalidData)? {
                0 => has_records = true,
                length => cells = cells.saturating_mul(*length),
            }
        }
        self.skip_attributes()?;
        let bytes = cells.saturating_mul(self.type_bytes()?);
        // The stated size is not to be trusted above 4 GiB.
        self.count()?;
        let begin = self.number(if self.version == 1 { 4 } else { 8 })?;
        Ok(Extent { begin, bytes, has_records })
    }

    fn skip_attributes(&mut self) -> io::Result<()> {
        let skipped = self.list(|header| {
            let bytes = header.type_bytes()?.saturating_mul(header.count()?);
            header.skip(bytes)
        });
        skipped.map(drop)
    }

    /// A list has a tag and a count, and each of its items begins with a name.
    fn list<T>(&mut self, item: impl Fn(&mut Self) -> io::Result<T>) -> io::Result<Vec<T>> {
        self.number(4)?;
        let mut items = Vec::new();
        for _ in 0..self.count()? {
            match self.count()? {
                0 => return Err(ErrorKind::InvalidData.into()),
                name_bytes => self.skip(name_bytes)?,
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn type_bytes(&mut self) -> io::Result<u64> {
        match self.number(4)? {
            1 | 2 | 7 => Ok(1),
            3 | 8 => Ok(2),
            4 | 5 | 9 => Ok(4),
            6 | 10 | 11 => Ok(8),
            _ => Err(ErrorKind::InvalidData.into()),
        }
    }

    fn count(&mut self) -> io::Result<u64> {
        self.number(if self.version == 5 { 8 } else { 4 })
    }

    fn number(&mut self, bytes: usize) -> io::Result<u64> {
        let mut number = [0; 8];
        self.bytes.read_exact(&mut number[8 - bytes..])?;
        Ok(u64::from_be_bytes(number))
    }

    fn skip(&mut self, bytes: u64) -> io::Result<()> {
        self.bytes.seek_relative(padded(bytes).try_into().map_err(io::Error::other)?)
    }
}
