//! A bounded sample of a stream whose length is not known in advance.

/// A systematic sample: every `2^n`th item of a stream, starting with the first.
///
/// Whenever the sample is full, every other item is dropped and the interval doubles. Nothing is
/// random, so the same stream always gives the same sample.
#[derive(Debug)]
pub struct SystematicSample<T> {
    items: Vec<T>,
    capacity: usize,
    interval_log2: u32,
    offered: usize,
}

impl<T> SystematicSample<T> {
    /// An empty sample that will hold at most `capacity` items, which must be at least 2.
    pub fn new(capacity: usize) -> Self {
        Self { items: Vec::new(), capacity, interval_log2: 0, offered: 0 }
    }

    /// Offers the stream's next item.
    #[inline]
    pub fn offer(&mut self, item: T) {
        if self.items.len() == self.capacity {
            self.items = std::mem::take(&mut self.items).into_iter().step_by(2).collect();
            self.interval_log2 += 1;
        }
        if self.offered.trailing_zeros() >= self.interval_log2 {
            self.items.push(item);
        }
        self.offered += 1;
    }

    /// How many items have been offered.
    pub fn offered(&self) -> usize {
        self.offered
    }

    /// Each sampled item stands for `2^interval_log2` items of the stream.
    pub fn interval_log2(&self) -> u32 {
        self.interval_log2
    }

    /// The sampled items, in the order of the stream.
    pub fn into_items(self) -> Vec<T> {
        self.items
    }
}

#[cfg(test)]
#[test]
fn a_sample_is_bounded_and_evenly_spaced() {
    for length in [0, 1, 7, 8, 9, 100, 1000] {
        let mut sample = SystematicSample::new(8);
        (0..length).for_each(|item| sample.offer(item));
        assert_eq!(sample.offered(), length);
        let interval = 1 << sample.interval_log2();
        let items = sample.into_items();
        assert_eq!(items, (0..length).step_by(interval).collect::<Vec<_>>());
        assert!((length.min(4)..=8).contains(&items.len()));
    }
}
