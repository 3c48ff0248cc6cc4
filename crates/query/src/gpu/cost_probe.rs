//! Judging, from a join's time on the CPU so far, whether a card would shorten it.
//!
//! The constants are from an H100, with room for a lesser card. `docs/benchmarks.md` has the figures.

use std::time::Duration;

/// What a thread spends on a point that a card locates, in seconds: encoding it and reading the answer.
const THREAD_TIME_PER_POINT: f64 = 6e-9;
/// How many points a second a card takes from all threads together.
const GPU_POINTS_PER_SECOND: f64 = 8e8;
/// Opening the card and uploading the index must be repaid about twice over.
const LEAST_SECONDS_SAVED: f64 = 2.0;
/// The CPU gets faster as it refines its index, so each decision rests on the latest period alone.
const SAMPLING_PERIOD: Duration = Duration::from_millis(250);

/// Times one partition's work on the CPU, to decide whether the GPU would be faster.
#[derive(Debug, Default)]
pub(super) struct CostProbe {
    /// The rows that the statistics predict for the partition, or 0 if there are no statistics.
    expected_rows: usize,
    threads: usize,
    rows_before: usize,
    rows: usize,
    spent: Duration,
    pub favours_gpu: bool,
}

impl CostProbe {
    pub fn new(expected_rows: usize, threads: usize) -> Self {
        Self { expected_rows, threads, ..Self::default() }
    }

    /// Notes that the CPU took `spent` to locate `rows` more points.
    pub fn add(&mut self, rows: usize, spent: Duration) {
        self.rows += rows;
        self.spent += spent;
        if self.spent < SAMPLING_PERIOD {
            return;
        }
        let rows = std::mem::take(&mut self.rows);
        let spent = std::mem::take(&mut self.spent);
        self.rows_before += rows;
        // If the number of rows is not known, assume that as many will follow as have come.
        let rows_left =
            self.expected_rows.checked_sub(self.rows_before).unwrap_or(self.rows_before);
        let on_cpu = spent.as_secs_f64() / rows as f64;
        let on_gpu = THREAD_TIME_PER_POINT.max(self.threads as f64 / GPU_POINTS_PER_SECOND);
        self.favours_gpu =
            on_cpu > 2.0 * on_gpu && (on_cpu - on_gpu) * rows_left as f64 > LEAST_SECONDS_SAVED;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The rows after which a card is favoured, of `rows` that each take `nanoseconds`.
    fn turns_after(
        rows: usize,
        expected_rows: usize,
        threads: usize,
        nanoseconds: u64,
    ) -> Option<usize> {
        const STEP: usize = 100_000;
        let mut cost_probe = CostProbe::new(expected_rows, threads);
        (STEP..=rows).step_by(STEP).find(|_| {
            cost_probe.add(STEP, Duration::from_nanos(nanoseconds * STEP as u64));
            cost_probe.favours_gpu
        })
    }

    #[test]
    fn only_a_long_and_slow_join_favours_a_card() {
        const MANY: usize = 1_000_000_000;
        assert_eq!(turns_after(MANY, MANY, 2, 100), Some(2_500_000));
        assert_eq!(turns_after(MANY, 0, 2, 100), Some(22_500_000));
        assert_eq!(turns_after(10_000_000, 10_000_000, 2, 100), None);
        assert_eq!(turns_after(MANY, MANY, 2, 5), None);
        assert_eq!(turns_after(MANY, MANY, 128, 100), None);
    }
}
