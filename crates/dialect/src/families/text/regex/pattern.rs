//! Matching as PostgreSQL does: of the matches that start first, the longest.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use craton_types::interrupt;
use datafusion::common::{Result, exec_datafusion_err};
use regex_automata::nfa::thompson::Compiler;
use regex_automata::nfa::thompson::pikevm::{self, PikeVM};
use regex_automata::util::captures::Captures;
use regex_automata::{Anchored, Input, MatchKind, meta};

use super::parse::parse;

/// How many compiled patterns a thread keeps.
const MAX_CACHED: usize = 32;

thread_local! {
    /// The compiled patterns, by their source and flags. Compiling one can take longer than
    /// matching a whole batch.
    static CACHE: RefCell<HashMap<(String, String), Rc<Pattern>>> = RefCell::default();
}

/// A compiled regular expression.
pub(super) struct Pattern {
    /// Finds where the first match starts.
    first: meta::Regex,
    /// Tries every match from that start. There is none if `first` is sure to find the longest.
    every: Option<(PikeVM, RefCell<pikevm::Cache>)>,
    prefers_shortest: bool,
    captures: RefCell<Captures>,
}

impl Pattern {
    pub fn of(source: &str, flags: &str) -> Result<Rc<Self>> {
        CACHE.with_borrow_mut(|kept| {
            let key = (source.to_owned(), flags.to_owned());
            if let Some(pattern) = kept.get(&key) {
                return Ok(Rc::clone(pattern));
            }
            let pattern = Self::compile(source, flags).map_err(|cause| {
                exec_datafusion_err!("cannot use the regular expression '{source}': {cause}")
            })?;
            if kept.len() == MAX_CACHED {
                kept.clear();
            }
            Ok(Rc::clone(kept.entry(key).or_insert(Rc::new(pattern))))
        })
    }

    fn compile(source: &str, flags: &str) -> Result<Self, String> {
        const TOO_LARGE: &str = "it is too large";
        let syntax = parse(source, flags)?;
        let first = meta::Builder::new().build_from_hir(&syntax.hir).map_err(|_| TOO_LARGE)?;
        let every = if syntax.first_is_longest {
            None
        } else {
            let nfa = Compiler::new().build_from_hir(&syntax.hir).map_err(|_| TOO_LARGE)?;
            let config = PikeVM::config().match_kind(MatchKind::All);
            let every = PikeVM::builder().configure(config).build_from_nfa(nfa);
            let every = every.map_err(|_| TOO_LARGE)?;
            let cache = RefCell::new(every.create_cache());
            Some((every, cache))
        };
        let captures = RefCell::new(first.create_captures());
        Ok(Self { first, every, prefers_shortest: syntax.prefers_shortest, captures })
    }

    /// How many groups capture, besides the whole match.
    pub fn groups(&self) -> usize {
        self.first.captures_len() - 1
    }

    pub fn is_match(&self, text: &str) -> bool {
        self.first.is_match(text)
    }

    /// The matches that start at the byte `from` or later, and do not overlap.
    pub fn matches<'a>(
        &'a self,
        text: &'a str,
        mut from: usize,
    ) -> impl Iterator<Item = Range<usize>> + 'a {
        std::iter::from_fn(move || {
            let found = self.find(text, from)?;
            from = found.end;
            if found.is_empty() {
                from += text[from..].chars().next().map_or(1, char::len_utf8);
            }
            Some(found)
        })
    }

    fn find(&self, text: &str, from: usize) -> Option<Range<usize>> {
        interrupt::check();
        if from > text.len() {
            return None;
        }
        let found = self.first.find(Input::new(text).range(from..))?.range();
        if self.every.is_none() || (found.end == text.len() && !self.prefers_shortest) {
            return Some(found);
        }
        self.group(text, &found, 0)
    }

    /// What a group captured in the match `found`. Group 0 is the whole match.
    pub fn group(&self, text: &str, found: &Range<usize>, group: usize) -> Option<Range<usize>> {
        let input = Input::new(text).range(found.start..).anchored(Anchored::Yes);
        let captures = &mut *self.captures.borrow_mut();
        match &self.every {
            None => self.first.search_captures(&input, captures),
            Some((every, cache)) => {
                let input = input.earliest(self.prefers_shortest);
                every.search(&mut cache.borrow_mut(), &input, captures);
            }
        }
        captures.get_group(group).map(|span| span.range())
    }
}
