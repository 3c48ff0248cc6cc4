//! The options of the table functions.

use craton_formats::{ColumnType, items};
use craton_types::Crs;
use datafusion::common::{Result, plan_datafusion_err, plan_err};

use crate::Service;

const SHARED: &str = "chunk_size, columns, concurrency, divisions, key, push_columns, \
                      push_filters, retries, sample, timeout, token, verify";
const MAX_PAGE_ROWS: u64 = 1_000_000;
const MAX_RETRIES: u64 = 100;
pub const MAX_TIMEOUT_SECONDS: u64 = 3600;

/// What the user has set. It has no `Debug`, for the token is a secret.
#[derive(Default)]
pub struct Options {
    pub chunk_size: Option<u64>,
    pub concurrency: Option<usize>,
    pub retries: Option<u32>,
    /// In seconds.
    pub timeout: Option<u64>,
    pub key: Option<String>,
    /// As they are written, for their type is the key's.
    pub divisions: Vec<String>,
    pub columns: Vec<(String, ColumnType)>,
    pub sample: Option<u64>,
    pub push_columns: Option<bool>,
    pub push_filters: Option<bool>,
    pub verify: Option<bool>,
    pub token: Option<String>,
    pub project: Option<String>,
    pub endpoint: Option<String>,
    pub workload_tag: Option<String>,
    pub crs: Option<Crs>,
}

impl Options {
    pub fn new(service: Service, named: &[(String, String)]) -> Result<Self> {
        let mut options = Self::default();
        named.iter().try_for_each(|(name, text)| options.set(service, name, text))?;
        if options.key.is_none() && !options.divisions.is_empty() {
            return plan_err!("the option divisions needs the column that they divide, as key");
        }
        Ok(options)
    }

    fn set(&mut self, service: Service, name: &str, text: &str) -> Result<()> {
        let refuse = |wanted: &str| {
            plan_datafusion_err!("the option {name} must be {wanted}, found {text:?}")
        };
        let flag = || text.to_ascii_lowercase().parse().map_err(|_| refuse("true or false"));
        let number = |least: u64, most: u64| {
            let number = text.parse().ok().filter(|number| (least..=most).contains(number));
            number.ok_or_else(|| refuse(&format!("a number from {least} to {most}")))
        };
        let (own, most_requests) = match service {
            Service::EarthEngine => {
                ("endpoint, project and workload_tag", crate::earth_engine::MAX_CONCURRENCY)
            }
            Service::ArcGis => ("and crs", 256),
            Service::OgcFeatures => ("", 256),
        };
        let given = Some(text.to_owned());
        match (name.to_ascii_lowercase().as_str(), service) {
            ("chunk_size", _) => self.chunk_size = Some(number(1, MAX_PAGE_ROWS)?),
            ("concurrency", _) => self.concurrency = Some(number(1, most_requests)? as usize),
            ("retries", _) => self.retries = Some(number(0, MAX_RETRIES)? as u32),
            ("timeout", _) => self.timeout = Some(number(1, MAX_TIMEOUT_SECONDS)?),
            ("key", _) => self.key = given,
            ("divisions", _) => self.divisions = items(text).map(str::to_owned).collect(),
            ("columns", _) => {
                let wanted = "names, each with BOOLEAN, BIGINT, DOUBLE, TEXT or JSON after it";
                let columns: Option<_> = items(text).map(column).collect();
                self.columns = columns.ok_or_else(|| refuse(wanted))?;
            }
            ("sample", Service::ArcGis) => {
                return plan_err!("an ArcGIS layer declares its columns, so it needs no sample");
            }
            ("sample", _) => self.sample = Some(number(1, MAX_PAGE_ROWS)?),
            ("push_columns", _) => self.push_columns = Some(flag()?),
            ("push_filters", _) => self.push_filters = Some(flag()?),
            ("verify", _) => self.verify = Some(flag()?),
            ("token", _) if text.is_empty() || !text.bytes().all(|b| b.is_ascii_graphic()) => {
                return plan_err!("the option token must be printable ASCII without spaces");
            }
            ("token", _) => self.token = given,
            ("project", Service::EarthEngine) => self.project = given,
            ("endpoint", Service::EarthEngine) => self.endpoint = given,
            ("workload_tag", Service::EarthEngine) => self.workload_tag = given,
            ("crs", Service::ArcGis) => {
                let crs = Crs::parse(text)?.filter(|crs| crs.srid().is_some());
                self.crs = Some(crs.ok_or_else(|| refuse("a CRS with an EPSG or ESRI code"))?);
            }
            _ => {
                let all = format!("{SHARED}, {own}");
                return plan_err!(
                    "{} has no option {name}\nhelp: the options are {}",
                    service.function(),
                    all.trim_end_matches([',', ' '])
                );
            }
        }
        Ok(())
    }
}

/// The name and type in `height DOUBLE`.
fn column(text: &str) -> Option<(String, ColumnType)> {
    let (name, type_name) = text.rsplit_once(' ')?;
    let column_type = match type_name.to_ascii_uppercase().as_str() {
        "BOOLEAN" => ColumnType::Boolean,
        "BIGINT" | "INTEGER" | "INT" => ColumnType::Integer,
        "DOUBLE" => ColumnType::Double,
        "TEXT" | "VARCHAR" => ColumnType::Text,
        "JSON" => ColumnType::Json,
        _ => return None,
    };
    Some((name.trim().trim_matches('"').to_owned(), column_type))
}
