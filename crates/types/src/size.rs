//! Sizes written with a unit.

/// Reads a number of bytes with a unit, in which `KB` and `KiB` are both 1024 bytes.
pub fn parse_size(text: &str) -> Result<usize, String> {
    let lower = text.to_ascii_lowercase();
    let (number, unit) = lower.split_at(lower.find(char::is_alphabetic).unwrap_or(lower.len()));
    let power = ["", "k", "m", "g", "t"].iter().position(|prefix| {
        unit.strip_prefix(prefix).is_some_and(|rest| ["", "b", "ib"].contains(&rest))
            && !unit.is_empty()
    });
    match (number.trim().parse::<f64>(), power) {
        (Ok(number), Some(power)) if number > 0.0 => {
            Ok((number * 1024_f64.powi(power as i32)) as usize)
        }
        _ => Err("expected a size with a unit, such as 512MB or 2GB".to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::parse_size;

    #[test]
    fn sizes_need_a_unit() {
        assert_eq!(parse_size("2GB"), Ok(2 << 30));
        assert_eq!(parse_size("1.5 mib"), Ok(3 << 19));
        assert_eq!(parse_size("100B"), Ok(100));
        for text in ["8", "GB", "-1GB", "0MB", "2 gigs"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }
}
