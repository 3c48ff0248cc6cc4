//! Writing GeoParquet 1.1 or 2.0. A part is a row group.

mod pages;

use std::sync::Arc;

use craton_geometry::Bounds;
use craton_storage::StagedFile;
use craton_types::Edges;
use datafusion::arrow::array::{Array, ArrayRef, Float32Array, StructArray};
use datafusion::arrow::datatypes::{
    DataType, Field, Fields, IntervalUnit, Schema, SchemaRef, TimeUnit,
};
use datafusion::common::Result;
use parquet::arrow::arrow_writer::{ArrowRowGroupWriterFactory, compute_leaves};
use parquet::arrow::{
    ARROW_SCHEMA_META_KEY, ArrowSchemaConverter, PARQUET_FIELD_ID_META_KEY, encode_arrow_schema,
};
use parquet::basic::{Compression as Codec, LogicalType, Repetition, Type as Physical};
use parquet::file::metadata::{FileMetaData, KeyValue};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{SchemaDescriptor, Type};

use self::pages::{Chunk, ErrorLatch, FileWriter, PageCollector};
use crate::geo_metadata::GEO_KEY;
use crate::names::free_name;
use crate::parquet::WRITER;
use crate::write::WriterContext;
use crate::write::coercion::{Coercion, without_views};
use crate::write::geo::{self, BOX_MEMBERS, GeometryColumn, Summary, Version};
use crate::write::options::Compression;
use crate::write::parts::{Encoder, PartRows};

/// The key of the metadata by which a column asks for a field id. Parquet's own key is ignored, since a
/// join could bring two columns that have one id.
pub const OWN_FIELD_ID: &str = "craton:field_id";

const GROUP_ROWS: usize = 1 << 20;
/// In a spatial layout, smaller row groups let a spatial filter skip more.
const SPATIAL_GROUP_ROWS: usize = 1 << 16;
/// A column whose dictionary outgrows this falls back to plain encoding. A low limit wastes less
/// time before that.
const DICTIONARY_BYTES: usize = 128 << 10;

pub(super) struct Parquet {
    coercion: Coercion,
    geometries: Vec<GeometryColumn>,
    /// The result's columns, and then the coverings.
    schema: SchemaRef,
    root: Arc<Type>,
    properties: Arc<WriterProperties>,
    group_rows: usize,
    version: Version,
}

/// The type in which the format stores a column of `data_type`, if it has one.
fn stored_type(data_type: &DataType) -> Option<DataType> {
    Some(match data_type {
        DataType::Timestamp(TimeUnit::Second, zone) => {
            DataType::Timestamp(TimeUnit::Millisecond, zone.clone())
        }
        DataType::Time32(_) => DataType::Time32(TimeUnit::Millisecond),
        DataType::Date64 => DataType::Date32,
        DataType::Interval(IntervalUnit::MonthDayNano) | DataType::Union(..) => return None,
        other => other.clone(),
    })
}

fn box_fields() -> Fields {
    BOX_MEMBERS.into_iter().map(|name| Field::new(name, DataType::Float32, false)).collect()
}

impl Parquet {
    pub fn new(context: &WriterContext<'_>) -> Result<Self> {
        let options = &context.target.options;
        let coercion = Coercion::new(context, "Parquet", |_, data_type| stored_type(data_type))?;
        let mut fields = coercion.schema.fields().to_vec();
        for (field, given) in fields.iter_mut().zip(context.schema.fields()) {
            if let Some(id) = given.metadata().get(OWN_FIELD_ID) {
                Arc::make_mut(field)
                    .metadata_mut()
                    .insert(PARQUET_FIELD_ID_META_KEY.to_owned(), id.clone());
            }
        }
        let mut geometries = geo::columns(context)?;
        // A geography gets no covering, since a geodesic edge can leave the bounding box of its
        // vertices.
        let is_covered = |column: &&mut GeometryColumn| {
            column.geometry.edges == Edges::Planar && options.covering.unwrap_or(!options.is_native)
        };
        for (index, column) in geometries.iter_mut().filter(is_covered).enumerate() {
            let name = if index == 0 { "bbox".to_owned() } else { format!("{}_bbox", column.name) };
            let name = free_name(&name, |name| {
                let mut taken =
                    fields.iter().map(|field| field.name()).chain(&options.partition_by);
                taken.any(|taken| taken.eq_ignore_ascii_case(name))
            });
            fields.push(Arc::new(Field::new(
                column.covering.insert(name).as_str(),
                DataType::Struct(box_fields()),
                true,
            )));
        }
        let schema = Arc::new(Schema::new(fields));

        let mut roots =
            ArrowSchemaConverter::new().convert(&schema)?.root_schema().get_fields().to_vec();
        if options.is_native {
            for column in &geometries {
                let plain = roots[column.index].get_basic_info();
                let id = plain.has_id().then(|| plain.id());
                roots[column.index] = Arc::new(native_type(column, id)?);
            }
        }
        let root = Arc::new(Type::group_type_builder("schema").with_fields(roots).build()?);
        let mut properties = WriterProperties::builder()
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_dictionary_page_size_limit(DICTIONARY_BYTES)
            .set_compression(match options.compression.unwrap_or(Compression::Snappy) {
                Compression::None => Codec::UNCOMPRESSED,
                Compression::Snappy => Codec::SNAPPY,
                Compression::Gzip => Codec::GZIP(Default::default()),
                Compression::Zstd => Codec::ZSTD(Default::default()),
            });
        for leaf in SchemaDescriptor::new(Arc::clone(&root)).columns() {
            let is_wkb =
                geometries.iter().any(|column| leaf.path().parts() == [column.name.as_str()]);
            if is_wkb
                || geometries
                    .iter()
                    .any(|column| column.covering.as_ref() == leaf.path().parts().first())
            {
                properties = properties.set_column_dictionary_enabled(leaf.path().clone(), false);
            }
            if is_wkb && !options.is_native {
                properties = properties
                    .set_column_statistics_enabled(leaf.path().clone(), EnabledStatistics::None);
            }
        }
        let properties = Arc::new(properties.build());
        let group_rows = options.row_group_rows.unwrap_or(if options.is_spatial {
            SPATIAL_GROUP_ROWS
        } else {
            GROUP_ROWS
        });
        let version = if options.is_geoparquet_2 { Version::V2_0 } else { Version::V1_1 };
        Ok(Self { coercion, geometries, schema, root, properties, group_rows, version })
    }
}

fn native_type(column: &GeometryColumn, id: Option<i32>) -> Result<Type> {
    let crs = match &column.geometry.crs {
        Some(crs) if crs.is_lon_lat() => None,
        Some(_) => Some(column.projjson.to_string()),
        None => Some("srid:0".to_owned()),
    };
    let logical = match column.geometry.edges {
        Edges::Planar => LogicalType::geometry(crs),
        Edges::Spherical => LogicalType::geography(crs, None),
    };
    let builder = Type::primitive_type_builder(&column.name, Physical::BYTE_ARRAY).with_id(id);
    Ok(builder.with_repetition(Repetition::OPTIONAL).with_logical_type(Some(logical)).build()?)
}

/// The greatest `f32` that is no more than `at`. Half of all numbers round upwards, so it is
/// branch-free, which also lets the compiler vectorize it.
#[inline]
fn float_below(at: f64) -> f32 {
    let nearest = at as f32;
    let step = u32::from(f64::from(nearest) > at);
    // The bits of a negative float grow as it falls, from those of -0 on.
    f32::from_bits(if nearest.is_sign_negative() {
        nearest.to_bits() + step
    } else {
        nearest.to_bits() - step
    })
}

/// One member of the covering column: a side of each box, rounded outwards to `f32`. For an empty
/// geometry it is NaN, which statistics leave out.
fn side_in_floats(boxes: &[Bounds], side: usize) -> ArrayRef {
    let round = |bounds: &Bounds| {
        let float = if side < 2 {
            float_below(bounds.min[side])
        } else {
            -float_below(-bounds.max[side - 2])
        };
        if bounds.is_empty() { f32::NAN } else { float }
    };
    Arc::new(Float32Array::from(boxes.iter().map(round).collect::<Vec<_>>()))
}

impl Encoder for Parquet {
    type Part = (Vec<Chunk>, Vec<Summary>);

    const PART_BYTES: usize = 32 << 20;

    fn part_rows(&self) -> usize {
        self.group_rows
    }

    async fn encode(&self, mut rows: PartRows) -> Result<Self::Part> {
        let collector = PageCollector::default();
        let model = SerializedFileWriter::new(
            std::io::sink(),
            Arc::clone(&self.root),
            Arc::clone(&self.properties),
        )?;
        // The row group's index is used only for encryption, so any will do.
        let mut writers = ArrowRowGroupWriterFactory::new(&model, Arc::clone(&self.schema))
            .with_page_store_factory(Arc::new(collector.clone()))
            .create_column_writers(0)?;
        drop(model);
        let mut summaries = vec![Summary::EMPTY; self.geometries.len()];
        while let Some((batch, _)) = rows.next().await {
            let mut arrays = self.coercion.apply(&batch)?.columns().to_vec();
            for (column, summary) in self.geometries.iter().zip(&mut summaries) {
                let wkb = batch.column(column.index);
                let mut boxes = Vec::with_capacity(batch.num_rows());
                summary.add(wkb, |bounds| boxes.push(bounds))?;
                if column.covering.is_some() {
                    arrays.push(Arc::new(StructArray::new(
                        box_fields(),
                        (0..4).map(|side| side_in_floats(&boxes, side)).collect(),
                        wkb.nulls().cloned(),
                    )));
                }
            }
            let mut leaves = Vec::new();
            for (field, array) in self.schema.fields().iter().zip(&arrays) {
                leaves.append(&mut compute_leaves(field, array)?);
            }
            writers.iter_mut().zip(&leaves).try_for_each(|(writer, leaf)| writer.write(leaf))?;
        }
        let closed = writers.into_iter().map(|writer| writer.close());
        let chunks = closed.enumerate().map(|(leaf, closed)| collector.chunk(leaf, &closed?));
        Ok((chunks.collect::<Result<_, _>>()?, summaries))
    }

    fn assemble(
        &self,
        parts: impl Iterator<Item = Result<Self::Part>>,
        staged: &mut StagedFile,
    ) -> Result<()> {
        let leaves = Arc::new(SchemaDescriptor::new(Arc::clone(&self.root)));
        let mut sink = ErrorLatch::new(staged.out()?);
        let mut file = FileWriter::new(&mut sink, Arc::clone(&leaves))?;
        let mut summaries = vec![Summary::EMPTY; self.geometries.len()];
        for part in parts {
            let (chunks, found) = part?;
            file.write_group(chunks)?;
            summaries.iter_mut().zip(found).for_each(|(summary, found)| summary.merge(found));
        }
        let geo = geo::metadata(&self.geometries, &summaries, self.version)
            .map(|geo| (GEO_KEY.to_owned(), geo));
        let plain = |field: &Arc<Field>| {
            Field::clone(field).with_data_type(without_views(field.data_type()))
        };
        let fields: Vec<Field> = self.schema.fields().iter().map(plain).collect();
        let schema = encode_arrow_schema(&Schema::new_with_metadata(
            fields,
            geo.clone().into_iter().collect(),
        ));
        let entries = geo.into_iter().chain([(ARROW_SCHEMA_META_KEY.to_owned(), schema)]);
        let about = FileMetaData::new(
            self.properties.writer_version().as_num(),
            file.rows(),
            Some(format!("{WRITER}{}", env!("CARGO_PKG_VERSION"))),
            Some(entries.map(|(key, value)| KeyValue::new(key, value)).collect()),
            leaves,
            None,
        );
        file.finish(about)?;
        Ok(sink.check()?)
    }
}

#[cfg(test)]
mod tests {
    use super::float_below;

    #[test]
    fn floats_round_down_by_the_least_step() {
        for at in [0.0, 1.0, 0.1, 0.7, 1e-60, 1e60, 16_777_217.0, 16_777_219.0]
            .into_iter()
            .flat_map(|at| [at, -at])
        {
            let below = float_below(at);
            assert!(f64::from(below) <= at && at < f64::from(below.next_up()), "{at} gave {below}");
        }
    }
}
