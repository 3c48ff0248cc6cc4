//! Writing CSV, GeoJSON and JSON. Each part of a compressed file is a gzip member or a Zstandard
//! frame of its own.

use std::io::Write;

use craton_storage::{FileCompression, Format, StagedFile};
use craton_types::geoarrow;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;

use crate::scan::main_geometry;
use crate::text::print::{CsvStyle, Features, Syntax};
use crate::write::WriterContext;
use crate::write::parts::{Encoder, PartRows};

pub(super) struct Text {
    syntax: Syntax,
    schema: SchemaRef,
    compression: Option<FileCompression>,
}

impl Text {
    pub fn new(WriterContext { target, schema, warnings }: &WriterContext<'_>) -> Result<Self> {
        let options = &target.options;
        let is_list = matches!(target.format, Format::GeoJson | Format::Json);
        let syntax = match target.format {
            Format::Csv | Format::Tsv => {
                let usual = CsvStyle::usual(warnings.clone());
                let style = CsvStyle {
                    delimiter: options.delimiter.unwrap_or(if target.format == Format::Tsv {
                        b'\t'
                    } else {
                        b','
                    }),
                    has_header: options.header.unwrap_or(usual.has_header),
                    geometry: options.csv_geometry.unwrap_or(usual.geometry),
                    escapes_formulas: options.escapes_formulas,
                    ..usual
                };
                for field in schema.fields() {
                    if let Some(crs) = geoarrow::type_of(field)?
                        .filter(|it| !style.keeps_crs(it))
                        .and_then(|it| it.crs)
                    {
                        warnings.push(format!(
                            "CSV does not say that the CRS is {crs}\nhelp: the option geometry 'ewkt' writes any SRID in each value"
                        ));
                    }
                }
                Syntax::Csv(style)
            }
            Format::Json | Format::JsonLines if main_geometry(schema)?.is_none() => {
                Syntax::Objects { is_array: is_list }
            }
            _ => Syntax::Features(Features::new(schema, is_list, warnings.clone())?),
        };
        Ok(Self { syntax, schema: schema.clone(), compression: target.compression })
    }

    fn compress(&self, text: Vec<u8>) -> Result<Vec<u8>> {
        Ok(match self.compression {
            None => text,
            Some(FileCompression::Zstd) => {
                let mut compressor = zstd::bulk::Compressor::new(zstd::DEFAULT_COMPRESSION_LEVEL)?;
                compressor.include_checksum(true)?;
                compressor.compress(&text)?
            }
            Some(FileCompression::Gzip) => {
                let mut compressor =
                    flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
                compressor.write_all(&text)?;
                compressor.finish()?
            }
        })
    }
}

impl Encoder for Text {
    type Part = Vec<u8>;

    async fn encode(&self, mut rows: PartRows) -> Result<Vec<u8>> {
        let mut text = Vec::with_capacity(4 * Self::PART_BYTES);
        while let Some((batch, rows_before)) = rows.next().await {
            if rows_before == 0 && batch.num_rows() > 0 {
                self.syntax.start(&batch, &mut text)?;
            }
            self.syntax.rows(&batch, rows_before, &mut text)?;
        }
        self.compress(text)
    }

    fn assemble(
        &self,
        parts: impl Iterator<Item = Result<Vec<u8>>>,
        staged: &mut StagedFile,
    ) -> Result<()> {
        let out = staged.out()?;
        let mut end = Vec::new();
        let mut has_rows = false;
        for part in parts {
            out.write_all(&part?)?;
            has_rows = true;
        }
        if !has_rows {
            self.syntax.start(&RecordBatch::new_empty(self.schema.clone()), &mut end)?;
        }
        self.syntax.end(has_rows, &mut end);
        Ok(out.write_all(&self.compress(end)?)?)
    }
}
