//! The options of `COPY ... TO 'path' (name value)`.

use craton_storage::Format;
use craton_types::{NamedOption, OptionValue};
use datafusion::common::{Result, plan_err};

use crate::options::delimiter;

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) enum Compression {
    None,
    Snappy,
    Gzip,
    Zstd,
}

/// How a geometry column is written.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum CsvGeometry {
    /// Well-known text.
    Wkt,
    /// WKT after its SRID.
    Ewkt,
    /// Hexadecimal WKB with its SRID.
    Wkb,
    /// Two columns of numbers.
    Xy,
}

/// How to write files.
#[derive(Debug, Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct WriteOptions {
    /// The format, in place of the one that the extension stands for.
    pub format: Option<Format>,
    /// Whether the rows are sorted into the spatial layout.
    pub is_spatial: bool,
    /// The columns whose values name a folder's subfolders, from the outermost in.
    pub partition_by: Vec<String>,
    /// Whether the files hold those columns too.
    pub(crate) writes_partition_columns: bool,
    /// Whether the rows are added to those of a folder or of a GeoPackage's layer.
    pub appends: bool,
    pub(crate) file_rows: Option<usize>,
    pub(crate) compression: Option<Compression>,
    pub(crate) row_group_rows: Option<usize>,
    pub(crate) is_native: bool,
    pub(crate) is_geoparquet_2: bool,
    pub(crate) covering: Option<bool>,
    /// How CSV holds a geometry.
    pub csv_geometry: Option<CsvGeometry>,
    pub(crate) delimiter: Option<u8>,
    pub(crate) header: Option<bool>,
    pub(crate) escapes_formulas: Option<bool>,
    pub(crate) layer: Option<String>,
    /// What the result inherits from its files. It is here so that it reaches a cluster's workers.
    pub(crate) inherited: crate::scan::InheritedMetadata,
    /// Each option as it was set.
    pub given: Vec<String>,
}

impl WriteOptions {
    /// Sets the option `name`, in any letter case, from its text on a command line.
    pub fn set(&mut self, name: &str, text: &str) -> Result<()> {
        self.set_value(name, &text.into())
    }

    /// Sets the option `name`, in any letter case.
    pub fn set_value(&mut self, name: &str, value: &OptionValue) -> Result<()> {
        let option = NamedOption { name, value };
        let word = option.word();
        let rows = || {
            let rows = value.as_integer().filter(|rows: &usize| *rows > 0);
            rows.ok_or_else(|| option.invalid("a number of rows"))
        };
        match (name.to_ascii_lowercase().as_str(), word.as_str()) {
            ("format", "xls" | "xlsb" | "xlsm" | "ods") => {
                return Err(option.invalid("'xlsx' for a workbook"));
            }
            ("format", _) => {
                let wanted = || option.invalid(&format!("one of {}", Format::choices()));
                self.format = Some(Format::named(&word).ok_or_else(wanted)?);
            }
            ("layout", "hilbert" | "none") => self.is_spatial = word == "hilbert",
            ("layout", _) => return Err(option.invalid("'hilbert' or 'none'")),
            ("partition_by", _) => self.partition_by = option.texts()?,
            ("write_partition_columns", _) => self.writes_partition_columns = option.flag()?,
            ("append", _) => self.appends = option.flag()?,
            ("geoparquet_version", "1.1" | "1.1.0" | "v1") => self.is_geoparquet_2 = false,
            ("geoparquet_version", "2" | "2.0" | "2.0.0" | "v2") => {
                self.is_geoparquet_2 = true;
                self.is_native = true;
            }
            ("geoparquet_version", _) => return Err(option.invalid("'1.1' or '2.0'")),
            ("file_rows", _) => self.file_rows = Some(rows()?),
            ("row_group_rows", _) => self.row_group_rows = Some(rows()?),
            ("compression", "none" | "uncompressed") => self.compression = Some(Compression::None),
            ("compression", "snappy") => self.compression = Some(Compression::Snappy),
            ("compression", "gzip" | "zlib") => self.compression = Some(Compression::Gzip),
            ("compression", "zstd") => self.compression = Some(Compression::Zstd),
            ("compression", _) => return Err(option.invalid("'snappy', 'zstd', 'gzip' or 'none'")),
            ("geometry", "native") => self.is_native = true,
            ("geometry", "wkt") => self.csv_geometry = Some(CsvGeometry::Wkt),
            ("geometry", "ewkt") => self.csv_geometry = Some(CsvGeometry::Ewkt),
            ("geometry", "wkb") => self.csv_geometry = Some(CsvGeometry::Wkb),
            ("geometry", "xy") => self.csv_geometry = Some(CsvGeometry::Xy),
            ("geometry", _) => {
                return Err(
                    option.invalid("'wkt', 'ewkt', 'wkb' or 'xy' for CSV, or 'native' for Parquet")
                );
            }
            ("covering", _) => self.covering = Some(option.flag()?),
            ("delimiter", _) => {
                self.delimiter =
                    Some(delimiter(&word).ok_or_else(|| option.invalid("one ASCII character"))?)
            }
            ("header", _) => self.header = Some(option.flag()?),
            ("escape_formulas", _) => self.escapes_formulas = Some(option.flag()?),
            ("layer", _) => self.layer = Some(option.text()?),
            _ => {
                return plan_err!(
                    "there is no option {name} for writing\nhelp: the options are append, compression, covering, \
                     delimiter, escape_formulas, file_rows, format, geometry, geoparquet_version, header, layer, \
                     layout, partition_by, row_group_rows and write_partition_columns"
                );
            }
        }
        self.given.push(format!("{name}={value}"));
        Ok(())
    }

    /// Refuses an option that would do nothing in `format`.
    pub(crate) fn check(&self, format: Format) -> Result<()> {
        let is_parquet = format == Format::Parquet;
        let is_csv = format.family() == Format::Csv;
        let has_layers =
            matches!(format.family(), Format::Other | Format::Spreadsheet) && format != Format::Gpx;
        // An append reads the old files' columns back, which these formats change.
        let has_own_columns = !matches!(
            format,
            Format::Kml
                | Format::Kmz
                | Format::Gpx
                | Format::Dxf
                | Format::Spreadsheet
                | Format::FileGeodatabase
                | Format::Zip
        );
        if self.appends && self.header == Some(false) {
            return plan_err!(
                "files without a header cannot be appended to, since their columns have no names"
            );
        }
        let options = [
            ("compression", self.compression.is_some(), is_parquet || format == Format::Orc),
            ("row_group_rows", self.row_group_rows.is_some(), is_parquet),
            ("geoparquet_version", self.is_geoparquet_2, is_parquet),
            ("geometry 'native'", self.is_native, is_parquet),
            ("covering", self.covering.is_some(), is_parquet),
            ("geometry", self.csv_geometry.is_some(), is_csv),
            ("delimiter", self.delimiter.is_some(), is_csv),
            ("header", self.header.is_some(), is_csv),
            ("escape_formulas", self.escapes_formulas.is_some(), is_csv),
            ("layer", self.layer.is_some(), has_layers),
            ("append", self.appends, has_own_columns),
        ];
        match options.into_iter().find(|(_, is_set, applies)| *is_set && !applies) {
            Some((name, ..)) => {
                plan_err!("the option {name} does not apply to .{} files", format.extension())
            }
            None => Ok(()),
        }
    }
}
