//! The lazy frame: a query that is built step by step.

mod analysis;
mod join;
mod merge;
mod nearest;
mod numbered;
mod relation;
mod rows;
mod sources;
mod spatial;
mod steps;

use std::collections::HashMap;

use craton_formats::WriteOptions;
use craton_types::{Crs, GeometryType, OptionValue};
use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::datatypes::{Int64Type, SchemaRef};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, TableReference, plan_datafusion_err};
use datafusion::error::DataFusionError;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::physical_plan::displayable;
use datafusion::prelude::DataFrame;
use datafusion::scalar::ScalarValue;
use futures::TryStreamExt;

pub use self::analysis::Neighbours;
pub use self::join::{How, SpatialJoin};
pub use self::merge::{Merge, MergeHow};
pub use self::nearest::Nearest;
pub use self::relation::{Distance, Relation};
pub use self::rows::Keep;
use crate::describe::column_types;
use crate::{Query, Result, Rows, Session};

/// A table that has not been computed yet.
///
/// Each step is planned at once, so a mistake is found where it is made, but no row is read until
/// the result is asked for. Expressions are SQL, with the same meaning as in a statement.
///
/// ```
/// # #[tokio::main]
/// # async fn main() -> craton::Result<()> {
/// # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/data")).unwrap();
/// use craton::{Frame, Relation, Session, SpatialJoin};
///
/// let session = Session::new()?;
/// let states = Frame::read(&session, "states.geojson").await?;
/// let airports = Frame::read(&session, "airports.csv").await?.select(&["iata", "geometry"]).await?;
/// let busiest = airports
///     .spatial_join(&states, SpatialJoin::on(Relation::Within)).await?
///     .aggregate(&["name"], &["count(*) AS airports"]).await?
///     .filter("airports > 200").await?;
/// assert_eq!(busiest.count().await?, 3);
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Frame {
    session: Session,
    query: Query,
    /// The geometry column that was chosen, which holds for as long as there is one of that name.
    chosen_geometry: Option<String>,
    /// The values of the parameters in the next step.
    parameters: HashMap<String, ScalarValue>,
}

impl Frame {
    /// The result's columns, with geometry as GeoArrow.
    pub fn schema(&self) -> Result<SchemaRef> {
        self.query.schema()
    }

    /// The name of each column, and its type as SQL spells it.
    pub fn columns(&self) -> Vec<(String, String)> {
        column_types(self.own_schema().as_arrow())
    }

    /// The column that spatial steps use: the one that was chosen, or else the one named `geometry`,
    /// or else the first geometry.
    pub fn geometry_name(&self) -> Option<&str> {
        self.geometry().ok().map(|(name, _)| name)
    }

    /// The CRS of that column, if it is known.
    pub fn crs(&self) -> Option<Crs> {
        self.geometry().ok()?.1.crs
    }

    /// Whether a bare distance between its geometries would be in degrees.
    pub fn is_in_degrees(&self) -> bool {
        self.geometry().is_ok_and(|(_, geometry)| crate::distance::is_in_degrees(&geometry))
    }

    /// Chooses the column that spatial steps use.
    pub fn set_geometry(&self, name: &str) -> Result<Self> {
        let field = self.own_schema().field_with_unqualified_name(name)?;
        if GeometryType::of(field.data_type()).is_none() {
            let help = format!("cast it, as in {}::geometry", quoted(name));
            return Err(plan_datafusion_err!("column {name} is no geometry\nhelp: {help}").into());
        }
        Ok(Self { chosen_geometry: Some(name.to_owned()), ..self.clone() })
    }

    /// A new query that computes it.
    pub fn query(&self) -> Query {
        self.query.next_run()
    }

    /// Computes all its rows.
    pub async fn collect(&self) -> Result<Vec<RecordBatch>> {
        self.query().collect().await
    }

    /// Computes its rows, and returns them as they come.
    pub async fn stream(&self) -> Result<Rows> {
        self.query().stream().await
    }

    /// Computes no more than its first `count` rows.
    pub async fn head(&self, count: usize) -> Result<Vec<RecordBatch>> {
        // A limit saves a sort most of its work, but would take a scan's rows from anywhere.
        let mut rows = if self.plan().exists(|step| Ok(matches!(step, LogicalPlan::Sort(_))))? {
            self.limit(count).await?.stream().await?
        } else {
            self.stream().await?
        };
        let mut batches = Vec::new();
        let mut wanted = count;
        while wanted > 0
            && let Some(batch) = rows.try_next().await?
        {
            let taken = wanted.min(batch.num_rows());
            batches.push(batch.slice(0, taken));
            wanted -= taken;
        }
        Ok(batches)
    }

    /// Counts its rows.
    pub async fn count(&self) -> Result<u64> {
        let counted = self.aggregate(&[], &["count(*)"]).await?.collect().await?;
        Ok(counted[0].column(0).as_primitive::<Int64Type>().value(0) as u64)
    }

    /// The plan that would compute it, as `EXPLAIN` shows it.
    pub async fn explain(&self) -> Result<String> {
        let plan = self.query().physical_plan().await?;
        Ok(displayable(plan.as_ref()).indent(false).to_string())
    }

    /// Writes its rows to the file or folder at `path`, all or none, and gives their number.
    pub async fn write(&self, path: &str, options: WriteOptions) -> Result<u64> {
        self.query().write(path, options).await
    }

    /// Writes its rows as `COPY ... TO 'address' (options)` does, so also to a table of PostGIS.
    pub async fn copy_to(&self, address: &str, options: &[(String, OptionValue)]) -> Result<u64> {
        let sink = self.session.open_sink(address, options).await?;
        Ok(self.query().write_to(sink).await?.rows)
    }

    fn plan(&self) -> &LogicalPlan {
        self.query.logical_plan()
    }

    fn own_schema(&self) -> &DFSchema {
        self.plan().schema()
    }

    fn names(&self) -> impl Iterator<Item = &String> {
        self.own_schema().fields().iter().map(|field| field.name())
    }

    /// A name for a column of a step's own, which none of the frame's columns has.
    fn unused_name(&self, stem: &str) -> String {
        let mut name = stem.to_owned();
        while self.has_column(&name) {
            name.push('_');
        }
        name
    }

    /// The name and type of the geometry that spatial steps use.
    fn geometry(&self) -> Result<(&str, GeometryType)> {
        let geometries = (self.own_schema().fields().iter()).filter_map(|field| {
            Some((field.name().as_str(), GeometryType::of(field.data_type())?))
        });
        let chosen = self.chosen_geometry.as_deref();
        let main = self.query.main_geometry();
        let best = geometries
            .min_by_key(|(name, _)| (Some(*name) != chosen, Some(*name) != main.as_deref()));
        let help = "make one, as with ST_Point(lon, lat, 4326)";
        Ok(best.ok_or_else(|| {
            plan_datafusion_err!("the frame has no geometry column\nhelp: {help}")
        })?)
    }

    fn with_query(&self, query: Query) -> Self {
        Self { chosen_geometry: self.chosen_geometry.clone(), ..Self::over(&self.session, query) }
    }

    /// The frame whose plan `step` builds on the plans of `inputs`.
    async fn build<const N: usize>(
        &self,
        inputs: [&Self; N],
        step: impl Fn([LogicalPlanBuilder; N]) -> Result<LogicalPlanBuilder, DataFusionError>
        + Send
        + Sync
        + 'static,
    ) -> Result<Self> {
        let context = self.session.datafusion().clone();
        let inputs = inputs.iter().map(|input| input.query.clone()).collect();
        let query_context = self.session.base_context().next_query();
        let query = Query::derive(query_context, inputs, move |plans| {
            let plan = step(std::array::from_fn(|index| plans[index].clone().into()));
            let plan = plan.and_then(LogicalPlanBuilder::build);
            let mut state = context.state();
            if plans.iter().all(|input| matches!(input, LogicalPlan::TableScan(_))) {
                // One step over bare tables needs no second optimizer pass, and planning is most of a small join.
                state.config_mut().options_mut().optimizer.max_passes = 1;
            }
            plan.map(|plan| DataFrame::new(state, plan))
        });
        Ok(self.with_query(query.await?))
    }
}

impl Session {
    /// Gives `frame` a name by which SQL can read it, in place of any table of that name.
    /// The name is read as in SQL, and so folds to lower case unless it is quoted.
    pub fn register(&self, name: &str, frame: &Frame) -> Result<()> {
        let context = self.datafusion();
        let name = TableReference::parse_str(name);
        context.deregister_table(name.clone())?;
        context.register_table(name, self.registered().view_of(frame.query.clone()))?;
        Ok(())
    }
}

/// Each column's name, and the expression for it.
fn columns_of(schema: &DFSchema) -> impl Iterator<Item = (&String, Expr)> {
    schema.iter().map(|(table, field)| (field.name(), Expr::from((table, field))))
}

fn name_taken(name: &str) -> DataFusionError {
    plan_datafusion_err!("there is a column {name} already\nhelp: give the new one another name")
}

/// A name as SQL that can mean nothing else.
fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}
