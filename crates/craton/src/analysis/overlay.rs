//! The options and the columns of the analyses of two tables.

use craton_functions::metric_between_rows;
use craton_query::analysis::{Analysis, AreaDenominator, Operation, Overlay};
use craton_types::Edges;
use datafusion::common::{Result, plan_err};

use super::options::Options;
use super::table::{Output, Table};

/// The analysis that a call with two tables asks for, and the columns of its result.
pub(super) fn analysis(
    first: &mut Table,
    second: &Table,
    options: &mut Options<'_>,
) -> Result<(Analysis, Vec<Output>)> {
    let function = options.function;
    let geometry = first.geometry_type.unify(&second.geometry_type)?;
    if geometry.edges == Edges::Spherical {
        return plan_err!(
            "{function} works in the plane, and cannot take {geometry}\n\
             help: to treat the edges as straight lines in longitude and latitude, cast with ::geometry"
        );
    }
    let metric = metric_between_rows(&geometry, false)?;
    let repairs = options.flag("make_valid", true)?;
    let analysis = |operation| Analysis {
        function: function.to_owned(),
        operation,
        geometry,
        metric,
        repairs,
    };
    match function {
        "overlay" => {
            let how = options.choice("how", &Overlay::NAMED)?.unwrap_or(Overlay::Intersection);
            let keeps_type = options.flag("keep_geom_type", true)?;
            let analysis = analysis(Operation::Overlay { how, keeps_type });
            let outputs = if how == Overlay::Difference {
                with_pieces(first, &analysis)
            } else {
                let own = first.attributes_beside(second, "_1");
                let others = second.attributes_beside(first, "_2");
                [own, others, vec![piece(first, &analysis)]].concat()
            };
            Ok((analysis, outputs))
        }
        "clip" => {
            let keeps_type = options.flag("keep_geom_type", false)?;
            let analysis = analysis(Operation::Clip { keeps_type });
            let outputs = with_pieces(first, &analysis);
            Ok((analysis, outputs))
        }
        "largest_overlap" => {
            let how = options.choice("how", &[("left", true), ("inner", false)])?;
            let mut outputs = first.attributes_beside(second, "_left");
            outputs.insert(first.geometry_index(), first.geometry());
            outputs.extend(second.attributes_beside(first, "_right"));
            Ok((
                analysis(Operation::LargestOverlap { keeps_unmatched: how.unwrap_or(true) }),
                outputs,
            ))
        }
        _ => {
            let (operation, names) = interpolation(first, options)?;
            let analysis = analysis(operation);
            let mut outputs = second.columns();
            for (field, name) in analysis.computed_fields().iter().zip(names) {
                outputs.push(Output { source: field.name().clone(), name });
            }
            Ok((analysis, outputs))
        }
    }
}

/// The column of the overlay's pieces, under the name of the table's geometry.
fn piece(table: &Table, analysis: &Analysis) -> Output {
    Output { source: analysis.computed_fields()[0].name().clone(), name: table.geometry().name }
}

/// The table's columns, with the pieces in place of its geometry.
fn with_pieces(table: &Table, analysis: &Analysis) -> Vec<Output> {
    let mut outputs = table.columns();
    outputs[table.geometry_index()] = piece(table, analysis);
    outputs
}

/// The interpolation that the options ask for, and the names of its columns.
fn interpolation(
    source: &mut Table,
    options: &mut Options<'_>,
) -> Result<(Operation, Vec<String>)> {
    let extensive = options.names("extensive")?;
    let intensive = options.names("intensive")?;
    if extensive.is_empty() && intensive.is_empty() {
        return plan_err!(
            "area_interpolate needs the columns to interpolate\n\
             help: give counts as extensive => ['people'], and rates as intensive => ['density']"
        );
    }
    let whole = if options.flag("allocate_total", true)? {
        AreaDenominator::SharedArea
    } else {
        AreaDenominator::OwnArea
    };
    let names = extensive.iter().chain(&intensive).map(|name| source.add_value(name));
    let names = names.collect::<Result<_>>()?;
    let extensive = extensive.len();
    let intensive = intensive.len();
    Ok((Operation::AreaInterpolate { extensive, intensive, whole }, names))
}
