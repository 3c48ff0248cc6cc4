//! The spatial steps on one frame.

use craton_functions::expr;
use craton_types::Crs;
use datafusion::arrow::array::{Array, AsArray};
use datafusion::arrow::datatypes::Float64Type;
use datafusion::common::plan_datafusion_err;
use datafusion::logical_expr::ident;
use datafusion::prelude::DataFrame;
use datafusion::scalar::ScalarValue;

use super::{Frame, Relation, columns_of, name_taken, quoted};
use crate::Result;

impl Frame {
    /// The rows whose geometry has `relation` to `window`, which is WKT, WKB or a geometry. If its CRS
    /// is unknown, it is taken to be the frame's. Parquet row groups that lie apart are skipped.
    pub async fn range_query(&self, relation: Relation, window: ScalarValue) -> Result<Self> {
        let (function, distance) = relation.call();
        let geometry = quoted(self.geometry()?.0);
        let third = if distance.is_some() { ", $2" } else { "" };
        let condition = format!("{function}({geometry}, $1::geometry{third})");
        self.filter_bound(&condition, [window].into_iter().chain(distance).collect()).await
    }

    /// Computes the box around all its geometries, as `[xmin, ymin, xmax, ymax]`.
    /// There is none if each is NULL or empty.
    pub async fn bounds(&self) -> Result<Option<[f64; 4]>> {
        let extent = format!("ST_Extent_Agg({}) AS extent", quoted(self.geometry()?.0));
        let sides = ["ST_XMin(extent)", "ST_YMin(extent)", "ST_XMax(extent)", "ST_YMax(extent)"];
        let found = self.aggregate(&[], &[&extent]).await?.select(&sides).await?.collect().await?;
        let row = found.iter().find(|batch| batch.num_rows() > 0 && batch.column(0).is_valid(0));
        Ok(row.map(|row| {
            std::array::from_fn(|side| row.column(side).as_primitive::<Float64Type>().value(0))
        }))
    }

    /// The frame with its geometry transformed to `crs`.
    pub async fn to_crs(&self, crs: &Crs) -> Result<Self> {
        let geometry = self.geometry()?.0.to_owned();
        let crs = crs.clone();
        self.build([self], move |[plan]| {
            let columns = columns_of(plan.schema()).map(|(name, column)| {
                if *name == geometry { expr::transform(column, &crs).alias(name) } else { column }
            });
            let columns: Vec<_> = columns.collect();
            plan.project(columns)
        })
        .await
    }

    /// The frame with its geometry said to be in `crs`, and no coordinate changed.
    pub async fn set_crs(&self, crs: &Crs) -> Result<Self> {
        let geometry = self.geometry()?.0;
        let relabelled = format!("ST_SetCRS({}, $1)", quoted(geometry));
        self.assign_bound(&[(geometry, &relabelled)], vec![crs.as_str().into()]).await
    }

    /// Does as [`Self::aggregate`], and gives each group the union of its geometries.
    pub async fn dissolve(&self, by: &[&str], aggregates: &[&str]) -> Result<Self> {
        let union = format!("ST_Union_Agg({0}) AS {0}", quoted(self.geometry()?.0));
        self.aggregate(by, &[&[union.as_str()], aggregates].concat()).await
    }

    /// Cuts space into about `cells` cells that hold similar numbers of rows, and adds a column `name`
    /// with each row's cell. A row is where the centre of its box is; NULL and EMPTY have no cell.
    ///
    /// `scheme` is `kdb`, `quadtree` or `str`, by default the setting `craton.partitioner`. The
    /// geometry is read once now, for a sample.
    pub async fn spatial_partition(
        &self,
        cells: usize,
        scheme: Option<&str>,
        name: &str,
    ) -> Result<Self> {
        if cells == 0 {
            return Err(plan_datafusion_err!("there must be at least one partition").into());
        }
        if self.has_column(name) {
            return Err(name_taken(name).into());
        }
        let mut state = self.session.begin_query().attach(self.session.datafusion().state());
        if let Some(scheme) = scheme {
            state.config_mut().options_mut().set("craton.partitioner", scheme)?;
        }
        let rows = DataFrame::new(state, self.plan().clone());
        let cell = craton_formats::cell_numbers(&rows, ident(self.geometry()?.0), cells)
            .await?
            .alias(name);
        self.build([self], move |[plan]| {
            let columns = columns_of(plan.schema()).map(|(_, column)| column);
            let columns: Vec<_> = columns.chain([cell.clone()]).collect();
            plan.project(columns)
        })
        .await
    }
}
