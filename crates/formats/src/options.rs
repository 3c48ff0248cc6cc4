//! The options of `read('path', name => value)`.

use craton_storage::Format;
use craton_types::{Crs, Inference, NamedOption, OptionValue};
use datafusion::common::{Result, plan_err};
use encoding_rs::Encoding;

use crate::code_page::CodePage;
use crate::hive::PartitionKey;

/// The quote of a file that has none: a byte that UTF-8 never holds.
const NO_QUOTE: u8 = 0xff;

/// How to read a date such as `01/02/2031`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) enum Dates {
    DayFirst,
    MonthFirst,
    /// Only ISO 8601's spelling is a date.
    Iso,
    AsWritten,
}

/// How to read files. Whatever is not set is taken from the files themselves.
#[derive(Debug, Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct ReadOptions {
    /// The format, in place of the one that the extension stands for.
    pub format: Option<Format>,
    /// The CRS of the geometry, in place of the one that the files declare.
    #[serde(with = "crate::by_name")]
    pub crs: Option<Crs>,
    /// The rows from which the columns of text files are found.
    pub inference: Inference,
    /// Whether the statement asks for all columns without naming them, so that a column which the
    /// sample lacks would be missed.
    pub every_column_used: bool,
    /// The layer of a file that has several.
    pub layer: Option<String>,
    /// The name of a column to add, which says what file each row came from.
    pub source_column: Option<String>,
    /// Whether the members of nested objects become columns.
    pub flatten: bool,
    /// The file that lists the rows which were skipped as bad.
    pub rejects: Option<String>,
    /// The partition columns, once they have been found from all of the table's files. A worker may be
    /// given only some of those files.
    pub(crate) partition_keys: Vec<PartitionKey>,
    pub(crate) skips_bad_rows: bool,
    /// The variables of a cube that become columns.
    pub variables: Option<Vec<String>>,
    /// Whether a raster gives its values as they are stored, and not as the doubles that they
    /// measure.
    pub raw: bool,
    pub(crate) linearize: Option<bool>,
    /// The encoding of a `.dbf`, if it is one of DOS's.
    pub(crate) dos_code_page: Option<u32>,
    pub(crate) fid: bool,
    pub(crate) delimiter: Option<u8>,
    pub(crate) quote: Option<u8>,
    pub(crate) header: Option<bool>,
    pub(crate) skip: Option<usize>,
    pub(crate) decimal: Option<u8>,
    pub(crate) thousands: Option<u8>,
    /// Whether the user has said that no mark stands between groups of digits.
    pub(crate) lacks_thousands: bool,
    pub(crate) dates: Option<Dates>,
    /// The fields of a CSV file that are NULL in any column, besides empty ones.
    pub(crate) null_texts: Vec<String>,
    /// The columns that are text, whatever they hold.
    pub(crate) text_columns: Vec<String>,
    /// Whether JSON's records are plain objects even if they look like features.
    pub(crate) reads_objects: bool,
    /// Whether JSON's arrays and objects are lists and structs, and not text.
    pub(crate) nested: bool,
    /// Whether the user has asked for the sample, and so would sooner have rows at once than be
    /// sure of the rest.
    pub(crate) relies_on_sample: bool,
    pub(crate) skips_units: Option<bool>,
    pub(crate) skips_totals: Option<bool>,
    #[serde(with = "crate::by_name")]
    pub(crate) encoding: Option<&'static Encoding>,
}

impl ReadOptions {
    /// Sets the option `name`, in any letter case, from its text on a command line.
    pub fn set(&mut self, name: &str, text: &str) -> Result<()> {
        self.set_value(name, &text.into())
    }

    /// Sets the option `name`, in any letter case.
    pub fn set_value(&mut self, name: &str, value: &OptionValue) -> Result<()> {
        let option = NamedOption { name, value };
        let word = option.word();
        let skips = || match word.as_str() {
            "skip" | "keep" => Ok(Some(word == "skip")),
            _ => Err(option.invalid("'skip' or 'keep'")),
        };
        match name.to_ascii_lowercase().as_str() {
            "format" => {
                let wanted = || option.invalid(&format!("one of {}", Format::choices()));
                self.format = Some(Format::named(&word).ok_or_else(wanted)?);
            }
            "layer" => self.layer = Some(option.text()?),
            "source_column" => self.source_column = Some(option.text()?),
            "variables" => self.variables = Some(option.texts()?),
            "flatten" => self.flatten = option.flag()?,
            "raw" => self.raw = option.flag()?,
            "linearize" => self.linearize = Some(option.flag()?),
            "fid" => self.fid = option.flag()?,
            "on_error" => match word.as_str() {
                "fail" | "skip" => self.skips_bad_rows = word == "skip",
                _ => return Err(option.invalid("'fail' or 'skip'")),
            },
            "rejects" => self.rejects = Some(option.text()?),
            "crs" => {
                self.crs = Some(
                    Crs::parse(&option.text()?)?.ok_or_else(|| option.invalid("a known CRS"))?,
                )
            }
            "delimiter" => {
                let wanted = "one ASCII character that is no quote and no part of a number";
                self.delimiter = Some(delimiter(&word).ok_or_else(|| option.invalid(wanted))?);
            }
            "quote" => match *option.text()?.as_bytes() {
                [] => self.quote = Some(NO_QUOTE),
                [quote @ (b'"' | b'\'')] => self.quote = Some(quote),
                _ => return Err(option.invalid("a double quote, a single quote, or '' for none")),
            },
            "header" => self.header = Some(option.flag()?),
            "skip" => {
                self.skip =
                    Some(value.as_integer().ok_or_else(|| option.invalid("a number of lines"))?)
            }
            "decimal" => match *option.text()?.as_bytes() {
                [mark @ (b'.' | b',')] => self.decimal = Some(mark),
                _ => return Err(option.invalid("'.' or ','")),
            },
            "thousands" => match *option.text()?.as_bytes() {
                [mark @ (b'.' | b',' | b' ' | b'\'')] => self.thousands = Some(mark),
                [] => self.lacks_thousands = true,
                _ => {
                    return Err(
                        option.invalid("a point, a comma, a space, an apostrophe, or '' for none")
                    );
                }
            },
            "dates" => match word.as_str() {
                "dmy" => self.dates = Some(Dates::DayFirst),
                "mdy" => self.dates = Some(Dates::MonthFirst),
                "iso" => self.dates = Some(Dates::Iso),
                "text" => self.dates = Some(Dates::AsWritten),
                _ => return Err(option.invalid("'dmy', 'mdy', 'iso' or 'text'")),
            },
            "as_text" => self.text_columns = option.texts()?,
            // Text is one NULL text, commas and all, unless it is a command line's list in
            // brackets.
            "nullstr" => match value {
                OptionValue::Text(text) if !text.starts_with('[') => {
                    self.null_texts = vec![text.clone()];
                }
                _ => self.null_texts = option.texts()?,
            },
            "features" => self.reads_objects = !option.flag()?,
            "nested" => self.nested = option.flag()?,
            "units" => self.skips_units = skips()?,
            "totals" => self.skips_totals = skips()?,
            "encoding" => {
                let wanted = "an encoding's name, such as 'utf-8', 'utf-16le' or 'windows-1252'";
                match CodePage::named(&option.text()?).ok_or_else(|| option.invalid(wanted))? {
                    CodePage::Web(encoding) => self.encoding = Some(encoding),
                    CodePage::Dos(number) => self.dos_code_page = Some(number),
                }
            }
            "infer" => match word.as_str() {
                "sample" => (self.inference, self.relies_on_sample) = (Inference::Sample, true),
                "all" => self.inference = Inference::AllRows,
                _ => return Err(option.invalid("'sample' or 'all'")),
            },
            _ => {
                return plan_err!(
                    "read has no option {name}\nhelp: the options are as_text, crs, dates, decimal, \
                     delimiter, encoding, features, fid, flatten, format, header, infer, layer, \
                     linearize, nested, nullstr, on_error, quote, raw, rejects, skip, \
                     source_column, thousands, totals, units and variables"
                );
            }
        }
        Ok(())
    }
}

/// The delimiter that `text` spells. SQL strings have no escapes, so a tab may be written `\t`.
pub(crate) fn delimiter(text: &str) -> Option<u8> {
    match *text.as_bytes() {
        [b'\\', b't'] | [b't', b'a', b'b'] => Some(b'\t'),
        [byte] if !byte.is_ascii_alphanumeric() && !b"\"'\r\n.+-".contains(&byte) => Some(byte),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_keeps_its_members_whole() {
        let names = ["a,b", "x]"];
        let list = OptionValue::List(names.map(OptionValue::from).into());
        let mut options = ReadOptions::default();
        for name in ["variables", "as_text", "nullstr"] {
            options.set_value(name, &list).unwrap();
        }
        assert_eq!(options.variables.as_deref().unwrap(), names);
        assert_eq!(options.text_columns, names);
        assert_eq!(options.null_texts, names);

        options.set("as_text", "a,b").unwrap();
        options.set("nullstr", "a,b").unwrap();
        assert_eq!(options.text_columns, ["a", "b"]);
        assert_eq!(options.null_texts, ["a,b"]);
    }

    #[test]
    fn refusals_say_what_is_accepted() {
        for (name, value, accepted) in [
            ("seperator", ";", "dates, decimal, delimiter"),
            ("delimiter", "ab", "one ASCII character"),
            ("header", "2", "true or false"),
            ("skip", "-1", "a number of lines"),
            ("encoding", "morse", "windows-1252"),
            ("infer", "some", "'sample' or 'all'"),
        ] {
            let error = ReadOptions::default().set(name, value).unwrap_err();
            assert!(error.to_string().contains(accepted), "{error}");
        }
    }
}
