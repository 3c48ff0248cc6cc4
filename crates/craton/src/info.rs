//! What files and services hold.

use craton_formats::ReadOptions;
use craton_grids::RasterInfo;
use craton_storage::Listing;
use craton_types::{Collection, Crs, GeometryType};
use datafusion::arrow::array::{Array, AsArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Float64Type, Int64Type};
use datafusion::common::Column;
use datafusion::error::DataFusionError;
use datafusion::functions_aggregate::count::count_all;
use datafusion::functions_aggregate::expr_fn::{array_agg, max, min};
use datafusion::logical_expr::{Expr, ExprFunctionExt};
use datafusion::prelude::DataFrame;

use crate::describe::column_types;
use crate::table_functions::list_files;
use crate::{Result, Session};

/// What is at a path.
#[derive(Debug, Clone)]
pub enum Info {
    /// One table, or each layer of a file.
    Tables(Vec<TableInfo>),
    /// Rasters of bands, whose pixels were not read.
    Rasters(Vec<RasterInfo>),
}

/// One table, or one layer of a file.
#[derive(Debug, Clone)]
pub struct TableInfo {
    /// The layer's name, if the file has several.
    pub layer: Option<String>,
    /// The number of files.
    pub files: usize,
    /// The number of rows.
    pub rows: u64,
    /// Each column's name and type.
    pub columns: Vec<(String, String)>,
    /// The geometry columns.
    pub geometries: Vec<GeometryInfo>,
}

/// A geometry column.
#[derive(Debug, Clone)]
pub struct GeometryInfo {
    /// The column's name.
    pub name: String,
    /// Its CRS, if that is known.
    pub crs: Option<Crs>,
    /// The kinds that it holds, such as `Polygon`.
    pub kinds: Vec<String>,
    /// The least x and y, then the greatest, if there is any coordinate.
    pub extent: Option<[f64; 4]>,
}

/// The columns of a summary for each geometry column: four of its extent, and its kinds.
const MEASURES: usize = 5;

impl Session {
    /// Reads the files at `path`, and describes their table or each of their layers.
    pub async fn info(&self, path: &str, options: ReadOptions) -> Result<Info> {
        self.info_with(path, options, &[]).await
    }

    /// As [`Self::info`], with options by name in case `path` is a service's address. A service is
    /// described from its metadata and its own count.
    pub async fn info_with(
        &self,
        path: &str,
        options: ReadOptions,
        service_options: &[(String, String)],
    ) -> Result<Info> {
        if let Some(collection) = self.open_collection(path, &options, service_options).await {
            return Ok(Info::Tables(vec![self.collection_info(collection?).await?]));
        }
        let listing = list_files(&[path.to_owned()], &self.access_policy()).await?;
        if let Some(rasters) = RasterInfo::of(&listing, &options).await? {
            return Ok(Info::Rasters(rasters));
        }
        let error = match self.table_info(&listing, options.clone()).await {
            Ok(table) => return Ok(Info::Tables(vec![table])),
            Err(error) => error,
        };
        let (Some(layers), None) = (error.layers(), &options.layer) else {
            return Err(error);
        };
        let mut tables = Vec::new();
        for layer in layers {
            let mut options = options.clone();
            options.layer = Some(layer.clone());
            tables.push(self.table_info(&listing, options).await?);
        }
        Ok(Info::Tables(tables))
    }

    async fn collection_info(&self, collection: Collection) -> Result<TableInfo> {
        let Collection { plan, kinds, extent, .. } = collection;
        let query = self.query_of(plan);
        let schema = query.own_schema();
        let count = query.then(|frame| frame.aggregate(Vec::new(), vec![count_all()]))?;
        let rows = count.collect().await?[0].column(0).as_primitive::<Int64Type>().value(0) as u64;
        let geometry = schema.fields().last().and_then(|field| {
            let crs = GeometryType::of(field.data_type())?.crs;
            Some(GeometryInfo { name: field.name().clone(), crs, kinds, extent })
        });
        let geometries = geometry.into_iter().collect();
        Ok(TableInfo { layer: None, files: 0, rows, columns: column_types(&schema), geometries })
    }

    async fn table_info(&self, listing: &Listing, mut options: ReadOptions) -> Result<TableInfo> {
        options.inference = craton_types::Inference::AllRows;
        let layer = options.layer.clone();
        let query = self.read_listed(vec![listing.clone()], options).await?;
        let schema = query.own_schema();
        let summary = query.then(summarize)?.collect().await?.remove(0);

        let types = schema
            .fields()
            .iter()
            .filter_map(|field| Some((field.name(), GeometryType::of(field.data_type())?)));
        let mut geometries = Vec::new();
        for ((name, geometry), measures) in types.zip(summary.columns()[1..].chunks(MEASURES)) {
            let side =
                |side: usize| measures[side].as_primitive::<Float64Type>().iter().next().flatten();
            let kinds = cast(measures[4].as_list::<i32>().values(), &DataType::Utf8)
                .map_err(DataFusionError::from)?;
            let names = kinds.as_string::<i32>().iter().flatten();
            let mut kinds = Vec::new();
            if measures[4].is_valid(0) {
                kinds.extend(names.map(|name| name.trim_start_matches("ST_").to_owned()));
            }
            kinds.sort();
            let extent = (|| Some([side(0)?, side(1)?, side(2)?, side(3)?]))();
            geometries.push(GeometryInfo { name: name.clone(), crs: geometry.crs, kinds, extent });
        }
        Ok(TableInfo {
            layer,
            files: listing.sources.len(),
            rows: summary.column(0).as_primitive::<Int64Type>().value(0) as u64,
            columns: column_types(&schema),
            geometries,
        })
    }
}

/// One row: the count, and then the measures of each geometry column.
fn summarize(frame: DataFrame) -> Result<DataFrame, DataFusionError> {
    let mut measures = vec![count_all()];
    for (table, field) in
        frame.schema().iter().filter(|(_, field)| GeometryType::of(field.data_type()).is_some())
    {
        let geometry = Expr::Column(Column::new(table.cloned(), field.name()));
        let call = |name: &str| {
            frame.registry().udf(name).map(|function| function.call(vec![geometry.clone()]))
        };
        measures.extend([
            min(call("st_xmin")?),
            min(call("st_ymin")?),
            max(call("st_xmax")?),
            max(call("st_ymax")?),
        ]);
        measures.push(array_agg(call("st_geometrytype")?).distinct().build()?);
    }
    frame.aggregate(Vec::new(), measures)
}
