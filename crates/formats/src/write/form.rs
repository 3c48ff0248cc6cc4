//! What a target's name and options say of its form, and the places that cannot take that form.

use std::path::Path;

use craton_storage::{FileCompression, Format, Location, Pipe};
use datafusion::common::{Result, plan_err};

use super::{FormatWriter, WriteOptions};

pub(super) struct Form {
    pub format: Format,
    pub compression: Option<FileCompression>,
    pub is_folder: bool,
}

impl Form {
    /// A folder is GeoParquet and a pipe is CSV, unless an extension or an option says otherwise.
    pub fn of(name: &str, options: &WriteOptions, is_pipe: bool) -> Result<Self> {
        let bare_name = name.trim_end_matches('/');
        let is_geodatabase = Format::of_path(bare_name) == Some(Format::FileGeodatabase);
        let by_name = Format::of_path(if is_geodatabase { bare_name } else { name });
        let is_layered = options.format.or(by_name) == Some(Format::GeoPackage);
        let is_folder = (name.ends_with('/') && !is_geodatabase)
            || !options.partition_by.is_empty()
            || (options.appends && !is_layered && (by_name.is_none() || Path::new(name).is_dir()));
        let usual = if is_folder { Some(Format::Parquet) } else { is_pipe.then_some(Format::Csv) };
        let (_, format) = FormatWriter::of(name, options.format.or(by_name).or(usual))?;
        options.check(format)?;
        let compression = FileCompression::split(name).1;
        let is_text = matches!(format.family(), Format::Csv | Format::GeoJson);
        let refusal = match format {
            _ if compression.is_some() && (is_folder || !is_text) => {
                "only text formats can be compressed as a whole, and not in a folder\nhelp: leave out the last extension"
            }
            _ if is_pipe && (is_folder || options.appends) => {
                "a pipe cannot be partitioned or appended to\nhelp: write to a folder"
            }
            _ if options.appends && !is_folder && !is_layered => {
                "only a folder or a GeoPackage can be appended to\nhelp: write to a folder, whose path ends in /"
            }
            Format::FileGeodatabase if is_folder || !is_geodatabase => {
                "a File Geodatabase is one folder, whose name must end in .gdb"
            }
            Format::Spreadsheet
                if by_name == Some(format) && !name.to_lowercase().ends_with(".xlsx") =>
            {
                "of the kinds of workbook, only .xlsx can be written"
            }
            _ => return Ok(Self { format, compression, is_folder }),
        };
        plan_err!("{name}: {refusal}")
    }

    /// Refuses a `location`, which may be a `pipe`, that cannot be written in this form.
    pub fn check_location(
        &self,
        location: &Location,
        pipe: Option<&Pipe>,
        options: &WriteOptions,
    ) -> Result<()> {
        if let Location::Local(path) = location {
            let allowed = path.access().check_write(path);
            allowed.map_err(|cause| location.error(format!("cannot write it: {cause}")))?;
        }
        let is_local_file =
            matches!(location, Location::Local(_)) && pipe.is_none() && !self.is_folder;
        let is_text = matches!(self.format.family(), Format::Csv | Format::GeoJson)
            || matches!(self.format, Format::Kml | Format::Gpx | Format::Dxf);
        let refusal = match self.format {
            _ if matches!(location, Location::Http(_)) => {
                "a web address cannot be written\nhelp: use a path, or an object store's URL"
            }
            _ if !is_text && pipe.is_some_and(Pipe::shows_on_terminal) => {
                "it is a terminal, and the format is not text\nhelp: pipe it to a program, or name a file"
            }
            Format::Shapefile if !is_local_file => {
                "a Shapefile's parts cannot all be replaced at once there\nhelp: write a .zip"
            }
            Format::FileGeodatabase if !is_local_file => {
                "a File Geodatabase can be written only to a local folder\nhelp: write a GeoPackage"
            }
            _ if options.appends && !self.is_folder && !is_local_file => {
                "appends to a GeoPackage there could overwrite each other\nhelp: append to a folder, or to a local file"
            }
            _ => return Ok(()),
        };
        plan_err!("{}: {refusal}", location.name())
    }
}
