//! Statistics of the column that colours a layer.

use std::collections::HashMap;

use crate::layer::Value;

/// Each thread counts this many categories. Any more are drawn as "other".
const MAX_CATEGORIES: usize = 10_000;

/// What the values that colour a layer are like.
#[derive(Default)]
pub struct Values {
    pub numbers: Option<Numbers>,
    pub categories: HashMap<String, u64>,
    pub has_missing: bool,
}

#[derive(Clone, Copy)]
pub struct Numbers {
    pub min: f64,
    pub max: f64,
    pub least_positive: f64,
    pub sum: f64,
    pub count: f64,
}

impl Values {
    pub fn add(&mut self, value: Value<'_>) {
        match value {
            Value::Missing => self.has_missing = true,
            Value::Number(it) => {
                let least_positive = if it > 0.0 { it } else { f64::INFINITY };
                self.add_numbers(Numbers { min: it, max: it, least_positive, sum: it, count: 1.0 });
            }
            Value::Category(name) => self.add_category(name, 1),
        }
    }

    pub fn add_numbers(&mut self, more: Numbers) {
        self.numbers = Some(self.numbers.map_or(more, |known| Numbers {
            min: known.min.min(more.min),
            max: known.max.max(more.max),
            least_positive: known.least_positive.min(more.least_positive),
            sum: known.sum + more.sum,
            count: known.count + more.count,
        }));
    }

    pub fn add_category(&mut self, name: &str, count: u64) {
        if let Some(known) = self.categories.get_mut(name) {
            *known += count;
        } else if self.categories.len() < MAX_CATEGORIES {
            self.categories.insert(name.to_owned(), count);
        }
    }
}
