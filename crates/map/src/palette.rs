//! Palettes, and the scales by which numbers are spread along them.

use std::str::FromStr;

use colorous::Gradient;

/// A run of colours from low values to high.
#[derive(Debug, Clone, Copy)]
pub struct Palette {
    pub(crate) gradient: Gradient,
    /// Whether the gradient starts at its dark end. `None` if it is light in the middle.
    pub(crate) starts_dark: Option<bool>,
}

impl Palette {
    const ALL: [(&str, Gradient, Option<bool>); 9] = [
        ("viridis", colorous::VIRIDIS, Some(true)),
        ("magma", colorous::MAGMA, Some(true)),
        ("inferno", colorous::INFERNO, Some(true)),
        ("cividis", colorous::CIVIDIS, Some(true)),
        ("ocean", colorous::YELLOW_GREEN_BLUE, Some(false)),
        ("blues", colorous::BLUES, Some(false)),
        ("greens", colorous::GREENS, Some(false)),
        ("reds", colorous::YELLOW_ORANGE_RED, Some(false)),
        ("diverging", colorous::RED_BLUE, None),
    ];
    pub(crate) const INFERNO: Self = Self { gradient: colorous::INFERNO, starts_dark: Some(true) };
    pub(crate) const MAGMA: Self = Self { gradient: colorous::MAGMA, starts_dark: Some(true) };
    pub(crate) const OCEAN: Self =
        Self { gradient: colorous::YELLOW_GREEN_BLUE, starts_dark: Some(false) };
    pub(crate) const VIRIDIS: Self = Self { gradient: colorous::VIRIDIS, starts_dark: Some(true) };
    pub(crate) const DIVERGING: Self = Self { gradient: colorous::RED_BLUE, starts_dark: None };

    /// The names that it can be parsed from.
    pub fn names() -> impl Iterator<Item = &'static str> {
        Self::ALL.into_iter().map(|(name, ..)| name)
    }
}

impl FromStr for Palette {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let found = Self::ALL.into_iter().find(|(known, ..)| known.eq_ignore_ascii_case(name));
        found.map(|(_, gradient, starts_dark)| Self { gradient, starts_dark }).ok_or_else(|| {
            format!("the palettes are {}", Self::names().collect::<Vec<_>>().join(", "))
        })
    }
}

/// How numbers are spread along a palette.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scale {
    /// By their differences.
    Linear,
    /// By their ratios. Numbers that are not positive get the lowest colour.
    Log,
}
