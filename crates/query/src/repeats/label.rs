//! Labels that keep the order of values which arrive in any order (fractional indexing).
//!
//! A label is a fraction in base 2^32 whose last digit is not 0, so another always fits between two.

/// The gap left after the greatest label or before the least, for values that come already sorted.
const STEP: u32 = 1 << 12;

/// A label after `low` and before `high`. Either is empty if there is none on that side.
pub(super) fn between(mut low: &[u32], mut high: &[u32]) -> Vec<u32> {
    let mut label = Vec::new();
    loop {
        let floor = low.first().copied().unwrap_or(0);
        let ceiling = high.first().copied().unwrap_or(u32::MAX);
        let half = (ceiling - floor) / 2;
        if half > 0 {
            label.push(match (low.is_empty(), high.is_empty()) {
                (false, true) => floor + half.min(STEP),
                (true, false) => ceiling - half.min(STEP),
                _ => floor + half,
            });
            return label;
        }
        label.push(floor);
        low = low.get(1..).unwrap_or_default();
        high = if floor == ceiling { high.get(1..).unwrap_or_default() } else { &[] };
    }
}

#[cfg(test)]
#[test]
fn labels_keep_their_order_wherever_they_are_inserted() {
    let places: [fn(usize) -> usize; 5] = [
        |_| 0,
        |count| count,
        |count| count / 2,
        |count| count.min(1),
        |count| count * 7919 % 1009 % (count + 1),
    ];
    for place in places {
        let mut labels: Vec<Vec<u32>> = Vec::new();
        for count in 0..2000 {
            let at = place(count);
            let low = at.checked_sub(1).map_or(&[][..], |before| &labels[before]);
            let label = between(low, labels.get(at).map_or(&[], Vec::as_slice));
            labels.insert(at, label);
        }
        assert!(labels.is_sorted_by(|a, b| a < b));
    }
}
