//! What a query wants to tell its user besides its result.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// A list of distinct warnings. Each is a line of cause, and perhaps a line of help.
#[derive(Debug, Default)]
pub struct Warnings {
    messages: Mutex<Vec<String>>,
    /// The lists of the queries that this one is built on. Their tables still warn to those.
    inputs: Mutex<Vec<Arc<Warnings>>>,
    /// The session's list, which gets a copy of each warning.
    session: Option<Arc<Warnings>>,
}

impl Warnings {
    pub(super) fn copied_to(session: Arc<Warnings>) -> Self {
        Self { session: Some(session), ..Self::default() }
    }

    /// Adds a warning, unless the list has it already.
    pub fn push(&self, warning: String) {
        if let Some(session) = &self.session {
            session.push(warning.clone());
        }
        let mut messages = lock(&self.messages);
        if !messages.contains(&warning) {
            messages.push(warning);
        }
    }

    /// Has [`Self::all`] include the warnings, past and future, of a query that this one reads.
    pub fn include(&self, input: Arc<Warnings>) {
        lock(&self.inputs).push(input);
    }

    /// The warnings so far, after those of the included lists.
    pub fn all(&self) -> Vec<String> {
        let mut all = Vec::new();
        self.collect(&mut all, &mut HashSet::new());
        all
    }

    fn collect(&self, all: &mut Vec<String>, visited: &mut HashSet<*const Self>) {
        if !visited.insert(self) {
            return;
        }
        let inputs = lock(&self.inputs).clone();
        for input in inputs {
            input.collect(all, visited);
        }
        for message in lock(&self.messages).iter() {
            if !all.contains(message) {
                all.push(message.clone());
            }
        }
    }

    /// Removes and returns the warnings that were pushed to this list.
    pub fn take(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.messages))
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
