//! Writing ORC, with geometry as WKB that GeoParquet's metadata describes.
//!
//! The library writes one file on one thread, and no metadata. So each part is a small file of its
//! own, whose stripes are copied out, and the tail that lists them all is written here.

use bytes::Bytes;
use craton_storage::StagedFile;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, exec_datafusion_err};
use datafusion::error::DataFusionError;
use orc_prost::Message;
use orc_rust::compression::CompressionType;
use orc_rust::reader::metadata::read_metadata;
use orc_rust::{ArrowWriter, ArrowWriterBuilder, proto};

use crate::geo_metadata::GEO_KEY;
use crate::write::WriterContext;
use crate::write::coercion::Coercion;
use crate::write::geo::{self, GeometryColumn};
use crate::write::options::Compression;
use crate::write::parts::{Encoder, PartRows};

const MAGIC: &[u8] = b"ORC";
const BLOCK_BYTES: usize = 256 << 10;

pub(super) struct Orc {
    coercion: Coercion,
    geometries: Vec<GeometryColumn>,
    compression: Option<(CompressionType, proto::CompressionKind)>,
}

/// The type in which the format stores a column of `data_type`, if it has one.
fn stored_type(data_type: &DataType) -> Option<DataType> {
    use DataType::*;
    Some(match data_type {
        Boolean | Int8 | Int16 | Int32 | Int64 | Float32 | Float64 | Date32 => data_type.clone(),
        UInt8 | UInt16 | UInt32 | UInt64 => Int64,
        Float16 => Float32,
        Timestamp(unit, zone) => Timestamp(*unit, zone.as_ref().map(|_| "UTC".into())),
        text if text.is_string() => Utf8,
        bytes if bytes.is_binary() => Binary,
        _ => return None,
    })
}

fn write_error(cause: impl std::fmt::Display) -> DataFusionError {
    exec_datafusion_err!("{cause}")
}

impl Orc {
    pub fn new(context: &WriterContext<'_>) -> Result<Self> {
        let compression = match context.target.options.compression.unwrap_or(Compression::Snappy) {
            Compression::None => None,
            Compression::Snappy => Some((CompressionType::Snappy, proto::CompressionKind::Snappy)),
            Compression::Gzip => Some((CompressionType::Zlib, proto::CompressionKind::Zlib)),
            Compression::Zstd => Some((CompressionType::Zstd, proto::CompressionKind::Zstd)),
        };
        let coercion = Coercion::new(context, "ORC as it is written here", |_, data_type| {
            stored_type(data_type)
        })?;
        Ok(Self { coercion, geometries: geo::columns(context)?, compression })
    }

    fn writer<'a>(
        &self,
        out: &'a mut Vec<u8>,
        compression: Option<CompressionType>,
    ) -> Result<ArrowWriter<&'a mut Vec<u8>>> {
        let builder = ArrowWriterBuilder::new(out, self.coercion.schema.clone());
        let compressed = |builder: ArrowWriterBuilder<_>, kind| {
            builder.with_compression(kind).with_compression_block_size(BLOCK_BYTES)
        };
        compression.into_iter().fold(builder, compressed).try_build().map_err(write_error)
    }

    /// The footer and the postscript of a file that has no rows.
    fn empty_tail(&self) -> Result<(proto::Footer, proto::PostScript)> {
        let mut file = Vec::new();
        self.writer(&mut file, None)?.close().map_err(write_error)?;
        let length = usize::from(file.pop().unwrap_or_default());
        let (footer, postscript) = file[MAGIC.len()..].split_at(file.len() - MAGIC.len() - length);
        Ok((
            Message::decode(footer).map_err(write_error)?,
            Message::decode(postscript).map_err(write_error)?,
        ))
    }
}

impl Encoder for Orc {
    /// Stripes, each with its bytes.
    type Part = Vec<(proto::StripeInformation, Bytes)>;

    const PART_BYTES: usize = 32 << 20;

    async fn encode(&self, mut rows: PartRows) -> Result<Self::Part> {
        let mut batches = Vec::new();
        // The library's writer cannot move between threads, and so cannot wait for rows.
        while let Some((batch, _)) = rows.next().await {
            batches.push(batch);
        }
        let mut file = Vec::new();
        let mut writer = self.writer(&mut file, self.compression.map(|(kind, _)| kind))?;
        for batch in batches {
            writer.write(&self.coercion.apply(&batch)?).map_err(write_error)?;
        }
        writer.close().map_err(write_error)?;
        let mut file = Bytes::from(file);
        let metadata = read_metadata(&mut file).map_err(write_error)?;
        let stripes = metadata.stripe_metadatas().iter().map(|stripe| {
            let about = proto::StripeInformation {
                index_length: Some(stripe.index_length()),
                data_length: Some(stripe.data_length()),
                footer_length: Some(stripe.footer_length()),
                number_of_rows: Some(stripe.number_of_rows()),
                ..Default::default()
            };
            (
                about,
                file.slice(
                    stripe.offset() as usize
                        ..(stripe.footer_offset() + stripe.footer_length()) as usize,
                ),
            )
        });
        Ok(stripes.collect())
    }

    fn assemble(
        &self,
        parts: impl Iterator<Item = Result<Self::Part>>,
        staged: &mut StagedFile,
    ) -> Result<()> {
        let (mut footer, mut postscript) = self.empty_tail()?;
        let out = staged.out()?;
        out.write_all(MAGIC)?;
        for part in parts {
            for (stripe, bytes) in part? {
                out.write_all(&bytes)?;
                let offset =
                    footer.content_length.replace(footer.content_length() + bytes.len() as u64);
                footer.number_of_rows = Some(footer.number_of_rows() + stripe.number_of_rows());
                footer.stripes.push(proto::StripeInformation { offset, ..stripe });
            }
        }
        let entry = |geo: String| proto::UserMetadataItem {
            name: Some(GEO_KEY.to_owned()),
            value: Some(geo.into_bytes()),
        };
        footer.metadata.extend(geo::metadata(&self.geometries, &[], geo::Version::V1_1).map(entry));
        let mut tail = footer.encode_to_vec();
        if let Some((_, kind)) = self.compression {
            tail = tail.chunks(BLOCK_BYTES).flat_map(crate::orc::stored_block).collect();
            postscript.compression = Some(kind.into());
            postscript.compression_block_size = Some(BLOCK_BYTES as u64);
        }
        postscript.footer_length = Some(tail.len() as u64);
        tail.extend(postscript.encode_to_vec());
        tail.push(postscript.encoded_len() as u8);
        Ok(out.write_all(&tail)?)
    }
}
