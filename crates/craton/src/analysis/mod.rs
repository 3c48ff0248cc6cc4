//! Planning the table functions that analyse whole tables: overlay, transfers between zones, and statistics.
//!
//! This checks a call's options and names its columns. The operator is in [`craton_query::analysis`].

mod options;
mod overlay;
mod statistics;
mod table;

use std::collections::HashSet;

use async_trait::async_trait;
use craton_query::analysis::Operation;
use craton_types::{ArgumentKind, OptionValue, Parameter, PlanContext, TableCall, TableFunction};
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, ident};

use self::options::Options;
use self::table::Table;

/// The names of the functions. The first [`OF_TWO_TABLES`] take two tables, and the rest one.
const FUNCTIONS: [&str; 8] = [
    "area_interpolate",
    "clip",
    "largest_overlap",
    "overlay",
    "getis_ord",
    "global_moran",
    "local_moran",
    "local_outlier_factor",
];
const OF_TWO_TABLES: usize = 4;

/// The table function behind each of the [`FUNCTIONS`].
pub(crate) struct AnalysisFunction;

#[async_trait]
impl TableFunction for AnalysisFunction {
    fn names(&self) -> &[&str] {
        &FUNCTIONS
    }

    fn argument_kind(&self, parameter: Parameter<'_>) -> ArgumentKind {
        match parameter {
            Parameter::Position(_) => ArgumentKind::Table,
            Parameter::Option(_) => ArgumentKind::Name,
        }
    }

    async fn plan(&self, call: TableCall, _: &PlanContext<'_>) -> Result<LogicalPlan> {
        plan(&call)
    }
}

fn plan(call: &TableCall) -> Result<LogicalPlan> {
    let function = call.function.as_str();
    let plans: Vec<_> = call.arguments.iter().filter_map(OptionValue::as_table).cloned().collect();
    let takes_two = FUNCTIONS[..OF_TWO_TABLES].contains(&function);
    if plans.len() != 1 + usize::from(takes_two) {
        let (wanted, tables) = if takes_two { ("two tables", "a, b") } else { ("one table", "a") };
        return plan_err!(
            "{function} takes {wanted}, and was given {}\n\
             help: options follow by name, as in {function}({tables}, geometry => 'geom')",
            plans.len()
        );
    }
    let mut options = Options::new(call)?;
    let mut tables = Vec::new();
    let sides = [("first", "geometry"), ("second", "other_geometry")];
    for (plan, (prefix, option)) in plans.into_iter().zip(sides) {
        tables.push(Table::new(plan, prefix, options.text(option)?)?);
    }
    let (analysis, outputs) = match &mut tables[..] {
        [first, second] => overlay::analysis(first, second, &mut options)?,
        only => statistics::analysis(&mut only[0], &mut options)?,
    };
    options.refuse_others()?;

    let mut names = HashSet::new();
    if let Some(repeated) = outputs.iter().find(|output| !names.insert(&output.name)) {
        return plan_err!(
            "{function} would give two columns named {}\nhelp: rename or drop the table's own",
            repeated.name
        );
    }
    let is_one_row = matches!(analysis.operation, Operation::GlobalMoran(_));
    let inputs = tables.into_iter().map(|table| table.into_input(&outputs));
    let mut result = LogicalPlanBuilder::from(analysis.over(inputs.collect::<Result<_>>()?)?);
    if is_one_row {
        // Like an aggregate it gives a row even for no input, so no filter may be pushed beneath it. A limit stops that.
        result = result.limit(0, Some(1))?;
    }
    result.project(outputs.iter().map(|output| ident(&output.source).alias(&output.name)))?.build()
}
