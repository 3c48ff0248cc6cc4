//! How the rows of a `COPY` are laid out, and the writing of a field as text or CSV.

#[derive(Debug, Clone)]
pub enum CopyFormat {
    Binary,
    Text(Box<TextLayout>),
}

/// PostgreSQL's text format, or CSV.
#[derive(Debug, Clone)]
pub struct TextLayout {
    pub delimiter: u8,
    pub null: String,
    pub header: Header,
    /// CSV has quotes. The text format has backslashes instead.
    pub quoting: Option<Quoting>,
    pub force_quote: ColumnSet,
    pub force_not_null: ColumnSet,
    pub force_null: ColumnSet,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Header {
    Absent,
    Present,
    /// It is present, and must have the names of the columns.
    Matched,
}

#[derive(Debug, Clone, Copy)]
pub struct Quoting {
    pub quote: u8,
    pub escape: u8,
}

/// The columns that an option applies to.
#[derive(Debug, Clone)]
pub enum ColumnSet {
    All,
    Named(Vec<String>),
}

impl ColumnSet {
    pub fn has(&self, name: &str) -> bool {
        match self {
            Self::All => true,
            Self::Named(names) => names.iter().any(|named| named == name),
        }
    }
}

/// The control characters that the text format spells with a letter.
pub(super) const ESCAPES: [(u8, u8); 6] =
    [(8, b'b'), (12, b'f'), (b'\n', b'n'), (b'\r', b'r'), (b'\t', b't'), (11, b'v')];
/// The line that ends the data.
pub(super) const END_MARK: &[u8] = b"\\.";

impl TextLayout {
    /// Escapes or quotes the value at the end of `out`, from `start` on, so that it is read back whole.
    #[inline]
    pub fn protect(&self, out: &mut Vec<u8>, start: usize, is_forced: bool) {
        let special = self.quoting.map_or(b'\\', |quoting| quoting.quote);
        let value = &out[start..];
        // Without an early exit, this is compiled to vector instructions.
        let is_special = |byte: u8| (byte < b' ') | (byte == special) | (byte == self.delimiter);
        let has_special = value.iter().fold(false, |found, byte| found | is_special(*byte));
        match self.quoting {
            None if has_special => self.escape(out, start),
            None => {}
            Some(quoting) => {
                let needs_quotes =
                    |byte: &u8| [b'\n', b'\r', special, self.delimiter].contains(byte);
                let is_mistakable = value == self.null.as_bytes();
                if is_forced || is_mistakable || (has_special && value.iter().any(needs_quotes)) {
                    quote(out, start, quoting);
                }
            }
        }
    }

    fn escape(&self, out: &mut Vec<u8>, start: usize) {
        for byte in out.split_off(start) {
            match ESCAPES.iter().find(|(control, _)| *control == byte) {
                Some((_, letter)) => out.extend([b'\\', *letter]),
                None if byte == b'\\' || byte == self.delimiter => out.extend([b'\\', byte]),
                None => out.push(byte),
            }
        }
    }

    /// Ends the line that starts at `start` in `out`. One that would pass for the end of the data is quoted.
    pub fn end_line(&self, out: &mut Vec<u8>, start: usize) {
        if let Some(quoting) = self.quoting.filter(|_| out[start..] == *END_MARK) {
            quote(out, start, quoting);
        }
        out.push(b'\n');
    }

    /// The line of the columns' names.
    pub fn header_line<'a>(&self, names: impl Iterator<Item = &'a str>) -> Vec<u8> {
        let mut line = Vec::new();
        for (position, name) in names.enumerate() {
            line.extend((position > 0).then_some(self.delimiter));
            let start = line.len();
            line.extend_from_slice(name.as_bytes());
            self.protect(&mut line, start, false);
        }
        self.end_line(&mut line, 0);
        line
    }
}

fn quote(out: &mut Vec<u8>, start: usize, Quoting { quote, escape }: Quoting) {
    let value = out.split_off(start);
    out.push(quote);
    for byte in value {
        out.extend((byte == quote || byte == escape).then_some(escape));
        out.push(byte);
    }
    out.push(quote);
}
