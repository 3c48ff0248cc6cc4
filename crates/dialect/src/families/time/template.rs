//! The templates of `to_char`, `to_date` and `to_timestamp`, such as `YYYY-MM-DD HH24:MI`.

/// Each pattern in upper case, before any that it starts with.
const PATTERNS: [&str; 53] = [
    "A.D.", "A.M.", "AD", "AM", "B.C.", "BC", "CC", "DAY", "DDD", "DD", "DY", "D", "FF1", "FF2",
    "FF3", "FF4", "FF5", "FF6", "FX", "HH24", "HH12", "HH", "IDDD", "ID", "IW", "IYYY", "IYY",
    "IY", "I", "J", "MI", "MM", "MONTH", "MON", "MS", "OF", "P.M.", "PM", "Q", "RM", "SSSSS",
    "SSSS", "SS", "TZH", "TZM", "TZ", "US", "WW", "W", "Y,YYY", "YYYY", "YYY", "YY",
];

/// The patterns that may also be written with only a capital initial.
const NAMES: [&str; 4] = ["Day", "Dy", "Month", "Mon"];

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Case {
    Upper,
    Title,
    Lower,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Pattern {
    /// In upper case.
    pub name: &'static str,
    pub case: Case,
    /// False after the prefix `FM`.
    pub is_padded: bool,
    /// The case of the suffix `TH`.
    pub ordinal: Option<Case>,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Piece {
    Pattern(Pattern),
    Literal(char),
}

pub(super) fn parse(mut template: &str) -> Vec<Piece> {
    let mut pieces = Vec::new();
    let mut is_quoted = false;
    while !template.is_empty() {
        let is_padded = is_quoted || !skip_any(&mut template, &["FM", "fm", "TM", "tm"]);
        if !is_quoted && let Some((name, case)) = pattern_at(template) {
            template = &template[name.len()..];
            let upper = skip_any(&mut template, &["TH"]).then_some(Case::Upper);
            let ordinal = upper.or_else(|| skip_any(&mut template, &["th"]).then_some(Case::Lower));
            pieces.push(Piece::Pattern(Pattern { name, case, is_padded, ordinal }));
            continue;
        }
        let mut letters = template.chars();
        match letters.next() {
            Some('"') => is_quoted = !is_quoted,
            Some('\\') if is_quoted || letters.as_str().starts_with('"') => {
                pieces.push(Piece::Literal(letters.next().unwrap_or('\\')));
            }
            letter => pieces.extend(letter.map(Piece::Literal)),
        }
        template = letters.as_str();
    }
    pieces
}

fn skip_any(text: &mut &str, prefixes: &[&str]) -> bool {
    let rest = prefixes.iter().find_map(|prefix| text.strip_prefix(prefix));
    *text = rest.unwrap_or(text);
    rest.is_some()
}

fn pattern_at(template: &str) -> Option<(&'static str, Case)> {
    PATTERNS.into_iter().chain(["Y"]).find_map(|name| {
        let start = template.get(..name.len()).filter(|start| start.eq_ignore_ascii_case(name))?;
        if start == name {
            Some((name, Case::Upper))
        } else if NAMES.contains(&start) {
            Some((name, Case::Title))
        } else {
            (!start.bytes().any(|byte| byte.is_ascii_uppercase())).then_some((name, Case::Lower))
        }
    })
}
