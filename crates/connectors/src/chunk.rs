//! The parts of a scan that can be fetched independently.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use crate::api::Slice;
use crate::filter::{Comparison, Constant, Test};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Chunk {
    /// Every selected feature, one page after another.
    Whole,
    Slice(Slice),
    /// What follows this many features in the order of the slices. It is read one page after another
    /// from the first feature, and so needs no offset.
    Rest(u64),
    Keys(KeyRange),
    NullKeys,
    /// This many rows with no columns, which take no request.
    Counted(u64),
}

/// The keys from one bound up to, but not including, another. A missing bound leaves it open.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct KeyRange {
    pub from: Option<Constant>,
    pub to: Option<Constant>,
    /// Where its keys are thought to lie. Only the balance of its parts depends on this.
    pub span: Option<[f64; 2]>,
}

impl Chunk {
    /// The tests that the key of every feature in the range passes.
    pub fn tests(&self) -> Vec<Test> {
        match self {
            Self::Keys(range) => range.tests(),
            Self::NullKeys => vec![Test::IsNull],
            _ => Vec::new(),
        }
    }

    /// Whether one of its keys may pass `test`.
    pub fn may_meet(&self, test: &Test) -> bool {
        match self {
            Self::Keys(range) => range.may_meet(test),
            Self::NullKeys => *test == Test::IsNull,
            _ => true,
        }
    }

    /// Two chunks with the same features between them, if it can be cut.
    pub fn halves(&self, has_integer_keys: bool) -> Option<[Self; 2]> {
        match self {
            Self::Slice(Slice { offset, rows: rows @ 2.. }) => {
                let first = rows.div_ceil(2);
                let halves = [(*offset, first), (offset + first, rows - first)];
                Some(halves.map(|(offset, rows)| Self::Slice(Slice { offset, rows })))
            }
            Self::Keys(range) => {
                let [low, high] = range.span?;
                let parts = range.cut_at([low.midpoint(high)], has_integer_keys);
                <[_; 2]>::try_from(parts).ok().map(|parts| parts.map(Self::Keys))
            }
            _ => None,
        }
    }
}

impl KeyRange {
    /// The ranges between `bounds`, which ascend, and those beyond each end.
    pub fn between(bounds: &[Constant]) -> Vec<Self> {
        let number = |bound: &Option<Constant>| match bound {
            Some(Constant::Integer(bound)) => Some(*bound as f64),
            Some(Constant::Double(bound)) => Some(*bound),
            _ => None,
        };
        let inner = || bounds.iter().cloned().map(Some);
        let range = |(from, to)| {
            let span = number(&from).zip(number(&to)).map(Into::into);
            Self { from, to, span }
        };
        [None].into_iter().chain(inner()).zip(inner().chain([None])).map(range).collect()
    }

    /// Ranges that hold each of its keys once. A cut outside the span, or out of order, is ignored.
    pub fn cut_at(&self, cuts: impl IntoIterator<Item = f64>, is_integer: bool) -> Vec<Self> {
        let mut parts = Vec::new();
        let mut rest = self.clone();
        for cut in cuts.into_iter().map(|cut| if is_integer { cut.floor() } else { cut }) {
            let Some([low, high]) = rest.span.filter(|[low, high]| *low < cut && cut < *high)
            else {
                continue;
            };
            let bound = Some(if is_integer {
                Constant::Integer(cut as i64)
            } else {
                Constant::Double(cut)
            });
            let from = std::mem::replace(&mut rest.from, bound.clone());
            parts.push(Self { from, to: bound, span: Some([low, cut]) });
            rest.span = Some([cut, high]);
        }
        parts.push(rest);
        parts
    }

    pub fn tests(&self) -> Vec<Test> {
        let from = self.from.clone().map(|from| Test::Compare(Comparison::AtLeast, from));
        let to = self.to.clone().map(|to| Test::Compare(Comparison::Less, to));
        let tests: Vec<_> = from.into_iter().chain(to).collect();
        if tests.is_empty() { vec![Test::IsNotNull] } else { tests }
    }

    fn may_meet(&self, test: &Test) -> bool {
        let order = |value: &Constant, bound: &Option<Constant>| value.order(bound.as_ref()?);
        let is_before = |value| order(value, &self.from) == Some(Ordering::Less);
        let is_after = |value| order(value, &self.to).is_some_and(Ordering::is_ge);
        match test {
            Test::Compare(Comparison::Equal, _) | Test::In(_) => {
                test.constants().iter().any(|value| !is_before(value) && !is_after(value))
            }
            Test::Compare(Comparison::Less, value) => {
                order(value, &self.from).is_none_or(Ordering::is_gt)
            }
            Test::Compare(Comparison::AtMost, value) => !is_before(value),
            Test::Compare(Comparison::Greater | Comparison::AtLeast, value) => !is_after(value),
            other => *other != Test::IsNull,
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    fn passes(key: i64, test: &Test) -> bool {
        let Test::Compare(how, Constant::Integer(bound)) = test else { return true };
        match how {
            Comparison::Equal => key == *bound,
            Comparison::Unequal => key != *bound,
            Comparison::Less => key < *bound,
            Comparison::AtMost => key <= *bound,
            Comparison::Greater => key > *bound,
            Comparison::AtLeast => key >= *bound,
        }
    }

    #[test]
    fn every_key_is_in_one_chunk_and_pruning_keeps_it() {
        use Comparison::*;
        let mut random = StdRng::seed_from_u64(8);
        for base in [0, -40, 1 << 53, i64::MAX - 200].repeat(50) {
            let mut key = || base + random.random_range(0..100);
            let span = Some([key(), key()].map(|key| key as f64));
            let cuts = [key(), key(), key(), key()].map(|key| key as f64 + 0.5);
            let ranges = KeyRange { span, ..KeyRange::default() }.cut_at(cuts, true);
            let halved = |chunk: Chunk| chunk.halves(true).map_or(vec![chunk], Vec::from);
            let chunks: Vec<_> = ranges.into_iter().map(Chunk::Keys).flat_map(halved).collect();
            let tests = [Equal, Unequal, Less, AtMost, Greater, AtLeast]
                .map(|how| Test::Compare(how, Constant::Integer(key())));
            for key in base - 5..base + 105 {
                let holds = |chunk: &&Chunk| chunk.tests().iter().all(|test| passes(key, test));
                let [chunk] = chunks.iter().filter(holds).collect::<Vec<_>>()[..] else {
                    panic!("{key} is not in just one of {chunks:?}");
                };
                assert!(tests.iter().all(|test| !passes(key, test) || chunk.may_meet(test)));
            }
        }
    }
}
