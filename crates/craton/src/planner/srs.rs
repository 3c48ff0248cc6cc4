//! The option `SRS` of DuckDB's `COPY`, which says what CRS the geometry is in.
//!
//! A geometry's type says that already, so the option only has to agree with it.

use craton_types::{Crs, GeometryType, NamedOption, OptionValue};
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::LogicalPlan;

/// Removes the option from `options`, and gives its CRS.
pub(super) fn take(options: &mut Vec<(String, OptionValue)>) -> Result<Option<Crs>> {
    let given = NamedOption::given(options).filter(|option| option.name == "srs").last();
    let parse = |option: NamedOption<'_>| {
        Crs::parse(&option.text()?)?.ok_or_else(|| option.invalid("a known CRS"))
    };
    let crs = given.map(parse).transpose()?;
    options.retain(|(name, _)| name != "srs");
    Ok(crs)
}

/// Refuses `rows` if they have a geometry that is not in `crs`.
pub(super) fn check(rows: &LogicalPlan, crs: &Crs) -> Result<()> {
    for field in rows.schema().fields() {
        if let Some(geometry) = GeometryType::of(field.data_type())
            && geometry.crs.as_ref() != Some(crs)
        {
            return plan_err!(
                "column {} is {geometry}, which is not in the CRS of the option srs\n\
                 help: convert it with ST_Transform, or label it with ST_SetSRID",
                field.name()
            );
        }
    }
    Ok(())
}
