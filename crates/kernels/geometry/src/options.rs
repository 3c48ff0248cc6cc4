//! Options as PostGIS writes them: `key=value` pairs with spaces between.

use crate::error::excerpt;
use crate::{GeometryError, Result};

/// Passes each pair to `set` in lower case. It returns `None` for one that is not among `allowed`.
pub(crate) fn read(
    text: &str,
    allowed: &str,
    mut set: impl FnMut(&str, &str) -> Option<()>,
) -> Result<()> {
    for option in text.to_ascii_lowercase().split_whitespace() {
        option.split_once('=').and_then(|(key, value)| set(key, value)).ok_or_else(|| {
            let option = excerpt(option);
            GeometryError::new(format!(
                "{option} is not an option\nhelp: the options are {allowed}"
            ))
        })?;
    }
    Ok(())
}
