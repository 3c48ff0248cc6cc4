//! Choosing the rows and the columns that a conversion keeps.

use craton_types::{Edges, GeometryType};
use datafusion::common::{DataFusionError, plan_err};
use datafusion::prelude::DataFrame;
use datafusion::sql::sqlparser::ast::Ident;

use crate::{Query, Result, Session, Statement};

/// The rows and the columns to keep. By default that is all.
#[derive(Debug, Clone, Default)]
pub struct Selection {
    /// The columns, in this order. Unless one is geometry, the main geometry follows them.
    pub columns: Vec<String>,
    /// Whether every geometry column is left out.
    pub drops_geometry: bool,
    /// A condition in SQL, on any of the sources' columns.
    pub condition: Option<String>,
    /// The least x and y and the greatest x and y of a box, in the sources' CRS, that the main geometry
    /// must intersect. In degrees, a box whose first x is the greater crosses the antimeridian.
    pub bbox: Option<[f64; 4]>,
}

fn quoted(name: &str) -> String {
    Ident::with_quote('"', name).to_string()
}

impl Selection {
    /// The selected part of `rows`. Any `source_column` is kept too.
    ///
    /// The columns of a text file may grow when it is planned again, so the SQL names only those
    /// that the user has named, and geometry.
    pub(super) async fn apply(
        &self,
        session: &Session,
        rows: Query,
        source_column: Option<&String>,
    ) -> Result<Query> {
        let window = self.bbox.map(|bbox| window(&rows, bbox)).transpose()?;
        let condition = self.condition.as_ref().map(|condition| format!("({condition}\n)"));
        let conditions: Vec<String> = condition.into_iter().chain(window).collect();
        if conditions.is_empty() && self.columns.is_empty() && !self.drops_geometry {
            return Ok(rows);
        }
        let shown = rows.own_schema().fields().len();
        let rows = rows.then(with_extra_columns)?;
        let mut sql =
            format!("SELECT {} FROM this", self.select_list(&rows, shown, source_column)?);
        if !conditions.is_empty() {
            sql += &format!(" WHERE {}", conditions.join(" AND "));
        }
        session.execute_over(Statement::parse(&sql)?, vec![("this".to_owned(), rows)]).await
    }

    /// The columns of `rows` after the first `shown` are kept only if they are named.
    fn select_list(
        &self,
        rows: &Query,
        shown: usize,
        source_column: Option<&String>,
    ) -> Result<String, DataFusionError> {
        let schema = rows.own_schema();
        let names = schema.fields().iter().map(|field| field.name());
        let geometries =
            schema.fields().iter().filter(|it| GeometryType::of(it.data_type()).is_some());
        let geometries: Vec<&String> = geometries.map(|field| field.name()).collect();
        let list = |names: &[&String]| {
            names.iter().map(|name| quoted(name)).collect::<Vec<_>>().join(", ")
        };
        let spelled = |name| {
            let alike = || names.clone().find(|own| own.eq_ignore_ascii_case(name));
            names.clone().find(|own| *own == name).or_else(alike)
        };
        let mut kept: Vec<&String> =
            self.columns.iter().map(|name| spelled(name).unwrap_or(name)).collect();
        let main = rows.main_geometry();
        let dropped = if self.drops_geometry { &geometries[..] } else { &[] };
        kept.retain(|name| !dropped.contains(name));
        let keeps_none =
            if self.columns.is_empty() { dropped.len() == shown } else { kept.is_empty() };
        if keeps_none {
            return plan_err!("without its geometry, the result has no column");
        }
        if self.columns.is_empty() {
            let excluded: Vec<&String> =
                names.clone().skip(shown).chain(dropped.iter().copied()).collect();
            return Ok(if excluded.is_empty() {
                "*".to_owned()
            } else {
                format!("* EXCLUDE ({})", list(&excluded))
            });
        }
        if !self.drops_geometry && !kept.iter().any(|name| geometries.contains(name)) {
            kept.extend(&main);
        }
        kept.extend(source_column.filter(|name| !self.columns.contains(name)));
        Ok(list(&kept))
    }
}

/// The rows with the columns that `*` leaves out of their files, such as GeoParquet's `bbox`, at the end.
fn with_extra_columns(rows: DataFrame) -> Result<DataFrame, DataFusionError> {
    let (state, plan) = rows.into_parts();
    Ok(DataFrame::new(state, craton_formats::with_coverings(&plan)?.unwrap_or(plan)))
}

/// The condition that the main geometry of `rows` intersects a box.
fn window(rows: &Query, [west, south, east, north]: [f64; 4]) -> Result<String, DataFusionError> {
    let schema = rows.own_schema();
    let main = rows.main_geometry().and_then(|name| {
        let geometry = GeometryType::of(schema.field_with_name(&name).ok()?.data_type())?;
        Some((quoted(&name), geometry))
    });
    let Some((column, geometry)) = main else { return plan_err!("a bbox needs a geometry column") };
    let is_in_degrees = geometry.crs.is_some_and(|crs| crs.is_geographic());
    if south > north
        || (west > east && !is_in_degrees)
        || !(west + south + east + north).is_finite()
    {
        return plan_err!("the bbox must be the least x and y, and then the greatest x and y");
    }
    // A box's sides are parallels and meridians, which a geography's edges are not.
    let shape = match geometry.edges {
        Edges::Planar => column,
        Edges::Spherical => format!("ST_TessellateGeom({column}, '0.1 m')"),
    };
    let meets = |west: f64, east: f64| {
        let sides = [west, south, east, north].map(|side| format!("'{side:?}'::float8"));
        format!("ST_Intersects({shape}, ST_MakeEnvelope({}))", sides.join(", "))
    };
    Ok(if west > east {
        format!("({} OR {})", meets(west, 180.0), meets(-180.0, east))
    } else {
        meets(west, east)
    })
}
