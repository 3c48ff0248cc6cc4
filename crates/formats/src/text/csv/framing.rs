//! Finding the line breaks that are outside quotes.

use memchr::{memchr_iter, memchr3_iter};

use super::Csv;
use crate::text::chunks::Framing;

/// What a quote would mean at this position. Counting quotes is not enough, since one in the middle
/// of an unquoted field, as in `5" pipe`, opens nothing.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Quoting {
    /// At the start of a field, or after a closing quote, where another quote makes a doubled one.
    #[default]
    Opens,
    IsLiteral,
    Closes,
}

impl Quoting {
    fn after_quote(self) -> Self {
        match self {
            Self::Opens => Self::Closes,
            Self::IsLiteral => Self::IsLiteral,
            Self::Closes => Self::Opens,
        }
    }

    /// The state after a stretch of text without quotes, given its [`Csv::outcome`].
    fn after(self, outcome: Option<Self>) -> Self {
        if self == Self::Closes { self } else { outcome.unwrap_or(self) }
    }
}

impl Csv {
    /// The state after `text`, which has no quotes and is outside any. Gives `None` if it is all
    /// padding, which leaves the state as it was.
    fn outcome(&self, text: &[u8]) -> Option<Quoting> {
        let last = *text.iter().rfind(|&&byte| !self.dialect.is_padding(byte))?;
        Some(if self.dialect.ends_field(last) { Quoting::Opens } else { Quoting::IsLiteral })
    }
}

impl Framing for Csv {
    type State = Quoting;
    /// The end state for each start state.
    type Transition = [Quoting; 3];

    const RECORD: Option<&str> = None;

    fn data_start(&self) -> usize {
        self.data_start
    }

    fn transition(&self, text: &[u8]) -> Self::Transition {
        let mut states = [Quoting::Opens, Quoting::IsLiteral, Quoting::Closes];
        let mut start = 0;
        for quote in memchr_iter(self.dialect.quote, text) {
            let outcome = self.outcome(&text[start..quote]);
            states = states.map(|state| state.after(outcome).after_quote());
            start = quote + 1;
        }
        let outcome = self.outcome(&text[start..]);
        states.map(|state| state.after(outcome))
    }

    fn apply(transition: Self::Transition, state: Quoting) -> Quoting {
        transition[state as usize]
    }

    fn record_starts(&self, text: &[u8], mut state: Quoting) -> impl Iterator<Item = usize> {
        let mut start = 0;
        memchr3_iter(self.dialect.quote, b'\n', b'\r', text).filter_map(move |at| {
            let is_quote = text[at] == self.dialect.quote;
            state = if is_quote {
                state.after(self.outcome(&text[start..at])).after_quote()
            } else {
                state.after(Some(Quoting::Opens))
            };
            start = at + 1;
            (!is_quote && state != Quoting::Closes).then_some(start)
        })
    }
}
