//! The options of `polygonize(path, name => value)`.

use craton_formats::{CsvGeometry, Target};
use craton_raster::Connectivity;
use craton_storage::Format;
use craton_types::{Crs, NamedOption, OptionValue, parse_size};
use datafusion::common::{Result, plan_err};

use crate::raster::shaper::Encoding;

const MAX_TILE_SIZE: u32 = 16_384;
const MAX_BAND: usize = 65_535;
const ROW_BYTES: std::ops::RangeInclusive<usize> = 512..=1 << 30;
const USUAL_ROW_BYTES: usize = 64 << 20;
/// BigQuery's limit for JSON, and its advice for Parquet.
const BIGQUERY_JSON_ROW_BYTES: usize = 100_000_000;
/// The largest row of a Parquet file that BigQuery loads.
pub const BIGQUERY_PARQUET_ROW_BYTES: usize = 50_000_000;

/// How to make polygons of rasters.
#[derive(Debug, Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct PolygonizeOptions {
    pub(crate) bands: Option<Vec<usize>>,
    #[serde(with = "ConnectivityName")]
    pub(crate) connectivity: Connectivity,
    pub(crate) tile_size: Option<u32>,
    pub(crate) keeps_seams: bool,
    pub(super) max_row_bytes: Option<usize>,
    pub(super) variable: Option<String>,
    #[serde(with = "craton_formats::by_name")]
    pub(super) crs: Option<Crs>,
    pub(crate) is_for_bigquery: bool,
    pub(super) encoding: Encoding,
}

#[derive(serde::Serialize, serde::Deserialize)]
#[serde(remote = "Connectivity")]
enum ConnectivityName {
    Four,
    Eight,
}

impl PolygonizeOptions {
    /// Sets the option `name`, in any letter case, from its text on a command line.
    pub fn set(&mut self, name: &str, text: &str) -> Result<()> {
        self.set_value(name, &text.into())
    }

    /// Sets the option `name`, in any letter case.
    pub fn set_value(&mut self, name: &str, value: &OptionValue) -> Result<()> {
        let option = NamedOption { name, value };
        match (name.to_ascii_lowercase().as_str(), option.word().as_str()) {
            ("bands" | "band", _) => {
                self.bands = Some(
                    bands(value)
                        .ok_or_else(|| option.invalid("numbers from 1, as in [1, 3] or '1-4'"))?,
                )
            }
            ("connectivity", "4") => self.connectivity = Connectivity::Four,
            ("connectivity", "8") => self.connectivity = Connectivity::Eight,
            ("connectivity", _) => return Err(option.invalid("4 or 8")),
            ("tile_size", _) => {
                let size = value.as_integer().filter(|size| (1..=MAX_TILE_SIZE).contains(size));
                self.tile_size =
                    Some(size.ok_or_else(|| {
                        option.invalid(&format!("from 1 to {MAX_TILE_SIZE} pixels"))
                    })?);
            }
            ("stitch", _) => self.keeps_seams = !option.flag()?,
            ("max_row_bytes", _) => {
                let text = option.text()?;
                let bytes = value
                    .as_integer()
                    .or_else(|| parse_size(&text).ok())
                    .filter(|bytes| ROW_BYTES.contains(bytes));
                self.max_row_bytes =
                    Some(bytes.ok_or_else(|| option.invalid("a size from 512 bytes to 1GiB"))?);
            }
            ("variable", _) => self.variable = Some(option.text()?),
            ("crs", _) => {
                self.crs = Some(
                    Crs::parse(&option.text()?)?.ok_or_else(|| option.invalid("a known CRS"))?,
                )
            }
            ("target", "bigquery") => self.is_for_bigquery = true,
            ("target", _) => return Err(option.invalid("'bigquery'")),
            _ => {
                return plan_err!(
                    "polygonize has no option {name}\nhelp: the options are bands, connectivity, crs, \
                     max_row_bytes, stitch, target, tile_size and variable"
                );
            }
        }
        Ok(())
    }

    /// The same, with rows measured as `target` will hold them.
    pub(crate) fn writing_to(&self, target: &Target) -> Result<Self> {
        let encoding = match (target.format().family(), target.options().csv_geometry) {
            (Format::GeoJson, _) => Encoding::GeoJson,
            (Format::Csv, Some(CsvGeometry::Wkb)) => Encoding::HexWkb,
            (Format::Csv, _) => Encoding::Wkt,
            _ => Encoding::Wkb,
        };
        if self.is_for_bigquery
            && !matches!(
                target.format(),
                Format::Parquet | Format::GeoJsonLines | Format::JsonLines
            )
        {
            return plan_err!(
                "BigQuery does not load .{} files of geometry\nhelp: write parquet or geojsonl",
                target.format().extension()
            );
        }
        Ok(Self { encoding, ..self.clone() })
    }

    pub(super) fn row_bytes(&self) -> usize {
        let most = match (self.is_for_bigquery, self.encoding) {
            (false, _) => return self.max_row_bytes.unwrap_or(USUAL_ROW_BYTES),
            (true, Encoding::GeoJson) => BIGQUERY_JSON_ROW_BYTES,
            (true, _) => BIGQUERY_PARQUET_ROW_BYTES,
        };
        self.max_row_bytes.unwrap_or(most).min(most)
    }

    /// The options on which the rows of a band depend, each as `name=value`.
    pub(crate) fn settings(&self) -> Vec<String> {
        let mut settings = vec![
            format!("connectivity={}", if self.connectivity == Connectivity::Four { 4 } else { 8 }),
            format!("stitch={}", !self.keeps_seams),
            format!("max_row_bytes={}", self.row_bytes()),
        ];
        settings.extend(self.tile_size.map(|size| format!("tile_size={size}")));
        settings.extend(self.variable.iter().map(|variable| format!("variable={variable}")));
        settings.extend(self.crs.iter().map(|crs| format!("crs={}", crs.as_str())));
        settings.extend(self.is_for_bigquery.then(|| "target=bigquery".to_owned()));
        settings
    }
}

/// The bands that a list of numbers and of ranges such as `1-4` names, in order.
fn bands(list: &OptionValue) -> Option<Vec<usize>> {
    let mut bands = std::collections::BTreeSet::new();
    for member in list.as_list().iter() {
        let text = member.as_text()?;
        let (first, last) = text.split_once('-').unwrap_or((&text, &text));
        let [first, last] = [first, last]
            .map(|end| end.trim().parse().ok().filter(|band| (1..=MAX_BAND).contains(band)));
        bands.extend(Some(first?..=last?).filter(|range| !range.is_empty())?);
    }
    (!bands.is_empty()).then(|| bands.into_iter().collect())
}
