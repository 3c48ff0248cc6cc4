//! Writing a Shapefile, loose or zipped.
//!
//! GDAL's writer is not used, since it rounds small numbers and truncates long text with at most a
//! warning.

mod dbf;
mod shapes;

use std::fs::{self, File};
use std::io;
use std::path::Path;

use craton_storage::staging::SIDECARS;
use craton_storage::{Format, StagedFile};
use datafusion::common::{Result, exec_err, plan_err};
use dbf::{Cells, DbfWriter};
use shapes::{Shapes, ShpWriter};
use zip::write::SimpleFileOptions;

use crate::scan::main_geometry;
use crate::write::WriterContext;
use crate::write::coercion::Coercion;
use crate::write::geo::is_other_geometry;
use crate::write::parts::{Encoder, PartRows};

/// Beyond this, other programs cannot read a `.shp` or a `.dbf`.
const MAX_FILE_BYTES: u64 = i32::MAX as u64;

pub(super) struct Shapefile {
    coercion: Coercion,
    geometry: usize,
    /// The index of each other column, and its name in the `.dbf`.
    fields: Vec<(usize, String)>,
    prj: Option<String>,
    is_zipped: bool,
}

fn check_size(bytes: u64) -> Result<()> {
    if bytes > MAX_FILE_BYTES {
        return exec_err!(
            "a Shapefile's parts cannot be over 2 GB\nhelp: write GeoParquet or a GeoPackage"
        );
    }
    Ok(())
}

impl Shapefile {
    pub fn new(context: &WriterContext<'_>) -> Result<Self> {
        let Some((geometry, geometry_type)) = main_geometry(&context.schema)? else {
            return plan_err!("a Shapefile needs a geometry column");
        };
        let coercion = Coercion::new(context, "a Shapefile", |index, data_type| {
            if index == geometry {
                Some(data_type.clone())
            } else if is_other_geometry(&context.schema, index) {
                None
            } else {
                dbf::stored_type(data_type)
            }
        })?;
        let fields = dbf::names(&coercion, geometry)?;
        let prj = geometry_type.crs.map(|crs| crs.to_esri_wkt());
        Ok(Self {
            coercion,
            geometry,
            fields,
            prj: prj.transpose()?,
            is_zipped: context.target.format == Format::Zip,
        })
    }
}

impl Encoder for Shapefile {
    type Part = (Shapes, Cells);

    async fn encode(&self, mut rows: PartRows) -> Result<Self::Part> {
        let mut shapes = Shapes::default();
        let mut cells = Cells::new(self.fields.len());
        while let Some((batch, rows_before)) = rows.next().await {
            let batch = self.coercion.apply(&batch)?;
            shapes.add(batch.column(self.geometry), rows_before, &|change| {
                self.coercion.report(self.geometry, change)
            })?;
            cells.add(&batch, &self.fields, rows_before, &self.coercion)?;
        }
        Ok((shapes, cells))
    }

    fn assemble(
        &self,
        parts: impl Iterator<Item = Result<Self::Part>>,
        staged: &mut StagedFile,
    ) -> Result<()> {
        let mut shp = staged.path();
        let unzipped = staged.path().with_added_extension("parts");
        let file_name = shp.file_name().unwrap_or_default().to_string_lossy().into_owned();
        if self.is_zipped {
            fs::create_dir(&unzipped)?;
            shp = unzipped.join(format!("{}.shp", Format::stem(&file_name)));
        }
        let spelled = |extension: &str| {
            if file_name.ends_with(".SHP") {
                extension.to_uppercase()
            } else {
                extension.to_owned()
            }
        };
        let sidecar = |extension: &str| shp.with_extension(spelled(extension));
        let mut shapes = ShpWriter::new(&shp, &sidecar("shx"))?;
        let mut table = DbfWriter::new(staged.scratch_file()?, self.fields.len());
        for part in parts {
            let (own_shapes, cells) = part?;
            shapes.append(&own_shapes)?;
            table.append(cells)?;
        }
        shapes.finish()?;
        table.finish(&self.fields, &self.coercion.schema, &sidecar("dbf"))?;
        fs::write(sidecar("cpg"), "UTF-8")?;
        self.prj.iter().try_for_each(|prj| fs::write(sidecar("prj"), prj))?;
        if self.is_zipped {
            zip_up(&unzipped, staged)?;
            return Ok(fs::remove_dir_all(unzipped)?);
        }
        let mut outdated = SIDECARS.into_iter().filter(|extension| !sidecar(extension).exists());
        Ok(outdated.try_for_each(|extension| staged.remove_sidecar(&spelled(extension)))?)
    }
}

fn zip_up(folder: &Path, staged: &StagedFile) -> io::Result<()> {
    let mut archive = zip::ZipWriter::new(io::BufWriter::new(File::create(staged.path())?));
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let options =
            SimpleFileOptions::default().compression_method(zip::CompressionMethod::Deflated);
        archive.start_file(entry.file_name().to_string_lossy(), options)?;
        io::copy(&mut File::open(entry.path())?, &mut archive)?;
    }
    io::Write::flush(&mut archive.finish()?)
}
