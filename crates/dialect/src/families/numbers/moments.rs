//! Variances, correlations and regressions, from sums of squared deviations.
//!
//! DataFusion's grouped `corr` subtracts sums of squares, which leaves nothing of values that are far
//! from zero, as projected coordinates and times are. Its others drift, or give NULL for NaN.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray, Float64Array};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Float64Type};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::utils::format_state_name;
use datafusion::logical_expr::{Accumulator, EmitTo, GroupsAccumulator};

use super::sum::selection;

/// A summary of pairs. As in `regr_slope(y, x)`, y is the first argument and x the last.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Moments {
    count: f64,
    sum_x: f64,
    sum_y: f64,
    /// The sums of the products of deviations from the means.
    xx: f64,
    yy: f64,
    xy: f64,
}

/// The names of the fields of [`Moments`], in the order in which partitions exchange them.
const STATE: [&str; 6] = ["count", "sum_x", "sum_y", "xx", "yy", "xy"];

impl Moments {
    fn of_pair(y: f64, x: f64) -> Self {
        // Zero, or NaN for a value that is not finite.
        let xx = (x * 0.0).abs();
        let yy = (y * 0.0).abs();
        Self { count: 1.0, sum_x: x, sum_y: y, xx, yy, xy: xx + yy }
    }

    /// The update of Youngs and Cramer. It works on sums, which are exact for integers.
    pub fn merge(self, other: Self) -> Self {
        if self.count == 0.0 || other.count == 0.0 {
            return if self.count == 0.0 { other } else { self };
        }
        let count = self.count + other.count;
        let weight = 1.0 / (self.count * other.count * count);
        let gap_x = other.sum_x * self.count - self.sum_x * other.count;
        let gap_y = other.sum_y * self.count - self.sum_y * other.count;
        Self {
            count,
            sum_x: self.sum_x + other.sum_x,
            sum_y: self.sum_y + other.sum_y,
            xx: self.xx + other.xx + gap_x * gap_x * weight,
            yy: self.yy + other.yy + gap_y * gap_y * weight,
            xy: self.xy + other.xy + gap_x * gap_y * weight,
        }
    }

    fn to_state(self) -> [f64; 6] {
        [self.count, self.sum_x, self.sum_y, self.xx, self.yy, self.xy]
    }

    fn of_sample(self, sum: f64) -> Option<f64> {
        (self.count > 1.0).then(|| sum / (self.count - 1.0))
    }
}

/// Visits the number and the moments of each row that passes `filter` and has no NULL.
pub(super) fn for_each_row(
    args: &[ArrayRef],
    filter: Option<&BooleanArray>,
    mut visit: impl FnMut(usize, Moments),
) {
    let [y, x] =
        [0, args.len() - 1].map(|position| args[position].as_primitive::<Float64Type>().values());
    let rows =
        NullBuffer::union(selection(&args[0], filter).as_ref(), args[args.len() - 1].nulls());
    let visit = |row: usize| visit(row, Moments::of_pair(y[row], x[row]));
    match rows {
        Some(rows) => rows.valid_indices().for_each(visit),
        None => (0..y.len()).for_each(visit),
    }
}

/// The function by which an aggregate computes its result from the moments of one row or more.
#[derive(Debug, Clone, Copy)]
pub(super) struct Statistic(fn(Moments) -> Option<f64>);

impl Statistic {
    pub fn named(name: &str) -> Option<Self> {
        Some(Self(match name {
            "sum" => |m| Some(m.sum_x),
            "avg" | "regr_avgx" => |m| Some(m.sum_x / m.count),
            "regr_avgy" => |m| Some(m.sum_y / m.count),
            "var" | "covar_samp" => |m| m.of_sample(m.xy),
            "var_pop" | "covar_pop" => |m| Some(m.xy / m.count),
            "stddev" => |m| m.of_sample(m.xx).map(f64::sqrt),
            "stddev_pop" => |m| Some((m.xx / m.count).sqrt()),
            "corr" => |m| (m.xx != 0.0 && m.yy != 0.0).then(|| m.xy / (m.xx * m.yy).sqrt()),
            "regr_sxx" => |m| Some(m.xx),
            "regr_syy" => |m| Some(m.yy),
            "regr_sxy" => |m| Some(m.xy),
            "regr_slope" => |m| (m.xx != 0.0).then(|| m.xy / m.xx),
            "regr_intercept" => {
                |m| (m.xx != 0.0).then(|| (m.sum_y - m.sum_x * m.xy / m.xx) / m.count)
            }
            "regr_r2" => |m| {
                (m.xx != 0.0).then(|| if m.yy == 0.0 { 1.0 } else { m.xy * m.xy / (m.xx * m.yy) })
            },
            _ => return None,
        }))
    }

    pub fn of(self, moments: Moments) -> Option<f64> {
        let result = Some(moments).filter(|moments| moments.count > 0.0).and_then(self.0)?;
        Some(if result.is_nan() { f64::NAN } else { result })
    }
}

pub(super) fn state_fields(name: &str) -> Vec<FieldRef> {
    STATE
        .map(|part| Field::new(format_state_name(name, part), DataType::Float64, true).into())
        .into()
}

fn to_states(groups: &[Moments]) -> Vec<ArrayRef> {
    let column = |position: usize| groups.iter().map(move |moments| moments.to_state()[position]);
    (0..STATE.len())
        .map(|position| Arc::new(Float64Array::from_iter_values(column(position))) as _)
        .collect()
}

fn from_states(states: &[ArrayRef]) -> impl Iterator<Item = Moments> {
    let columns: [_; 6] =
        std::array::from_fn(|position| states[position].as_primitive::<Float64Type>());
    (0..states[0].len()).map(move |row| {
        let [count, sum_x, sum_y, xx, yy, xy] = columns.map(|column| column.value(row));
        Moments { count, sum_x, sum_y, xx, yy, xy }
    })
}

/// The statistic of all rows.
#[derive(Debug)]
pub(super) struct Overall(pub Statistic, pub Moments);

impl Accumulator for Overall {
    fn update_batch(&mut self, args: &[ArrayRef]) -> Result<()> {
        let mut total = self.1;
        for_each_row(args, None, |_, row| total = total.merge(row));
        self.1 = total;
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.1 = from_states(states).fold(self.1, Moments::merge);
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(self.1.to_state().map(ScalarValue::from).into())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(self.0.of(self.1).into())
    }

    fn size(&self) -> usize {
        size_of_val(self)
    }
}

/// The statistic of each group.
pub(super) struct ByGroup(pub Statistic, pub Vec<Moments>);

impl GroupsAccumulator for ByGroup {
    fn update_batch(
        &mut self,
        args: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.1.resize(group_count, Moments::default());
        for_each_row(args, filter, |row, new| self.1[groups[row]] = self.1[groups[row]].merge(new));
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        self.1.resize(count, Moments::default());
        for (&group, partial) in groups.iter().zip(from_states(states)) {
            self.1[group] = self.1[group].merge(partial);
        }
        Ok(())
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(to_states(&emit_to.take_needed(&mut self.1)))
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        let groups = emit_to.take_needed(&mut self.1);
        Ok(Arc::new(groups.into_iter().map(|group| self.0.of(group)).collect::<Float64Array>()))
    }

    fn convert_to_state(
        &self,
        args: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let mut rows = vec![Moments::default(); args[0].len()];
        for_each_row(args, filter, |row, moments| rows[row] = moments);
        Ok(to_states(&rows))
    }

    fn size(&self) -> usize {
        self.1.capacity() * size_of::<Moments>()
    }
}
