//! Finding the braces that open features.
//!
//! A feature opens at a brace that is outside strings and at the depth at which the features began.
//! Brackets do not count, so coordinates are passed over at the speed of a byte search. A string at
//! that depth is a key of the collection itself, and means that the features have ended.

use memchr::{memchr3, memchr3_iter};

use super::GeoJson;
use crate::text::chunks::Framing;

/// The bytes that are examined at once, as the bits of a word.
const BLOCK: usize = 64;

/// The state of the scanner at one position in the text.
#[derive(Debug, Clone, Copy, Default)]
pub struct ScanState {
    is_in_string: bool,
    /// Whether an odd number of backslashes comes just before.
    is_escaped: bool,
    /// The number of open braces, not counting the collection's.
    depth: i64,
    is_past_features: bool,
}

/// The scanner's transition over a stretch of text, for one value of whether it starts escaped. The
/// arrays are indexed by whether it starts inside a string. One pass computes both, since what is
/// inside a string in one case is outside in the other.
#[derive(Debug, Clone, Copy)]
pub struct BraceTransition {
    has_odd_quotes: bool,
    ends_escaped: bool,
    depth_change: [i64; 2],
    /// The least depth at which a string opens, relative to the start.
    shallowest_string: [i64; 2],
}

impl BraceTransition {
    fn of(text: &[u8], starts_escaped: bool) -> Self {
        let mut step = Self {
            has_odd_quotes: false,
            ends_escaped: is_escaped(text, text.len(), starts_escaped),
            depth_change: [0; 2],
            shallowest_string: [i64::MAX / 2; 2],
        };
        let mut start = 0;
        while let Some(gap) = text.get(start..).and_then(|rest| memchr3(b'"', b'{', b'}', rest)) {
            start += gap;
            let mut block = [0; BLOCK];
            match text[start..].first_chunk() {
                Some(whole) => block = *whole,
                None => block[..text.len() - start].copy_from_slice(&text[start..]),
            }
            let mut quotes = mask(&block, |byte| byte == b'"');
            for bit in bits(quotes & (mask(&block, |byte| byte == b'\\') << 1 | 1)) {
                quotes ^= u64::from(is_escaped(text, start + bit, starts_escaped)) << bit;
            }
            step.add(&block, quotes);
            start += BLOCK;
        }
        step
    }

    /// Adds a block, whose unescaped quotes are the bits of `quotes`.
    #[inline]
    fn add(&mut self, block: &[u8; BLOCK], quotes: u64) {
        // Bit i: whether the quotes up to and including byte i are odd in number.
        let odd = [1, 2, 4, 8, 16, 32].into_iter().fold(quotes, |odd, step| odd ^ (odd << step));
        let odd = if self.has_odd_quotes { !odd } else { odd };
        self.has_odd_quotes = odd >> (BLOCK - 1) == 1;
        let braces = mask(block, |byte| (byte == b'{') | (byte == b'}'));
        for (case, outside) in [!odd, odd].into_iter().enumerate() {
            let depth = &mut self.depth_change[case];
            let least = &mut self.shallowest_string[case];
            let mut openings = quotes & !outside;
            for bit in bits(braces & outside) {
                let before = (1 << bit) - 1;
                *least = if openings & before == 0 { *least } else { (*least).min(*depth) };
                openings &= !before;
                *depth += if block[bit] == b'{' { 1 } else { -1 };
            }
            *least = if openings == 0 { *least } else { (*least).min(*depth) };
        }
    }
}

/// Bit i is whether byte i passes `test`. It is written so that the compiler vectorizes it.
#[inline]
fn mask(block: &[u8; BLOCK], test: impl Fn(u8) -> bool) -> u64 {
    // Multiplying by this gathers the low bits of eight bytes in the top byte.
    const GATHER: u64 = 0x0102_0408_1020_4080;
    let flags: [u8; BLOCK] = std::array::from_fn(|index| u8::from(test(block[index])));
    let (words, _) = flags.as_chunks::<8>();
    let gathered = words.iter().map(|word| u64::from_le_bytes(*word).wrapping_mul(GATHER) >> 56);
    gathered.enumerate().fold(0, |mask, (index, byte)| mask | byte << (8 * index))
}

/// The indices of the set bits, lowest first.
#[inline]
fn bits(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lowest
    })
}

#[inline]
fn is_escaped(text: &[u8], position: usize, starts_escaped: bool) -> bool {
    let backslashes = text[..position].iter().rev().take_while(|&&byte| byte == b'\\').count();
    (backslashes % 2 == 1) != (backslashes == position && starts_escaped)
}

impl Framing for GeoJson {
    type State = ScanState;
    /// Indexed by whether the text starts escaped.
    type Transition = [BraceTransition; 2];

    const RECORD: Option<&str> = Some("feature");

    fn data_start(&self) -> usize {
        self.data_start
    }

    fn transition(&self, text: &[u8]) -> Self::Transition {
        let plain = BraceTransition::of(text, false);
        let escape_matters = matches!(text.first(), None | Some(b'"' | b'\\'));
        [plain, if escape_matters { BraceTransition::of(text, true) } else { plain }]
    }

    fn apply(transition: Self::Transition, state: ScanState) -> ScanState {
        let step = transition[usize::from(state.is_escaped)];
        let case = usize::from(state.is_in_string);
        ScanState {
            is_in_string: state.is_in_string != step.has_odd_quotes,
            is_escaped: step.ends_escaped,
            depth: state.depth + step.depth_change[case],
            is_past_features: state.is_past_features
                || state.depth + step.shallowest_string[case] <= 0,
        }
    }

    fn record_starts(&self, text: &[u8], mut state: ScanState) -> impl Iterator<Item = usize> {
        memchr3_iter(b'"', b'{', b'}', text).filter(move |&at| {
            match text[at] {
                b'"' if is_escaped(text, at, state.is_escaped) => {}
                b'"' => {
                    state.is_in_string = !state.is_in_string;
                    state.is_past_features |= state.is_in_string && state.depth <= 0;
                }
                _ if state.is_in_string => {}
                b'}' => state.depth -= 1,
                _ => {
                    state.depth += 1;
                    return state.depth == 1 && !state.is_past_features;
                }
            }
            false
        })
    }
}
