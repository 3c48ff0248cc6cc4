//! File formats, and the extensions that stand for them.

/// A file format.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Format {
    /// Parquet, with or without geometry.
    Parquet,
    /// Apache ORC.
    Orc,
    /// Arrow IPC, in its file form.
    Arrow,
    /// Arrow IPC, in its stream form.
    ArrowStream,
    /// Delimited text.
    Csv,
    /// Text delimited by tabs.
    Tsv,
    /// A geometry on each line, as WKT or hexadecimal WKB, with no header.
    GeometryLines,
    /// A FeatureCollection.
    GeoJson,
    /// A feature on each line.
    GeoJsonLines,
    /// Like [`Self::GeoJson`], or an array of plain objects. A result without geometry is written
    /// as the latter.
    Json,
    /// Like [`Self::GeoJsonLines`], or a plain object on each line. A result without geometry is
    /// written as the latter.
    JsonLines,
    /// An Excel or OpenDocument workbook.
    Spreadsheet,
    /// An Esri Shapefile, with its sidecars.
    Shapefile,
    /// A zip archive of any format. It is written as a Shapefile.
    Zip,
    /// OGC GeoPackage.
    GeoPackage,
    /// FlatGeobuf.
    FlatGeobuf,
    /// An Esri File Geodatabase, which is a folder.
    FileGeodatabase,
    /// OGC KML.
    Kml,
    /// KML in a zip archive.
    Kmz,
    /// The GPS Exchange Format.
    Gpx,
    /// AutoCAD's Drawing Exchange Format.
    Dxf,
    /// OpenStreetMap's PBF format.
    OsmPbf,
    /// A raster that GDAL reads, such as a GeoTIFF.
    Raster,
    /// Arrays of any rank: NetCDF or HDF.
    Cube,
    /// Whatever other vector format GDAL can read.
    Other,
}

/// Each format's extensions. The `format` option takes the same words.
const EXTENSIONS: [(Format, &[&str]); 25] = [
    (Format::Parquet, &["parquet", "geoparquet", "pq"]),
    (Format::Orc, &["orc"]),
    (Format::Arrow, &["arrow", "feather", "ipc"]),
    (Format::ArrowStream, &["arrows"]),
    (Format::Csv, &["csv"]),
    (Format::Tsv, &["tsv"]),
    (Format::GeometryLines, &["wkt", "wkb"]),
    (Format::GeoJson, &["geojson"]),
    (Format::GeoJsonLines, &["geojsonl", "geojsons", "geojsonseq"]),
    (Format::Json, &["json"]),
    (Format::JsonLines, &["jsonl", "ndjson"]),
    (Format::Spreadsheet, &["xlsx", "xlsm", "xlsb", "xls", "ods"]),
    (Format::Shapefile, &["shp", "shapefile"]),
    (Format::Zip, &["zip", "shz"]),
    (Format::GeoPackage, &["gpkg", "geopackage"]),
    (Format::FlatGeobuf, &["fgb", "flatgeobuf"]),
    (Format::FileGeodatabase, &["gdb"]),
    (Format::Kml, &["kml"]),
    (Format::Kmz, &["kmz"]),
    (Format::Gpx, &["gpx"]),
    (Format::Dxf, &["dxf"]),
    (Format::OsmPbf, &["pbf"]),
    (
        Format::Raster,
        &["tif", "tiff", "raster", "vrt", "grib", "grib2", "grb", "grb2", "jp2", "img", "asc"],
    ),
    (
        Format::Cube,
        &["nc", "nc3", "nc4", "cdf", "netcdf", "hdf", "h4", "hdf4", "h5", "hdf5", "he5"],
    ),
    (Format::Other, &["gdal", "gml", "topojson"]),
];

/// The compression of a whole text file, as in `.csv.gz`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileCompression {
    /// gzip, with the extension `.gz`.
    Gzip,
    /// Zstandard, with the extension `.zst`.
    Zstd,
}

impl FileCompression {
    /// Splits any compression extension, such as `.gz`, off `path`.
    pub fn split(path: &str) -> (&str, Option<Self>) {
        let Some((rest, extension)) = path.rsplit_once('.') else { return (path, None) };
        match extension.to_ascii_lowercase().as_str() {
            "gz" | "gzip" => (rest, Some(Self::Gzip)),
            "zst" | "zstd" => (rest, Some(Self::Zstd)),
            _ => (path, None),
        }
    }
}

impl Format {
    /// The format that the path's extension stands for, in any letter case and before any `.gz`.
    pub fn of_path(path: &str) -> Option<Format> {
        Self::named(FileCompression::split(path).0.rsplit_once('.')?.1)
    }

    /// The format with this extension or name.
    pub fn named(name: &str) -> Option<Format> {
        let name = name.to_ascii_lowercase();
        EXTENSIONS
            .iter()
            .find(|(_, names)| names.contains(&name.as_str()))
            .map(|(format, _)| *format)
    }

    /// The format's usual extension.
    pub fn extension(self) -> &'static str {
        EXTENSIONS.iter().find(|(format, _)| *format == self).map_or("", |(_, names)| names[0])
    }

    /// One name for each format, for messages.
    pub fn choices() -> String {
        EXTENSIONS.map(|(_, names)| names[0]).join(", ")
    }

    /// A file name without the extensions of its format.
    pub fn stem(file_name: &str) -> &str {
        let name = FileCompression::split(file_name).0;
        match name.rsplit_once('.') {
            Some((stem, _))
                if Self::of_path(name) == Some(Self::Zip) && Self::of_path(stem).is_some() =>
            {
                Self::stem(stem)
            }
            Some((stem, _)) if !stem.is_empty() => stem,
            _ => name,
        }
    }

    /// The format whose reader reads this one. Files of one family can be one table.
    pub fn family(self) -> Self {
        match self {
            Self::ArrowStream => Self::Arrow,
            Self::Tsv => Self::Csv,
            Self::GeoJsonLines | Self::Json | Self::JsonLines => Self::GeoJson,
            Self::GeoPackage | Self::FlatGeobuf | Self::FileGeodatabase => Self::Other,
            Self::Kml | Self::Kmz | Self::Gpx | Self::Dxf => Self::Other,
            own => own,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Format;

    #[test]
    fn extensions_match_in_any_case() {
        assert_eq!(Format::of_path("a.b/Pings.TSV.GZ"), Some(Format::Tsv));
        assert_eq!(Format::of_path("*.GeoJSONL"), Some(Format::GeoJsonLines));
        assert_eq!(Format::of_path("a.csv/notes"), None);
        assert_eq!(Format::of_path("csv"), None);
        assert_eq!(
            ["v1.2.csv.gz", "roads.shp.zip", "plain"].map(Format::stem),
            ["v1.2", "roads", "plain"]
        );
    }
}
