//! The pairs of a nearest-neighbour join.

use craton_index::Pairs;
use craton_types::query_error;
use datafusion::arrow::array::{Array, Int64Array};
use datafusion::common::{Result, internal_err};

use super::prober::{Prober, ProbingBatch, RowPairs, Search};
use super::spec::{DISTANCE, RANK};

impl Prober {
    /// The `k` nearest rows that pass the filter, for enough rows to make about `wanted` pairs.
    pub(super) fn nearest_pairs(
        &mut self,
        probing: &mut ProbingBatch,
        k: usize,
        wanted: usize,
    ) -> Result<RowPairs> {
        let start = probing.next_row;
        let all = self.build_side.index.len();
        probing.next_row =
            probing.probes.own.len().min(start + (wanted / k.min(all).max(1)).max(1));
        let mut rows: Vec<usize> = (start..probing.next_row).collect();
        let Some(filter) = self.spec.filter.clone() else {
            let ranked = self.spec.output.iter().any(|column| [DISTANCE, RANK].contains(column));
            return self.ranked_pairs(probing, &rows, k, ranked);
        };

        // A row with too few neighbours after the filter is searched again for more candidates,
        // until it has seen every row.
        let mut pairs = Pairs::default();
        let mut distances = Vec::new();
        let mut candidates = k.saturating_add(1);
        while !rows.is_empty() {
            let mut unsatisfied = Vec::new();
            for group in rows.chunks((wanted / candidates).max(1)) {
                let found = self.ranked_pairs(probing, group, candidates, true)?;
                let passes = self.test(&filter, &probing.batch, &found)?;
                let mut first = 0;
                for of_row in found.right.values().chunk_by(|a, b| a == b) {
                    let positions = first..first + of_row.len();
                    first = positions.end;
                    let passing = positions
                        .filter(|position| passes.is_valid(*position) && passes.value(*position))
                        .take(k);
                    if of_row.len() == candidates && passing.clone().count() < k {
                        unsatisfied.push(of_row[0] as usize);
                        continue;
                    }
                    for position in passing {
                        pairs.push(found.left.value(position), of_row[0] as usize);
                        distances.extend(
                            found.distances.as_ref().map(|distances| distances.value(position)),
                        );
                    }
                }
            }
            rows = unsatisfied;
            candidates = candidates.saturating_mul(4);
        }
        Ok(RowPairs { distances: Some(distances.into()), ..pairs.into() })
    }

    fn ranked_pairs(
        &mut self,
        probing: &ProbingBatch,
        rows: &[usize],
        k: usize,
        ranked: bool,
    ) -> Result<RowPairs> {
        let Search::Distance(matcher) = &mut self.search else {
            return internal_err!("nearest rows need distances");
        };
        let mut pairs = Pairs::with_capacity(rows.len() * k.min(self.build_side.index.len()));
        let mut distances = Vec::new();
        let outcome = matcher.find_nearest(&probing.probes, rows, k, ranked, |row, neighbours| {
            pairs.indexed.extend(neighbours.iter().map(|neighbour| neighbour.row));
            pairs.probing.resize(pairs.indexed.len(), row as u32);
            if ranked {
                distances.extend(neighbours.iter().map(|neighbour| neighbour.distance));
            }
        });
        outcome.map_err(query_error)?;
        Ok(RowPairs { distances: ranked.then(|| distances.into()), ..pairs.into() })
    }
}

/// Ranks pairs that come grouped by probe row, with each row's nearest neighbour first.
#[derive(Default)]
pub(super) struct Ranker {
    row: u64,
    rank: i64,
}

impl Ranker {
    pub fn ranks(&mut self, rows: impl Iterator<Item = u64>) -> Int64Array {
        Int64Array::from_iter_values(rows.map(|row| {
            self.rank = if row == self.row { self.rank + 1 } else { 1 };
            self.row = row;
            self.rank
        }))
    }
}
