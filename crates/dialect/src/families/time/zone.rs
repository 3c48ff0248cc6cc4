//! Time zones: their spellings, and their offsets from UTC.

use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, Offset, TimeZone};
use chrono_tz::{OffsetName, TZ_VARIANTS, Tz};
use datafusion::common::{Result, exec_datafusion_err};

use super::moment::{DAY, Moment};

/// The last year for which `chrono_tz` lists the changes of daylight saving time.
const LAST_LISTED_YEAR: i32 = 2099;

/// The usual abbreviations, by their minutes east of UTC. Each has one offset all the year round.
const ABBREVIATIONS: [(i64, &str); 27] = [
    (-600, "HST"),
    (-540, "AKST"),
    (-480, "AKDT PST"),
    (-420, "MST PDT"),
    (-360, "CST MDT"),
    (-300, "CDT COT EST PET"),
    (-240, "AST BOT EDT"),
    (-210, "NST"),
    (-180, "ADT BRT UYT"),
    (-150, "NDT"),
    (0, "GMT UCT UT UTC WET Z ZULU"),
    (60, "BST CET MET MEZ WAT WETDST"),
    (120, "CEST EET IST MEST MESZ SAST"),
    (180, "EAT EEST IDT"),
    (300, "PKT"),
    (345, "NPT"),
    (360, "BDT"),
    (390, "MMT"),
    (420, "ICT"),
    (480, "AWST HKT MYT PHT"),
    (540, "JST KST"),
    (570, "ACST"),
    (600, "AEST"),
    (630, "ACDT"),
    (660, "AEDT"),
    (720, "NZST"),
    (780, "NZDT"),
];

/// A time zone. Offsets are in seconds east of UTC.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Zone {
    Fixed(i64),
    Named(Tz),
}

impl Zone {
    pub const UTC: Self = Self::Fixed(0);

    /// Reads a zone as an Arrow type spells it, in which `+02:00` is east of Greenwich.
    pub fn of_label(label: &str) -> Result<Self> {
        known(iso_offset(label).map(Self::Fixed).or_else(|| named(label)), label)
    }

    /// Reads a zone as `AT TIME ZONE` does, for which `+02:00` is west of Greenwich, as in POSIX.
    pub fn parse(text: &str) -> Result<Self> {
        known(abbreviated(text).or_else(|| named(text)).or_else(|| posix(text)), text)
    }

    /// Reads a zone as `SET TIME ZONE` does, for which a plain number is hours east of Greenwich.
    pub fn of_setting(text: &str) -> Result<Self> {
        let hours = text.parse::<f64>().ok().filter(|hours| hours.abs() < 24.0);
        let fixed = hours.map(|hours| Self::Fixed((hours * 60.0).round() as i64 * 60));
        known(fixed.or_else(|| named(text)).or_else(|| posix(text)), text)
    }

    /// The zone as an Arrow type spells it.
    pub fn label(self) -> String {
        match self {
            Self::Fixed(0) => "UTC".to_owned(),
            Self::Fixed(offset) => {
                let sign = if offset < 0 { '-' } else { '+' };
                format!("{sign}{:02}:{:02}", offset.abs() / 3600, offset.abs() / 60 % 60)
            }
            Self::Named(zone) => zone.name().to_owned(),
        }
    }

    /// The offset at an instant, which is given in seconds since 1970.
    #[inline]
    pub fn offset_at(self, seconds: i64) -> i64 {
        match self {
            Self::Fixed(offset) => offset,
            Self::Named(zone) => {
                zone.offset_from_utc_datetime(&listed(seconds)).fix().local_minus_utc().into()
            }
        }
    }

    /// The abbreviation in use at an instant, such as `CEST`, or else the offset.
    pub fn abbreviation_at(self, seconds: i64) -> String {
        let name = match self {
            Self::Fixed(offset) => (offset == 0).then(|| "UTC".to_owned()),
            Self::Named(zone) => {
                zone.offset_from_utc_datetime(&listed(seconds)).abbreviation().map(str::to_owned)
            }
        };
        name.unwrap_or_else(|| offset_text(self.offset_at(seconds)).replace(':', ""))
    }

    /// What the zone's clocks show at an instant.
    #[inline]
    pub fn local(self, instant: Moment) -> Moment {
        instant.plus_seconds(self.offset_at(instant.seconds))
    }

    /// The instant at which the zone's clocks show `local`. Of a time that they show twice it is the
    /// later, and a time that they skip is read with the offset from before the change.
    #[inline]
    pub fn instant(self, local: Moment) -> Moment {
        let after = self.offset_at(local.seconds.saturating_add(DAY));
        let instant = local.plus_seconds(-after);
        if self.offset_at(instant.seconds) == after {
            return instant;
        }
        local.plus_seconds(-self.offset_at(local.seconds.saturating_sub(DAY)))
    }

    /// Whether an instant is clear of any change of offset, so that local times and instants lie in
    /// the same order on either side of it.
    pub fn is_steady_at(self, seconds: i64) -> bool {
        let change_within = |reach: i64| {
            self.offset_at(seconds.saturating_add(reach))
                - self.offset_at(seconds.saturating_sub(reach))
        };
        change_within(change_within(DAY).abs() + 1) == 0
    }
}

/// The instant itself or, beyond the listed years, the same instant in a listed year that has the
/// same calendar.
fn listed(seconds: i64) -> NaiveDateTime {
    let time = DateTime::from_timestamp(seconds, 0).map_or(NaiveDateTime::MIN, |it| it.naive_utc());
    if time.year() <= LAST_LISTED_YEAR {
        return time;
    }
    let calendar = |year| NaiveDate::from_yo_opt(year, 1).map(|it| (it.weekday(), it.leap_year()));
    let alike = (0..=LAST_LISTED_YEAR).rev().find(|year| calendar(*year) == calendar(time.year()));
    alike.and_then(|year| time.with_year(year)).unwrap_or(time)
}

fn known(zone: Option<Zone>, text: &str) -> Result<Zone> {
    zone.ok_or_else(|| {
        exec_datafusion_err!(
            "there is no time zone {text:?}\nhelp: give a name such as 'Europe/Paris' or 'UTC'"
        )
    })
}

fn abbreviated(text: &str) -> Option<Zone> {
    let has_text = |names: &str| names.split(' ').any(|name| name.eq_ignore_ascii_case(text));
    let found = ABBREVIATIONS.iter().find(|(_, names)| has_text(names));
    found.map(|(minutes, _)| Zone::Fixed(minutes * 60))
}

fn named(text: &str) -> Option<Zone> {
    let in_any_case = || TZ_VARIANTS.iter().find(|zone| zone.name().eq_ignore_ascii_case(text));
    match text.parse().ok().or_else(|| in_any_case().copied())? {
        Tz::UTC | Tz::Etc__UTC => Some(Zone::UTC),
        zone => Some(Zone::Named(zone)),
    }
}

/// Reads `UTC+3`, `<-03>3` or `+03:00`, each of which is three hours west of Greenwich.
fn posix(text: &str) -> Option<Zone> {
    let offset = match text.strip_prefix('<') {
        Some(rest) => rest.split_once('>')?.1,
        None => text.trim_start_matches(|letter: char| letter.is_ascii_alphabetic()),
    };
    let west = seconds_of(offset.trim_start_matches(['+', '-']).split(':'))?;
    Some(Zone::Fixed(if offset.starts_with('-') { west } else { -west }))
}

/// Reads `+02`, `+0230` or `+02:30`, which are east of Greenwich.
pub(super) fn iso_offset(text: &str) -> Option<i64> {
    let digits = text.strip_prefix(['+', '-'])?;
    let east = if digits.len() > 2 && !digits.contains(':') {
        let (hours, minutes) = digits.split_at_checked(digits.len() - 2)?;
        seconds_of([hours, minutes].into_iter())?
    } else {
        seconds_of(digits.split(':'))?
    };
    Some(if text.starts_with('-') { -east } else { east })
}

/// The seconds in some hours, which minutes and seconds may follow.
fn seconds_of<'a>(mut parts: impl Iterator<Item = &'a str>) -> Option<i64> {
    let mut seconds = 0;
    for limit in [24, 60, 60] {
        let part = parts.next().map_or(Some(0), |part| part.parse::<u8>().ok())?;
        seconds = seconds * 60 + i64::from(Some(part).filter(|part| *part < limit)?);
    }
    parts.next().is_none().then_some(seconds)
}

/// An offset as PostgreSQL prints it: `+02`, `+05:30` or `-00:25:21`.
pub(super) fn offset_text(offset: i64) -> String {
    let sign = if offset < 0 { '-' } else { '+' };
    let hours = offset.abs() / 3600;
    let minutes = offset.abs() / 60 % 60;
    let seconds = offset.abs() % 60;
    match (minutes, seconds) {
        (0, 0) => format!("{sign}{hours:02}"),
        (_, 0) => format!("{sign}{hours:02}:{minutes:02}"),
        _ => format!("{sign}{hours:02}:{minutes:02}:{seconds:02}"),
    }
}
