//! The files from which a VRT takes its pixels. GDAL's own list lacks those named as subdatasets.

use std::path::Path;

const ENTITIES: [(&str, &str); 5] =
    [("&quot;", "\""), ("&apos;", "'"), ("&lt;", "<"), ("&gt;", ">"), ("&amp;", "&")];

/// The path or URL of each source's file, given the text of the VRT at `path`.
pub(super) fn source_files(xml: &str, path: &str) -> Vec<String> {
    let folder = Path::new(path).parent().unwrap_or(Path::new(""));
    let file_of = |element: &str| {
        let (tag, text) = element.split_once('>')?;
        let attributes = tag.strip_prefix("SourceFilename").or(tag.strip_prefix("SourceDataset"))?;
        let name = ENTITIES.iter().fold(text.to_owned(), |name, (from, to)| name.replace(from, to));
        let is_relative = attributes.replace('\'', "\"").contains("relativeToVRT=\"1\"");
        file_in(name.trim(), if is_relative { folder } else { Path::new("") })
    };
    xml.split('<').filter_map(file_of).collect()
}

/// The file in a name such as `a.tif`, `NETCDF:"a.nc":heat`, `GTIFF_DIR:2:a.tif` or `vrt://a.tif?bands=2`.
fn file_in(name: &str, folder: &Path) -> Option<String> {
    let name = name.split('"').nth(1).unwrap_or(name);
    if name.starts_with("http://") || name.starts_with("https://") {
        return Some(name.to_owned());
    }
    if let Some(start) = name.find("/vsi").filter(|at| *at == 0 || name[..*at].ends_with(':')) {
        return Some(name[start..].to_owned());
    }
    let whole = folder.join(name);
    if !name.contains(':') || whole.is_file() {
        return Some(whole.display().to_string());
    }
    let parts = name.trim_start_matches("vrt://").split([':', '?']);
    let file = parts.map(|part| folder.join(part)).find(|path| path.is_file())?;
    Some(file.display().to_string())
}
