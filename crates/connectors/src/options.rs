//! The options of the table functions.

use craton_formats::ColumnType;
use craton_types::{Crs, NamedOption, OptionValue};
use datafusion::common::{Result, plan_err};

const SHARED: &str = "chunk_size, columns, concurrency, divisions, key, push_columns, \
                      push_filters, retries, sample, timeout, token, verify";
const MAX_PAGE_ROWS: u64 = 1_000_000;
const MAX_RETRIES: u64 = 100;
pub const MAX_TIMEOUT_SECONDS: u64 = 3600;

/// What sets one service's table function apart from the others'.
pub struct Signature {
    /// The function's name.
    pub function: &'static str,
    /// The options that it takes besides the shared ones.
    pub own_options: &'static [&'static str],
    /// The most requests that may be in flight.
    pub max_concurrency: u64,
    /// Whether its columns may be inferred from a sample.
    pub can_sample: bool,
}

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
    pub fn new(service: &Signature, named: &[(String, OptionValue)]) -> Result<Self> {
        let mut options = Self::default();
        NamedOption::given(named).try_for_each(|option| options.set(service, option))?;
        if options.key.is_none() && !options.divisions.is_empty() {
            return plan_err!("the option divisions needs the column that they divide, as key");
        }
        Ok(options)
    }

    fn set(&mut self, service: &Signature, option: NamedOption<'_>) -> Result<()> {
        let NamedOption { name, value } = option;
        let number = |least: u64, most: u64| {
            let number = value.as_integer().filter(|number| (least..=most).contains(number));
            number.ok_or_else(|| option.invalid(&format!("a number from {least} to {most}")))
        };
        let lower = name.to_ascii_lowercase();
        let is_own = service.own_options.contains(&lower.as_str());
        match lower.as_str() {
            "chunk_size" => self.chunk_size = Some(number(1, MAX_PAGE_ROWS)?),
            "concurrency" => self.concurrency = Some(number(1, service.max_concurrency)? as usize),
            "retries" => self.retries = Some(number(0, MAX_RETRIES)? as u32),
            "timeout" => self.timeout = Some(number(1, MAX_TIMEOUT_SECONDS)?),
            "key" => self.key = Some(option.text()?),
            "divisions" => self.divisions = option.texts()?,
            "columns" => {
                let wanted = "names, each with BOOLEAN, BIGINT, DOUBLE, TEXT or JSON after it";
                let columns: Option<_> = option.texts()?.iter().map(|text| column(text)).collect();
                self.columns = columns.ok_or_else(|| option.invalid(wanted))?;
            }
            "sample" if !service.can_sample => {
                return plan_err!("an ArcGIS layer declares its columns, so it needs no sample");
            }
            "sample" => self.sample = Some(number(1, MAX_PAGE_ROWS)?),
            "push_columns" => self.push_columns = Some(option.flag()?),
            "push_filters" => self.push_filters = Some(option.flag()?),
            "verify" => self.verify = Some(option.flag()?),
            "token" => {
                // The error must not show the value, which is a secret.
                let token = value.as_text().unwrap_or_default();
                if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
                    return plan_err!("the option token must be printable ASCII without spaces");
                }
                self.token = Some(token.into_owned());
            }
            "project" if is_own => self.project = Some(option.text()?),
            "endpoint" if is_own => self.endpoint = Some(option.text()?),
            "workload_tag" if is_own => self.workload_tag = Some(option.text()?),
            "crs" if is_own => {
                let crs = Crs::parse(&option.text()?)?.filter(|crs| crs.srid().is_some());
                self.crs =
                    Some(crs.ok_or_else(|| option.invalid("a CRS with an EPSG or ESRI code"))?);
            }
            _ => {
                let all = [&[SHARED], service.own_options].concat().join(", ");
                return plan_err!(
                    "{} has no option {name}\nhelp: the options are {}",
                    service.function,
                    all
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
