//! PostgreSQL's settings, which drivers set and ask for as they connect.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::error::{INVALID_VALUE, Result, ServerError};

/// The release of PostgreSQL whose protocol and catalog clients should expect.
pub const SERVER_VERSION: &str = concat!("16.6 (Craton ", env!("CARGO_PKG_VERSION"), ")");
/// Dates are written in ISO style, and `01/02/2031` is read with its month first.
pub const DATE_STYLE: &str = "ISO, MDY";
pub const READ_ONLY: &str = "transaction_read_only";

/// The settings that cannot change, and their values. A client that asks for a different value is
/// warned, unless that is only another spelling.
const FIXED: [(&str, &str); 17] = [
    ("bytea_output", "hex"),
    ("client_encoding", "UTF8"),
    ("datestyle", DATE_STYLE),
    ("default_table_access_method", "heap"),
    ("in_hot_standby", "off"),
    ("integer_datetimes", "on"),
    ("intervalstyle", "postgres"),
    ("is_superuser", "off"),
    ("lc_collate", "C"),
    ("lc_ctype", "C"),
    ("max_identifier_length", "63"),
    ("max_index_keys", "32"),
    ("search_path", "public"),
    ("server_encoding", "UTF8"),
    ("server_version", SERVER_VERSION),
    ("server_version_num", "160006"),
    ("standard_conforming_strings", "on"),
];

/// The other settings, and their defaults. Only `statement_timeout`, `timezone` and those that make
/// a transaction read-only have any effect.
const FREE: [(&str, &str); 23] = [
    ("application_name", ""),
    ("check_function_bodies", "on"),
    ("client_min_messages", "notice"),
    ("cursor_tuple_fraction", "0.1"),
    ("default_transaction_isolation", "repeatable read"),
    ("default_transaction_read_only", "off"),
    ("enable_indexscan", "on"),
    ("enable_seqscan", "on"),
    ("extra_float_digits", "1"),
    ("idle_in_transaction_session_timeout", "0"),
    ("jit", "off"),
    ("lock_timeout", "0"),
    ("maintenance_work_mem", "64MB"),
    ("max_parallel_workers_per_gather", "2"),
    ("role", "none"),
    ("row_security", "on"),
    ("statement_timeout", "0"),
    ("synchronous_commit", "on"),
    ("timezone", "UTC"),
    ("transaction_isolation", "repeatable read"),
    (READ_ONLY, "off"),
    ("work_mem", "4MB"),
    ("xmloption", "content"),
];

/// The most settings with names of its own that a client may have.
const MAX_SETTINGS: usize = 1000;

type Values = BTreeMap<String, String>;

/// One connection's settings. Clones share them, since `set_config` changes them from within a query.
#[derive(Clone, Default)]
pub struct Settings(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// The values that the client connected with, which `RESET` restores.
    startup: Values,
    session: Values,
    /// The values that end with the transaction.
    local: Values,
    /// The session's values as they were when the open transaction began.
    before: Option<Values>,
}

fn listed(list: &[(&str, &'static str)], name: &str) -> Option<&'static str> {
    list.iter().find(|(known, _)| *known == name).map(|(_, value)| *value)
}

fn unknown(name: &str) -> ServerError {
    ServerError::new("42704", format!("there is no setting {name}"))
}

impl Settings {
    /// The settings of a client that gave these startup parameters. Those that are no settings, or
    /// have bad values, are ignored: the client has been told the fixed ones.
    pub fn new<'a>(parameters: impl Iterator<Item = (&'a String, &'a String)>) -> Self {
        let settings = Self::default();
        for (name, value) in parameters {
            let _ = settings.set(name, Some(value.clone()), false);
            // The parameter `options` has more, as in `-c statement_timeout=5s`.
            for option in value.split_whitespace().filter(|_| name == "options") {
                let option = option.trim_start_matches("--").trim_start_matches("-c");
                if let Some((name, value)) = option.split_once('=') {
                    let _ = settings.set(name, Some(value.to_owned()), false);
                }
            }
        }
        let mut state = settings.state();
        state.startup = std::mem::take(&mut state.session);
        drop(state);
        settings
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether a name in lower case is one of PostgreSQL's, or may be an application's own.
    pub fn knows(name: &str) -> bool {
        let prefix = name.split_once('.').map(|(prefix, _)| prefix);
        prefix.is_some_and(|prefix| !["craton", "datafusion"].contains(&prefix))
            || listed(&FIXED, name).or(listed(&FREE, name)).is_some()
    }

    pub fn get(&self, name: &str) -> Result<String> {
        let name = name.to_lowercase();
        let state = self.state();
        let layers = [&state.local, &state.session, &state.startup];
        let given =
            |name: &str| layers.iter().find_map(|values| values.get(name)).map(String::as_str);
        let value = given(&name).or_else(|| given(&format!("default_{name}")));
        let value = value.or(listed(&FIXED, &name)).or(listed(&FREE, &name));
        value.map(str::to_owned).ok_or_else(|| unknown(&name))
    }

    /// The name and value of each of PostgreSQL's settings.
    pub fn all(&self) -> impl Iterator<Item = (&'static str, String)> {
        FIXED.iter().chain(&FREE).filter_map(|(name, _)| Some((*name, self.get(name).ok()?)))
    }

    /// Gives a setting a value, or its default. It gives a warning if that had no effect.
    pub fn set(&self, name: &str, value: Option<String>, is_local: bool) -> Result<Option<String>> {
        let name = name.to_lowercase();
        if !Self::knows(&name) {
            return Err(unknown(&name));
        }
        if let Some(fixed) = listed(&FIXED, &name) {
            let plain =
                |text: &str| text.to_lowercase().replace(|it: char| !it.is_alphanumeric(), "");
            let is_same = value.is_none_or(|value| plain(fixed).starts_with(&plain(&value)));
            return Ok((!is_same).then(|| format!("{name} stays {fixed}")));
        }
        let mut state = self.state();
        let default = state.startup.get(&name).map(String::as_str).or(listed(&FREE, &name));
        let value =
            checked(&name, value.unwrap_or_else(|| default.unwrap_or_default().to_owned()))?;
        if state.session.len() + state.local.len() >= MAX_SETTINGS {
            return Err(ServerError::new(
                "54000",
                format!("there are {MAX_SETTINGS} settings already"),
            ));
        }
        if !is_local {
            state.local.remove(&name);
            state.session.insert(name, value);
        } else if state.before.is_some() {
            state.local.insert(name, value);
        } else {
            return Ok(Some("SET LOCAL has no effect outside a transaction".to_owned()));
        }
        Ok(None)
    }

    pub fn reset_all(&self) {
        let mut state = self.state();
        state.session.clear();
        state.local.retain(|name, _| name == READ_ONLY);
    }

    pub fn begin(&self) {
        let mut state = self.state();
        state.before = Some(state.session.clone());
    }

    /// Ends the transaction's own values. Unless it `is_committed`, whatever it set is undone.
    pub fn end(&self, is_committed: bool) {
        let mut state = self.state();
        state.local.clear();
        if let Some(before) = state.before.take().filter(|_| !is_committed) {
            state.session = before;
        }
    }

    pub fn is_read_only(&self) -> bool {
        self.get(READ_ONLY).is_ok_and(|value| value == "on")
    }

    pub fn statement_timeout(&self) -> Option<Duration> {
        duration(&self.get("statement_timeout").ok()?).filter(|timeout| !timeout.is_zero())
    }
}

/// The value as the setting keeps it. One that would have no meaning there is refused.
fn checked(name: &str, value: String) -> Result<String> {
    let invalid = |help: &str| {
        Err(ServerError::new(INVALID_VALUE, format!("{name} cannot be {value:?}\nhelp: {help}")))
    };
    if name == "statement_timeout" && duration(&value).is_none() {
        return invalid("give milliseconds, or a time such as '30s' or '5min'");
    }
    match value.to_lowercase().as_str() {
        _ if !name.ends_with(READ_ONLY) => Ok(value),
        "on" | "true" | "yes" | "1" => Ok("on".to_owned()),
        "off" | "false" | "no" | "0" => Ok("off".to_owned()),
        _ => invalid("give on or off"),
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

    fn set(settings: &Settings, name: &str, value: &str) -> Result<Option<String>> {
        settings.set(name, Some(value.to_owned()), false)
    }

    #[test]
    fn a_timeout_has_a_unit_or_is_in_milliseconds() {
        let settings = Settings::default();
        for (text, milliseconds) in
            [("250", Some(250)), ("2 s", Some(2000)), ("5min", Some(300_000)), ("0", None)]
        {
            set(&settings, "Statement_Timeout", text).unwrap();
            assert_eq!(settings.statement_timeout(), milliseconds.map(Duration::from_millis));
        }
        for text in ["-1", "1 fortnight", "", "99999999999"] {
            let error = set(&settings, "statement_timeout", text).unwrap_err();
            assert_eq!(error.0.code, INVALID_VALUE);
        }
    }

    #[test]
    fn a_fixed_setting_warns_only_of_a_different_value() {
        let settings = Settings::default();
        assert_eq!(set(&settings, "client_encoding", "utf-8").unwrap(), None);
        assert!(set(&settings, "client_encoding", "LATIN1").unwrap().is_some());
        assert_eq!(settings.get("client_encoding").unwrap(), "UTF8");
        assert!(settings.set("no_such_setting", None, false).is_err());
    }

    #[test]
    fn a_rollback_undoes_what_its_transaction_set() {
        let startup = BTreeMap::from([("options".to_owned(), "-c work_mem=1GB".to_owned())]);
        let settings = Settings::new(startup.iter());
        for (is_committed, kept) in [(false, "1GB"), (true, "2GB")] {
            settings.begin();
            set(&settings, "work_mem", "2GB").unwrap();
            settings.end(is_committed);
            assert_eq!(settings.get("work_mem").unwrap(), kept);
        }
        settings.reset_all();
        assert_eq!(settings.get("work_mem").unwrap(), "1GB");
    }
}
