//! The layer of a GeoPackage that rows are appended to.

use std::sync::Arc;

use craton_gdal::Gdal;
use craton_geometry::Kind;
use craton_storage::StoredFile;
use craton_types::geoarrow;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::{Result, exec_err};

use super::drivers;
use crate::write::WriterContext;
use crate::write::conform::Conformer;
use crate::write::geo::Summary;

pub(super) struct OldLayer {
    pub name: String,
    pub index: usize,
    /// Gives the rows the layer's fields in their order, then any key, and then its geometry.
    pub conformer: Conformer,
    /// The types of those columns in the layer.
    pub types: Vec<DataType>,
    /// The column that holds the rows' keys. Without one, they are numbered after the old rows.
    pub key: Option<usize>,
    /// The kind of geometry that it is declared to hold, unless it takes any.
    kind: Option<Kind>,
}

impl OldLayer {
    /// The layer that the target names, or without the option `layer` the file's only one. It is
    /// `None` if a new layer is to be made.
    pub fn find(
        gdal: &'static Gdal,
        file: &StoredFile,
        context: &WriterContext<'_>,
    ) -> Result<Option<Self>> {
        let target = context.target;
        file.check_for_gdal()?;
        let mut log = gdal.log();
        let mut dataset = drivers::open(gdal, file, &["GPKG".to_owned()], false, &mut log)?;
        let names = dataset.layer_names();
        let wanted = target.layer_name();
        // SQLite's names are the same in any letter case.
        let index = match names.iter().position(|name| name.eq_ignore_ascii_case(&wanted)) {
            Some(index) => index,
            None if target.options.layer.is_some() || names.is_empty() => return Ok(None),
            None if names.len() == 1 => 0,
            None => {
                let names = names.join(", ");
                return exec_err!(
                    "{} has the layers {names}\nhelp: choose one with the write option layer",
                    file.name
                );
            }
        };
        let layer = dataset.layer(index).map_err(|cause| file.error(cause))?;
        let fields = layer.fields().into_iter();
        let mut fields: Vec<Field> =
            fields.map(|(name, data_type)| Field::new(name, data_type, true)).collect();
        let key_name = layer.key_name();
        let has_key =
            context.schema.fields().iter().any(|own| own.name().eq_ignore_ascii_case(&key_name));
        let key = has_key.then_some(fields.len());
        fields.extend(has_key.then(|| Field::new(key_name, DataType::Int64, true)));
        for (name, geometry) in super::geometry_columns(&layer)? {
            fields.push(Field::new(name, geometry.data_type(), true));
        }
        let columns =
            geoarrow::export(&RecordBatch::new_empty(Arc::new(Schema::new(fields))))?.schema();
        let code = layer.geometry_kind();
        Ok(Some(Self {
            name: layer.name(),
            index,
            conformer: Conformer::new(&context.schema, &columns, target)?,
            types: columns.fields().iter().map(|field| field.data_type().clone()).collect(),
            key,
            kind: Kind::ALL.into_iter().find(|kind| *kind as u32 == code),
        }))
    }

    /// Refuses geometries of another kind than the layer is declared to hold.
    pub fn check_kinds(&self, summary: Summary) -> Result<()> {
        let Some(declared) = self.kind else { return Ok(()) };
        let is_simple = |kind| matches!(kind, Kind::Point | Kind::LineString | Kind::Polygon);
        let fits =
            |kind| kind == declared || (declared == Kind::GeometryCollection && !is_simple(kind));
        let Some((other, _)) = summary.types().find(|(kind, _)| !fits(*kind)) else {
            return Ok(());
        };
        exec_err!(
            "layer {} is declared to hold only {}, and the new rows have a {}\n\
             help: convert them with ST_Multi or ST_Dump, or write the layer anew with all its rows",
            self.name,
            declared.name(),
            other.name()
        )
    }
}
