//! Running the statistics of one table.

use std::sync::Arc;

use craton_analysis::statistics::{self, Sites, p_value};
use datafusion::arrow::array::{ArrayRef, Float64Array, Int64Array, StringViewArray};
use datafusion::common::{Result, internal_err};

use super::job::{Input, Job};
use super::table::Table;
use super::{Neighbourhood, Operation};

/// Gives every row of the table its statistic, which is NULL for a row without a geometry or a
/// value.
pub(super) fn of_each_row(job: &Job, input: Input) -> Result<()> {
    let table = job.hold(input)?;
    let sites = sites(job, &table)?;
    let computed = match job.analysis.operation {
        Operation::GetisOrd(rule) => {
            let rows = job.kernel(|all| statistics::getis_ord(&sites, rule, all))?;
            vec![
                counts(&rows, |row| row.neighbours),
                doubles(&rows, |row| row.gi_star),
                doubles(&rows, |row| row.z_score),
                doubles(&rows, |row| row.z_score.map(p_value)),
            ]
        }
        Operation::LocalMoran(rule) => {
            let rows = job.kernel(|all| statistics::local_moran(&sites, rule, all))?;
            let quadrants: StringViewArray =
                rows.iter().map(|row| row.as_ref()?.quadrant).collect();
            vec![
                counts(&rows, |row| row.neighbours),
                doubles(&rows, |row| row.moran_i),
                Arc::new(quadrants) as ArrayRef,
                doubles(&rows, |row| row.z_score),
                doubles(&rows, |row| row.z_score.map(p_value)),
            ]
        }
        Operation::LocalOutlierFactor(k) => {
            let rows = job.kernel(|all| statistics::local_outlier_factors(&sites, k, all))?;
            vec![doubles(&rows, |factor| Some(*factor))]
        }
        _ => return internal_err!("{} was given one table", job.analysis.function),
    };
    let row_count = table.row_count();
    job.send(&job.batch([table.attributes, computed].concat(), row_count)?);
    Ok(())
}

/// Gives one row, with Moran's I.
pub(super) fn of_table(job: &Job, input: Input, rule: Neighbourhood) -> Result<()> {
    let sites = sites(job, &job.hold(input)?)?;
    let rows = [Some(job.kernel(|all| statistics::global_moran(&sites, rule, all))?)];
    let columns = vec![
        counts(&rows, |row| row.count),
        doubles(&rows, |row| row.moran_i),
        doubles(&rows, |row| row.expected),
        doubles(&rows, |row| row.z_score),
        doubles(&rows, |row| row.z_score.map(p_value)),
    ];
    job.send(&job.batch(columns, 1)?);
    Ok(())
}

fn sites(job: &Job, table: &Table) -> Result<Sites> {
    let values = (job.analysis.operand_count(0) > 1).then(|| table.values(0));
    let value_of = |row: usize| values.as_ref().map_or(Some(0.0), |values| values[row]);
    job.kernel(|all| Sites::new(&table.wkb, value_of, &job.analysis.metric, all))
}

fn counts<T>(rows: &[Option<T>], count: impl Fn(&T) -> usize) -> ArrayRef {
    Arc::new(rows.iter().map(|row| Some(count(row.as_ref()?) as i64)).collect::<Int64Array>())
}

fn doubles<T>(rows: &[Option<T>], number: impl Fn(&T) -> Option<f64>) -> ArrayRef {
    Arc::new(rows.iter().map(|row| number(row.as_ref()?)).collect::<Float64Array>())
}
