//! The options and the columns of the statistics of one table.

use craton_functions::metric_between_rows;
use craton_query::analysis::{Analysis, Neighbourhood, Operation};
use craton_types::{Edges, GeometryType, OptionValue, parse_length};
use datafusion::common::{Result, plan_err};

use super::options::Options;
use super::table::{Output, Table};
use crate::distance::check_bare_distance;

/// The neighbours of the local outlier factor unless `k` is given, as in scikit-learn.
const DEFAULT_K: usize = 20;

/// The analysis that a call with one table asks for, and the columns of its result.
pub(super) fn analysis(
    table: &mut Table,
    options: &mut Options<'_>,
) -> Result<(Analysis, Vec<Output>)> {
    let function = options.function;
    let geometry = table.geometry_type.clone();
    let (operation, has_unit) = if function == "local_outlier_factor" {
        (Operation::LocalOutlierFactor(options.count("k")?.unwrap_or(DEFAULT_K)), false)
    } else {
        let Some(value) = options.text("value")? else {
            return plan_err!(
                "{function} needs a column of values\nhelp: name it, as in value => 'price'"
            );
        };
        table.add_value(value)?;
        let (rule, has_unit) = neighbourhood(&geometry, options)?;
        let operation = match function {
            "getis_ord" => Operation::GetisOrd(rule),
            "local_moran" => Operation::LocalMoran(rule),
            _ => Operation::GlobalMoran(rule),
        };
        (operation, has_unit)
    };
    let is_global = matches!(operation, Operation::GlobalMoran(_));
    let metric = metric_between_rows(&geometry, has_unit)?;
    let analysis =
        Analysis { function: function.to_owned(), operation, geometry, metric, repairs: false };
    let mut outputs = if is_global { Vec::new() } else { table.columns() };
    for field in analysis.computed_fields() {
        outputs.push(Output { source: field.name().clone(), name: field.name().clone() });
    }
    Ok((analysis, outputs))
}

/// The rule that one of the options `k`, `distance` and `contiguity` gives, and whether it has a unit.
fn neighbourhood(
    geometry: &GeometryType,
    options: &mut Options<'_>,
) -> Result<(Neighbourhood, bool)> {
    let k = options.count("k")?;
    let distance = options.value("distance");
    let contiguities = [("queen", Neighbourhood::Queen), ("rook", Neighbourhood::Rook)];
    match (k, distance, options.choice("contiguity", &contiguities)?) {
        (Some(k), None, None) => Ok((Neighbourhood::Nearest(k), false)),
        (None, Some(distance), None) => distance_band(distance, geometry, options),
        (None, None, Some(_)) if geometry.edges == Edges::Spherical => plan_err!(
            "contiguity is found in the plane, and cannot take {geometry}\n\
             help: to treat the edges as straight lines in longitude and latitude, cast with ::geometry"
        ),
        (None, None, Some(contiguity)) => Ok((contiguity, false)),
        _ => plan_err!(
            "{} needs exactly one of the options k, distance and contiguity\n\
             help: write k => 8, distance => '500 m' or contiguity => 'queen'",
            options.function
        ),
    }
}

fn distance_band(
    given: &OptionValue,
    geometry: &GeometryType,
    options: &Options<'_>,
) -> Result<(Neighbourhood, bool)> {
    let text = given.to_string();
    let (distance, has_unit) = match text.parse::<f64>() {
        Ok(number) => (number, false),
        Err(_) => (parse_length(&text)?, true),
    };
    if !(distance.is_finite() && distance >= 0.0) {
        return Err(options.invalid("distance", "a number from 0, with or without a unit", given));
    }
    if !has_unit {
        check_bare_distance(distance, geometry)?;
    }
    Ok((Neighbourhood::Within(distance), has_unit))
}
