//! The bytes of every group in one buffer, with no allocation for a group.

use datafusion::arrow::array::LargeBinaryArray;
use datafusion::arrow::buffer::OffsetBuffer;

/// Bytes are appended as they come, and brought together by group only when they are taken.
#[derive(Debug, Clone, Default)]
pub(super) struct GroupStore {
    bytes: Vec<u8>,
    /// The group and the length of each run of `bytes`.
    runs: Vec<(u32, u32)>,
    pub group_count: usize,
}

impl GroupStore {
    /// Adds to a group whatever `write` appends.
    #[inline]
    pub fn append(&mut self, group: usize, write: impl FnOnce(&mut Vec<u8>)) {
        let start = self.bytes.len();
        write(&mut self.bytes);
        let mut length = self.bytes.len() - start;
        while length > 0 {
            let run = length.min(u32::MAX as usize);
            self.runs.push((group as u32, run as u32));
            length -= run;
        }
    }

    /// Undoes the first `count` calls of [`Self::append`], each of which added under 4 GB.
    pub fn forget(&mut self, count: usize) {
        let length: usize = self.runs.drain(..count).map(|(_, length)| length as usize).sum();
        self.bytes.drain(..length);
    }

    /// Takes out the bytes of the first `count` groups. The others are numbered again from 0.
    pub fn take(&mut self, count: usize) -> LargeBinaryArray {
        let rest = Self { group_count: self.group_count - count, ..Self::default() };
        let Self { bytes, runs, .. } = std::mem::replace(self, rest);
        let is_taken = |group: u32| (group as usize) < count;
        // A counting sort. Each group's start is stored one index late, so that filling the group
        // leaves its end there.
        let mut offsets = vec![0_i64; count + 2];
        for &(group, length) in runs.iter().filter(|(group, _)| is_taken(*group)) {
            offsets[group as usize + 2] += i64::from(length);
        }
        (1..offsets.len()).for_each(|position| offsets[position] += offsets[position - 1]);
        if self.group_count == 0 && runs.is_sorted_by_key(|(group, _)| *group) {
            offsets.remove(0);
            return LargeBinaryArray::new(OffsetBuffer::new(offsets.into()), bytes.into(), None);
        }
        let mut taken = vec![0; offsets.pop().unwrap_or_default() as usize];
        let mut unread = &bytes[..];
        for (group, length) in runs {
            let run;
            (run, unread) = unread.split_at(length as usize);
            if is_taken(group) {
                let end = &mut offsets[group as usize + 1];
                taken[*end as usize..][..run.len()].copy_from_slice(run);
                *end += i64::from(length);
            } else {
                self.append(group as usize - count, |kept| kept.extend_from_slice(run));
            }
        }
        LargeBinaryArray::new(OffsetBuffer::new(offsets.into()), taken.into(), None)
    }

    /// The bytes of all the groups.
    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    pub fn memory_size(&self) -> usize {
        self.bytes.capacity() + self.runs.capacity() * size_of::<(u32, u32)>()
    }
}
