//! PostgreSQL's settings, which drivers set and ask for as they connect.

use std::collections::HashMap;
use std::time::Duration;

use crate::error::{INVALID_VALUE, Result, ServerError};

/// The release of PostgreSQL whose protocol and catalog clients should expect.
pub const SERVER_VERSION: &str = concat!("16.6 (Craton ", env!("CARGO_PKG_VERSION"), ")");

#[derive(Clone, Copy, PartialEq)]
enum Mutability {
    Free,
    /// The setting cannot change. A client that asks for a different value is warned, unless that
    /// is only another spelling.
    Fixed,
}

/// Each one's name, its default, and whether it can change. Of the free ones, only
/// `statement_timeout` and `timezone` have any effect.
const KNOWN: [(&str, &str, Mutability); 19] = [
    ("application_name", "", Mutability::Free),
    ("bytea_output", "hex", Mutability::Fixed),
    ("client_encoding", "UTF8", Mutability::Fixed),
    ("client_min_messages", "notice", Mutability::Free),
    ("datestyle", "ISO, YMD", Mutability::Fixed),
    ("default_transaction_isolation", "read committed", Mutability::Fixed),
    ("extra_float_digits", "1", Mutability::Free),
    ("idle_in_transaction_session_timeout", "0", Mutability::Free),
    ("integer_datetimes", "on", Mutability::Fixed),
    ("intervalstyle", "postgres", Mutability::Fixed),
    ("lock_timeout", "0", Mutability::Free),
    ("max_identifier_length", "63", Mutability::Fixed),
    ("search_path", "public", Mutability::Fixed),
    ("server_version", SERVER_VERSION, Mutability::Fixed),
    ("server_version_num", "160006", Mutability::Fixed),
    ("standard_conforming_strings", "on", Mutability::Fixed),
    ("statement_timeout", "0", Mutability::Free),
    ("timezone", "UTC", Mutability::Free),
    ("transaction_isolation", "read committed", Mutability::Fixed),
];

#[derive(Default)]
pub struct Settings(HashMap<&'static str, String>);

fn find(name: &str) -> Result<(&'static str, &'static str, Mutability)> {
    let found = KNOWN.into_iter().find(|(known, ..)| known.eq_ignore_ascii_case(name));
    found.ok_or_else(|| ServerError::new("42704", format!("there is no setting {name}")))
}

/// The value of a setting that is the same for every client.
pub fn fixed_value(name: &str) -> Option<&'static str> {
    find(name).ok().filter(|(.., change)| *change == Mutability::Fixed).map(|(_, value, _)| value)
}

impl Settings {
    pub fn knows(name: &str) -> bool {
        find(name).is_ok()
    }

    pub fn get(&self, name: &str) -> Result<&str> {
        let (name, default, _) = find(name)?;
        Ok(self.0.get(name).map_or(default, String::as_str))
    }

    /// Gives a warning if the setting cannot have that value.
    pub fn set(&mut self, name: &str, value: Option<String>) -> Result<Option<String>> {
        let (name, default, change) = find(name)?;
        let value = value.unwrap_or_else(|| default.to_owned());
        if change == Mutability::Fixed {
            let plain =
                |text: &str| text.to_lowercase().replace(|it: char| !it.is_alphanumeric(), "");
            let is_same = plain(default).starts_with(&plain(&value));
            return Ok((!is_same).then(|| format!("{name} stays {default}")));
        }
        if name == "statement_timeout" && duration(&value).is_none() {
            let help = "give milliseconds, or a time such as '30s' or '5min'";
            return Err(ServerError::new(
                INVALID_VALUE,
                format!("{name} cannot be {value:?}\nhelp: {help}"),
            ));
        }
        self.0.insert(name, value);
        Ok(None)
    }

    pub fn statement_timeout(&self) -> Option<Duration> {
        duration(self.0.get("statement_timeout")?).filter(|timeout| !timeout.is_zero())
    }
}

fn duration(text: &str) -> Option<Duration> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let milliseconds = match unit.trim() {
        "" | "ms" => 1,
        "s" => 1000,
        "min" => 60_000,
        "h" => 3_600_000,
        _ => return None,
    };
    Some(Duration::from_millis(u64::from(number.trim().parse::<u32>().ok()?) * milliseconds))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timeout_has_a_unit_or_is_in_milliseconds() {
        let mut settings = Settings::default();
        for (text, milliseconds) in
            [("250", Some(250)), ("2 s", Some(2000)), ("5min", Some(300_000)), ("0", None)]
        {
            settings.set("Statement_Timeout", Some(text.to_owned())).unwrap();
            assert_eq!(settings.statement_timeout(), milliseconds.map(Duration::from_millis));
        }
        for text in ["-1", "1 fortnight", "", "99999999999"] {
            let error = settings.set("statement_timeout", Some(text.to_owned())).unwrap_err();
            assert_eq!(error.0.code, INVALID_VALUE);
        }
    }

    #[test]
    fn a_fixed_setting_warns_only_of_a_different_value() {
        let mut settings = Settings::default();
        assert_eq!(settings.set("client_encoding", Some("utf-8".to_owned())).unwrap(), None);
        assert!(settings.set("client_encoding", Some("LATIN1".to_owned())).unwrap().is_some());
        assert_eq!(settings.get("client_encoding").unwrap(), "UTF8");
        assert!(settings.set("no_such_setting", None).is_err());
    }
}
