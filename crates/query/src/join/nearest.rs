//! The pairs of a nearest-neighbour join.

use craton_index::Pairs;
use craton_types::query_error;
use datafusion::arrow::array::Array;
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
        let all = self.indexed.index.len();
        probing.next_row =
            probing.probes.own.len().min(start + (wanted / k.min(all).max(1)).max(1));
        let mut rows: Vec<usize> = (start..probing.next_row).collect();
        let Some(filter) = self.spec.filter.clone() else {
            let ranked = self.spec.output.iter().any(|column| [DISTANCE, RANK].contains(column));
            return self.ranked_pairs(probing, &rows, k, ranked);
        };

        // A row that has too few after the filter looks further, until it has seen every row.
        let mut pairs = Pairs::default();
        let mut distances = Vec::new();
        let mut reach = k.saturating_add(1);
        while !rows.is_empty() {
            let mut short = Vec::new();
            for group in rows.chunks((wanted / reach).max(1)) {
                let found = self.ranked_pairs(probing, group, reach, true)?;
                let passes = self.test(&filter, &probing.batch, &found)?;
                let mut first = 0;
                for of_row in found.right.values().chunk_by(|a, b| a == b) {
                    let places = first..first + of_row.len();
                    first = places.end;
                    let passing = places
                        .filter(|place| passes.is_valid(*place) && passes.value(*place))
                        .take(k);
                    if of_row.len() == reach && passing.clone().count() < k {
                        short.push(of_row[0] as usize);
                        continue;
                    }
                    for place in passing {
                        pairs.push(found.left.value(place), of_row[0] as usize);
                        distances.extend(
                            found.distances.as_ref().map(|distances| distances.value(place)),
                        );
                    }
                }
            }
            (rows, reach) = (short, reach.saturating_mul(4));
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
        let mut pairs = Pairs::with_capacity(rows.len() * k.min(self.indexed.index.len()));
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
