//! Recognizing a format by its first bytes, for data that has no file name.

use std::fs::File;
use std::io::{self, Read, Seek};

/// How much of the data is looked at.
const HEAD_BYTES: u64 = 8 << 10;

/// The signatures that binary formats start with.
const SIGNATURES: [(&[u8], &str); 10] = [
    (b"PAR1", "parquet"),
    (b"ARROW1\0", "arrow"),
    (b"\xff\xff\xff\xff", "arrows"),
    (b"SQLite format 3\0", "gpkg"),
    (b"fgb\x03", "fgb"),
    (b"\xd0\xcf\x11\xe0", "xls"),
    (b"II*\0", "tif"),
    (b"MM\0*", "tif"),
    (b"II+\0", "tif"),
    (b"MM\0+", "tif"),
];

/// The extension of the format that `file` seems to have. Text of no other kind is taken for CSV.
pub(crate) fn extension(mut file: File) -> io::Result<Option<&'static str>> {
    let mut head = head_of(&file)?;
    file.rewind()?;
    match head[..] {
        [0x1f, 0x8b, ..] => head = head_of(flate2::read::MultiGzDecoder::new(file))?,
        [0x28, 0xb5, 0x2f, 0xfd, ..] => head = head_of(zstd::Decoder::new(file)?)?,
        [b'P', b'K', 3, 4, ..] => return Ok(Some(of_archive(file))),
        _ => {}
    }
    Ok(of_head(&head))
}

fn head_of(data: impl Read) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    data.take(HEAD_BYTES).read_to_end(&mut head)?;
    Ok(head)
}

/// Workbooks are zip archives too.
fn of_archive(file: File) -> &'static str {
    let Ok(archive) = zip::ZipArchive::new(file) else { return "zip" };
    let members =
        [("xl/workbook.xml", "xlsx"), ("xl/workbook.bin", "xlsb"), ("content.xml", "ods")];
    let found = members.into_iter().find(|(member, _)| archive.index_for_name(member).is_some());
    found.map_or("zip", |(_, extension)| extension)
}

fn of_head(head: &[u8]) -> Option<&'static str> {
    if let Some((_, extension)) = SIGNATURES.iter().find(|(start, _)| head.starts_with(start)) {
        return Some(extension);
    }
    let has_mark = encoding_rs::Encoding::for_bom(head).is_some();
    if head.contains(&0) && !has_mark {
        // The signature of ORC is also the start of some words.
        let is_osm = head.get(6..15) == Some(b"OSMHeader");
        return head.starts_with(b"ORC").then_some("orc").or(is_osm.then_some("osm.pbf"));
    }
    let (text, ..) = encoding_rs::UTF_8.decode(head);
    let text = text.trim_start_matches(|letter: char| letter.is_whitespace() || letter == '\x1e');
    let opens_array = text.strip_prefix('[').map(str::trim_start);
    if text.starts_with('{') || opens_array.is_some_and(|rest| rest.starts_with(['{', ']'])) {
        return Some("json");
    }
    if text.starts_with('<') {
        let roots = [("<kml", "kml"), ("<gpx", "gpx"), ("opengis.net/gml", "gml")];
        return roots.into_iter().find(|(root, _)| text.contains(root)).map(|(_, found)| found);
    }
    let is_dxf = text.lines().map(str::trim).take(2).eq(["0", "SECTION"]);
    Some(if is_dxf { "dxf" } else { "csv" })
}

#[cfg(test)]
mod tests {
    use super::of_head;

    #[test]
    fn text_that_starts_like_another_format_is_still_csv() {
        assert_eq!(of_head(b"ORCID,name\n1,a\n"), Some("csv"));
        assert_eq!(of_head(b"[id],[name]\n1,a\n"), Some("csv"));
        assert_eq!(of_head(b"\xef\xbb\xbf [\n{\"a\": 1}]"), Some("json"));
        assert_eq!(of_head(b"\xff\xfea\0,\0b\0"), Some("csv"));
        assert_eq!(of_head(b"<html>Not found</html>"), None);
        assert_eq!(of_head(b"\x01\0\0\x02"), None);
    }
}
