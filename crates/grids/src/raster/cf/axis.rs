//! Telling which variables are x and y, and in what unit.

/// The unit of a coordinate.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Unit {
    /// This many metres.
    Length(f64),
    /// This many degrees east or north.
    Angle(f64),
    /// The unit of the CRS, whatever it is.
    Unknown,
}

/// What a coordinate measures.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Axis {
    /// 0 for x, and 1 for y.
    pub(super) index: usize,
    /// Whether it is true longitude or latitude, and not a position in a projection or a rotated
    /// grid.
    pub(super) is_geographic: bool,
    pub(super) unit: Unit,
}

impl Axis {
    /// Identifies an axis by a variable's attributes `units`, `standard_name` and `axis`, and last
    /// by its name.
    pub(super) fn of(name: &str, units: &str, standard_name: &str, axis: &str) -> Option<Self> {
        let units = units.to_ascii_lowercase().replace(['_', ' ', '-'], "");
        let units = units.replace("degrees", "degree");
        let unit = unit_named(&units);
        let by_standard_name = match standard_name {
            "longitude" => Some((0, true)),
            "latitude" => Some((1, true)),
            "grid_longitude" => Some((0, false)),
            "grid_latitude" => Some((1, false)),
            _ => None,
        };
        let by_units = || match units.strip_prefix("degree")? {
            "east" | "e" | "west" | "w" => Some((0, true)),
            "north" | "n" | "south" => Some((1, true)),
            _ => None,
        };
        let by_projection = || match standard_name {
            "projection_x_coordinate" | "projection_x_angular_coordinate" => Some((0, false)),
            "projection_y_coordinate" | "projection_y_angular_coordinate" => Some((1, false)),
            _ => None,
        };
        let is_length = matches!(unit, Unit::Length(_));
        let by_name = || match (name.to_ascii_lowercase().as_str(), axis) {
            ("lon" | "longitude", _) => Some((0, !is_length)),
            ("lat" | "latitude", _) => Some((1, !is_length)),
            ("x" | "xdim" | "easting" | "rlon", _) | (_, "X" | "x") => Some((0, false)),
            ("y" | "ydim" | "northing" | "rlat", _) | (_, "Y" | "y") => Some((1, false)),
            _ => None,
        };
        let (index, is_geographic) =
            by_standard_name.or_else(by_units).or_else(by_projection).or_else(by_name)?;
        Some(Self { index, is_geographic, unit })
    }
}

/// `units` is in lower case, with nothing between its words.
fn unit_named(units: &str) -> Unit {
    match units.replace("meter", "metre").trim_end_matches('s') {
        "m" | "metre" => Unit::Length(1.0),
        "km" | "kilometre" | "1000m" => Unit::Length(1000.0),
        "100km" => Unit::Length(100_000.0),
        "ft" | "foot" | "feet" | "internationalfoot" => Unit::Length(0.3048),
        "ussurveyfoot" | "ussurveyfeet" | "usft" => Unit::Length(1200.0 / 3937.0),
        "rad" | "radian" => Unit::Angle(1_f64.to_degrees()),
        "microrad" | "microradian" | "urad" => Unit::Angle(1e-6_f64.to_degrees()),
        "degreewest" | "degreew" | "degreesouth" => Unit::Angle(-1.0),
        other => {
            // rioxarray writes a unit other than the metre as, say, "0.3048 metre".
            let metres = other.strip_suffix("metre").and_then(|number| number.parse().ok());
            metres.map_or(Unit::Unknown, Unit::Length)
        }
    }
}
