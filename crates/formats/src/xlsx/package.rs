//! The zip archive of a workbook: its one sheet, and the parts that Excel needs beside it.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::common::Result;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use crate::export::xml::DECLARATION;

const MAIN: &str = "http://schemas.openxmlformats.org/spreadsheetml/2006/main";
const PACKAGE: &str = "http://schemas.openxmlformats.org/package/2006";
const RELATIONS: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
const MEDIA_TYPE: &str = "application/vnd.openxmlformats-officedocument.spreadsheetml";

/// The index of a cell's format in [`STYLES`].
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Style {
    Date = 1,
    Timestamp = 2,
    Time = 3,
    /// Text that stays text when it is edited, as if it had been typed after an apostrophe.
    QuotedText = 4,
}

const STYLES: &str = concat!(
    r#"<numFmts count="3"><numFmt numFmtId="164" formatCode="yyyy\-mm\-dd"/>"#,
    r#"<numFmt numFmtId="165" formatCode="yyyy\-mm\-dd\ hh:mm:ss"/>"#,
    r#"<numFmt numFmtId="166" formatCode="hh:mm:ss"/></numFmts>"#,
    r#"<fonts count="1"><font><sz val="11"/><name val="Calibri"/></font></fonts>"#,
    r#"<fills count="2"><fill><patternFill patternType="none"/></fill>"#,
    r#"<fill><patternFill patternType="gray125"/></fill></fills>"#,
    r#"<borders count="1"><border><left/><right/><top/><bottom/><diagonal/></border></borders>"#,
    r#"<cellStyleXfs count="1"><xf numFmtId="0"/></cellStyleXfs>"#,
    r#"<cellXfs count="5"><xf numFmtId="0" xfId="0"/>"#,
    r#"<xf numFmtId="164" xfId="0" applyNumberFormat="1"/>"#,
    r#"<xf numFmtId="165" xfId="0" applyNumberFormat="1"/>"#,
    r#"<xf numFmtId="166" xfId="0" applyNumberFormat="1"/>"#,
    r#"<xf numFmtId="0" xfId="0" quotePrefix="1"/></cellXfs>"#,
    r#"<cellStyles count="1"><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles>"#,
);

/// The path and the text of each part but the sheet. `sheet_name` is escaped.
fn fixed_parts(sheet_name: &str) -> [(&'static str, String); 5] {
    let content_types = format!(
        r#"<Types xmlns="{PACKAGE}/content-types">
<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>
<Default Extension="xml" ContentType="application/xml"/>
<Override PartName="/xl/workbook.xml" ContentType="{MEDIA_TYPE}.sheet.main+xml"/>
<Override PartName="/xl/worksheets/sheet1.xml" ContentType="{MEDIA_TYPE}.worksheet+xml"/>
<Override PartName="/xl/styles.xml" ContentType="{MEDIA_TYPE}.styles+xml"/>
</Types>"#
    );
    let relations = |targets: &[(&str, &str)]| {
        let each = (1..).zip(targets).map(|(id, (kind, path))| {
            format!(r#"<Relationship Id="rId{id}" Type="{RELATIONS}/{kind}" Target="{path}"/>"#)
        });
        format!(
            r#"<Relationships xmlns="{PACKAGE}/relationships">{}</Relationships>"#,
            each.collect::<String>()
        )
    };
    let workbook = format!(
        r#"<workbook xmlns="{MAIN}" xmlns:r="{RELATIONS}">
<sheets><sheet name="{sheet_name}" sheetId="1" r:id="rId1"/></sheets>
</workbook>"#
    );
    [
        ("[Content_Types].xml", content_types),
        ("_rels/.rels", relations(&[("officeDocument", "xl/workbook.xml")])),
        ("xl/workbook.xml", workbook),
        (
            "xl/_rels/workbook.xml.rels",
            relations(&[("worksheet", "worksheets/sheet1.xml"), ("styles", "styles.xml")]),
        ),
        ("xl/styles.xml", format!(r#"<styleSheet xmlns="{MAIN}">{STYLES}</styleSheet>"#)),
    ]
}

/// The widths of the columns, in characters. Excel shows only `#` signs for a date that does not fit.
fn widths(schema: &Schema) -> String {
    let each = (1..).zip(schema.fields()).map(|(number, field)| {
        let width = if matches!(field.data_type(), DataType::Timestamp(..)) { 20 } else { 12 };
        format!(r#"<col min="{number}" max="{number}" width="{width}" customWidth="1"/>"#)
    });
    each.collect()
}

/// Writes the workbook whose sheet has the XML of `rows`.
pub(super) fn write(
    path: &Path,
    sheet_name: &str,
    schema: &Schema,
    rows: impl Iterator<Item = Result<String>>,
) -> Result<()> {
    // One thread compresses the sheet, and higher levels would take most of the time.
    let options = SimpleFileOptions::default()
        .compression_method(CompressionMethod::Deflated)
        .compression_level(Some(2));
    let mut archive = ZipWriter::new(BufWriter::new(File::create(path)?));
    for (name, text) in fixed_parts(sheet_name) {
        archive.start_file(name, options).map_err(io::Error::from)?;
        write!(archive, "{DECLARATION}{text}")?;
    }
    archive.start_file("xl/worksheets/sheet1.xml", options).map_err(io::Error::from)?;
    write!(
        archive,
        r#"{DECLARATION}<worksheet xmlns="{MAIN}"><cols>{}</cols><sheetData>"#,
        widths(schema)
    )?;
    for text in rows {
        archive.write_all(text?.as_bytes())?;
    }
    archive.write_all(b"</sheetData></worksheet>")?;
    Ok(archive.finish().map_err(io::Error::from)?.flush()?)
}
