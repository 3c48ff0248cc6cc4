//! What a query wants to tell its user besides its result.

use std::sync::{Mutex, PoisonError};

/// A session's unread warnings. Operators find it among the extensions of the session's config.
#[derive(Debug, Default)]
pub struct Warnings(Mutex<Vec<String>>);

impl Warnings {
    /// Adds a warning, unless the same one is still unread.
    pub fn push(&self, warning: String) {
        let mut unread = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if !unread.contains(&warning) {
            unread.push(warning);
        }
    }

    /// Removes and returns them. Each is a line of cause, and perhaps a line of help.
    pub fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
