//! Parsing PostgreSQL's advanced regular expressions.
//!
//! The structure is read here. Each character or class is respelled for `regex_syntax`, which knows
//! Unicode's classes and cases.

use std::cmp::Reverse;

use regex_syntax::hir::{Capture, Hir, HirKind, Look, Repetition};

/// Why a pattern is refused.
type Parsed<T> = Result<T, String>;

/// The deepest that groups may nest, which bounds the recursion here and in the matcher's compiler.
const MAX_DEPTH: usize = 50;

const ALPHA: &str = r"\p{Alphabetic}[\p{Nd}--0-9]";
const ALNUM: &str = r"\p{Alphabetic}\p{Nd}";
const WORD: &str = r"\p{Alphabetic}\p{Nd}_";
const SPACE: &str = r"[\s--[\x85\xA0\u2007\u202F]]";

/// A parsed pattern.
pub(super) struct Syntax {
    pub hir: Hir,
    /// Of the matches that start first, the shortest is wanted, and not the longest.
    pub prefers_shortest: bool,
    /// The match that a backtracking search would find first is the longest. That is so where there
    /// are no alternatives, and only single characters are repeated, greedily.
    pub first_is_longest: bool,
}

#[derive(Default)]
struct Parser<'a> {
    rest: &'a str,
    ignores_case: bool,
    ignores_space: bool,
    is_literal: bool,
    /// `.` and `[^...]` do not match a newline.
    stops_at_newline: bool,
    /// `^` and `$` match beside a newline.
    anchors_at_newline: bool,
    groups: u32,
    has_choices: bool,
}

/// A part of a pattern, and whether it is greedy, if it has a preference.
struct Part(Hir, Option<bool>);

pub(super) fn parse(pattern: &str, flags: &str) -> Parsed<Syntax> {
    let mut parser = Parser { rest: pattern, ..Parser::default() };
    parser.set_flags(flags)?;
    if !parser.is_literal {
        parser.read_embedded_flags()?;
    }
    let Part(hir, is_greedy) = if parser.is_literal {
        Part(parser.fragment(&regex_syntax::escape(parser.rest))?, None)
    } else {
        parser.alternatives(0)?
    };
    let prefers_shortest = is_greedy == Some(false);
    Ok(Syntax { hir, prefers_shortest, first_is_longest: !parser.has_choices })
}

impl<'a> Parser<'a> {
    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).inspect(|rest| self.rest = rest).is_some()
    }

    fn next(&mut self) -> Option<char> {
        let next = self.rest.chars().next()?;
        self.rest = &self.rest[next.len_utf8()..];
        Some(next)
    }

    /// Reads up to `end`, and skips that.
    fn until(&mut self, end: &str) -> Parsed<&'a str> {
        let (inside, rest) = self.rest.split_once(end).ok_or(format!("it lacks a {end}"))?;
        self.rest = rest;
        Ok(inside)
    }

    fn set_flags(&mut self, flags: &str) -> Parsed<()> {
        for flag in flags.chars() {
            match flag {
                'i' | 'c' => self.ignores_case = flag == 'i',
                'x' | 't' => self.ignores_space = flag == 'x',
                'q' => self.is_literal = true,
                'm' | 'n' | 'p' | 'w' | 's' => {
                    self.stops_at_newline = matches!(flag, 'm' | 'n' | 'p');
                    self.anchors_at_newline = matches!(flag, 'm' | 'n' | 'w');
                }
                _ => return Err(format!("the flag {flag} is not supported here")),
            }
        }
        Ok(())
    }

    fn read_embedded_flags(&mut self) -> Parsed<()> {
        self.is_literal = self.eat("***=");
        if self.is_literal {
            return Ok(());
        }
        self.eat("***:");
        if let Some(flags) = self.rest.strip_prefix("(?")
            && flags.starts_with(char::is_alphabetic)
        {
            self.rest = flags;
            let flags = self.until(")")?;
            self.set_flags(flags)?;
        }
        Ok(())
    }

    fn skip_comments(&mut self) -> Parsed<()> {
        loop {
            if self.ignores_space {
                self.rest = self.rest.trim_start();
            }
            if self.ignores_space && self.eat("#") {
                self.rest = self.rest.split_once('\n').map_or("", |(_, rest)| rest);
            } else if self.eat("(?#") {
                self.until(")")?;
            } else {
                return Ok(());
            }
        }
    }

    /// Reads to the end of the pattern, or within a group past its `)`.
    fn alternatives(&mut self, depth: usize) -> Parsed<Part> {
        if depth > MAX_DEPTH {
            return Err("its groups are nested too deeply".to_owned());
        }
        let mut branches = Vec::new();
        let mut parts = Vec::new();
        let mut is_greedy = None;
        loop {
            self.skip_comments()?;
            match self.next() {
                None if depth == 0 => break,
                Some(')') if depth > 0 => break,
                None | Some(')') => return Err("its parentheses are not balanced".to_owned()),
                Some('|') => branches.push(Hir::concat(std::mem::take(&mut parts))),
                Some(first) => {
                    let atom = self.atom(first, depth)?;
                    let Part(part, preference) = self.quantified(atom)?;
                    is_greedy = is_greedy.or(preference);
                    parts.push(part);
                }
            }
        }
        if branches.is_empty() {
            return Ok(Part(Hir::concat(parts), is_greedy));
        }
        self.has_choices = true;
        branches.push(Hir::concat(parts));
        // A group captures as much as it can, and the matcher prefers the earlier branch.
        branches.sort_by_key(|branch| Reverse(branch.properties().maximum_len().unwrap_or(!0)));
        Ok(Part(Hir::alternation(branches), Some(true)))
    }

    fn is_at_bound(&self) -> bool {
        self.rest.starts_with(|next: char| next.is_ascii_digit())
    }

    fn quantified(&mut self, Part(atom, preference): Part) -> Parsed<Part> {
        self.skip_comments()?;
        let before = self.rest;
        let mut is_exact = false;
        let (min, max) = match self.next() {
            Some('*') => (0, None),
            Some('+') => (1, None),
            Some('?') => (0, Some(1)),
            Some('{') if self.is_at_bound() => {
                let bounds = self.until("}")?;
                let count = |digits: &str| {
                    let count = digits.parse::<u8>().map(u32::from);
                    count.map_err(|_| format!("{{{bounds}}} is not a count of at most 255"))
                };
                is_exact = !bounds.contains(',');
                let (min, max) = bounds.split_once(',').unwrap_or((bounds, bounds));
                (count(min)?, if max.is_empty() { None } else { Some(count(max)?) })
            }
            _ => {
                self.rest = before;
                return Ok(Part(atom, preference));
            }
        };
        if max.is_some_and(|max| max < min) {
            return Err("a repetition's counts are in the wrong order".to_owned());
        }
        let greedy = !self.eat("?");
        self.has_choices |= !(greedy && is_one_character(&atom));
        // `{1,1}?` has a whole group match as little as it can.
        let atom = if !greedy && max == Some(1) && min == 1 { lazily(atom) } else { atom };
        let repeated = Hir::repetition(Repetition { min, max, greedy, sub: Box::new(atom) });
        Ok(Part(repeated, if is_exact { preference } else { Some(greedy) }))
    }

    fn atom(&mut self, first: char, depth: usize) -> Parsed<Part> {
        let newline = if self.stops_at_newline { r"\n" } else { "" };
        let hir = match first {
            '(' => return self.group(depth),
            '*' | '+' | '?' => return Err(format!("{first} has nothing to repeat")),
            '{' if self.is_at_bound() => return Err("{ has nothing to repeat".to_owned()),
            '^' => Hir::look(if self.anchors_at_newline { Look::StartLF } else { Look::Start }),
            '$' => Hir::look(if self.anchors_at_newline { Look::EndLF } else { Look::End }),
            '.' => self.fragment(if self.stops_at_newline { "." } else { "(?s:.)" })?,
            '[' if self.eat("[:<:]]") => Hir::look(Look::WordStartUnicode),
            '[' if self.eat("[:>:]]") => Hir::look(Look::WordEndUnicode),
            '[' => {
                let opening = if self.eat("^") { format!("[^{newline}") } else { "[".to_owned() };
                let members = self.members()?;
                self.fragment(&format!("{opening}{members}]"))?
            }
            '\\' if self.eat("A") => Hir::look(Look::Start),
            '\\' if self.eat("Z") || self.eat("z") => Hir::look(Look::End),
            '\\' if self.eat("m") => Hir::look(Look::WordStartUnicode),
            '\\' if self.eat("M") => Hir::look(Look::WordEndUnicode),
            '\\' if self.eat("y") => Hir::look(Look::WordUnicode),
            '\\' if self.eat("Y") => Hir::look(Look::WordUnicodeNegate),
            '\\' => {
                let escaped = self.escaped()?;
                self.fragment(&escaped)?
            }
            plain => self.fragment(&spell(plain.into()))?,
        };
        Ok(Part(hir, None))
    }

    fn group(&mut self, depth: usize) -> Parsed<Part> {
        if self.eat("?:") {
            return self.alternatives(depth + 1);
        }
        if ["?=", "?!", "?<=", "?<!"].iter().any(|opening| self.rest.starts_with(opening)) {
            return Err("lookahead and lookbehind are not supported".to_owned());
        }
        self.groups += 1;
        let index = self.groups;
        let Part(inside, preference) = self.alternatives(depth + 1)?;
        Ok(Part(Hir::capture(Capture { index, name: None, sub: Box::new(inside) }), preference))
    }

    /// Respells the inside of a bracket expression, and skips its `]`.
    fn members(&mut self) -> Parsed<String> {
        let mut members = String::new();
        while members.is_empty() || !self.eat("]") {
            members += &self.member()?;
            if !self.rest.starts_with("-]") && self.eat("-") {
                members += &format!("-{}", self.member()?);
            }
        }
        Ok(members)
    }

    fn member(&mut self) -> Parsed<String> {
        match self.next().ok_or("its brackets are not balanced")? {
            '[' if self.eat(":") => named_class(self.until(":]")?),
            '[' if self.rest.starts_with(['.', '=']) => {
                Err("collating elements are not supported".to_owned())
            }
            '\\' => self.escaped(),
            plain => Ok(spell(plain.into())),
        }
    }

    /// Respells the character or class that follows a backslash.
    fn escaped(&mut self) -> Parsed<String> {
        let letter = self.next().ok_or("it ends with a backslash")?;
        Ok(match letter {
            'd' => "[0-9]".to_owned(),
            'D' => "[^0-9]".to_owned(),
            's' => format!("[{SPACE}]"),
            'S' => format!("[^{SPACE}]"),
            'w' => format!("[{WORD}]"),
            'W' => format!("[^{WORD}]"),
            'p' | 'P' if self.eat("{") => format!(r"\{letter}{{{}}}", self.until("}")?),
            'a' | 'f' | 'n' | 'r' | 't' | 'v' => format!(r"\{letter}"),
            'b' => spell(8),
            'B' => spell('\\'.into()),
            'e' => spell(27),
            'c' => spell(u32::from(self.next().ok_or(r"it ends with \c")?) & 31),
            'u' => spell(self.number(16, 4)?),
            'U' | 'x' => spell(self.number(16, 8)?),
            '0' => spell(self.number(8, 2).unwrap_or(0)),
            '1'..='9' => return Err("back references are not supported".to_owned()),
            _ if letter.is_ascii_alphabetic() => return Err(format!(r"\{letter} is no escape")),
            _ => spell(letter.into()),
        })
    }

    fn number(&mut self, radix: u32, max_digits: usize) -> Parsed<u32> {
        let digits = self.rest.chars().take(max_digits).take_while(|next| next.is_digit(radix));
        let (digits, rest) = self.rest.split_at(digits.count());
        self.rest = rest;
        u32::from_str_radix(digits, radix).map_err(|_| "an escape lacks its digits".to_owned())
    }

    fn fragment(&self, source: &str) -> Parsed<Hir> {
        let mut parser =
            regex_syntax::ParserBuilder::new().case_insensitive(self.ignores_case).build();
        parser.parse(source).map_err(|_| "a character, range or class is not valid".to_owned())
    }
}

/// The same expression, with repetitions that are not greedy.
fn lazily(hir: Hir) -> Hir {
    match hir.kind().clone() {
        HirKind::Concat(parts) => Hir::concat(parts.into_iter().map(lazily).collect()),
        HirKind::Repetition(repeated) => Hir::repetition(Repetition { greedy: false, ..repeated }),
        HirKind::Capture(group) => {
            Hir::capture(Capture { sub: lazily(*group.sub).into(), ..group })
        }
        _ => hir,
    }
}

fn is_one_character(hir: &Hir) -> bool {
    match hir.kind() {
        HirKind::Class(_) => true,
        HirKind::Literal(bytes) => bytes.0.len() == 1,
        _ => false,
    }
}

fn spell(code_point: u32) -> String {
    format!(r"\x{{{code_point:x}}}")
}

fn named_class(name: &str) -> Parsed<String> {
    let members = match name {
        "alpha" => ALPHA,
        "alnum" => ALNUM,
        "word" => WORD,
        "space" => SPACE,
        "upper" => r"\p{Uppercase}",
        "lower" => r"\p{Lowercase}",
        "cntrl" => r"\p{Cc}",
        "print" => r"\P{Cc}",
        "graph" => &format!(r"^\p{{Cc}}{SPACE}"),
        "punct" => &format!(r"^\p{{Cc}}{SPACE}{ALNUM}"),
        "ascii" | "blank" | "digit" | "xdigit" => &format!("[:{name}:]"),
        _ => return Err(format!("there is no class [:{name}:]")),
    };
    Ok(format!("[{members}]"))
}
