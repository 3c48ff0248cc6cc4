//! What a call gave in either engine, and the ways in which two such outcomes differ.

use craton::arrow::array::{Array, AsArray};
use craton::arrow::datatypes::DataType;
use craton::arrow::util::display::array_value_to_string;
use craton_geometry::{Coord, Geometry, Shape, Wkb, measure, proximity, text, wkt};
use craton_types::{GeometryType, unwrap_wkb};

/// How far two numbers may differ, as a share of the greater of their size and 1.
const TOLERANCE: f64 = 1e-9;

/// The values of a result in order, whatever rows, lists and records they came in. NULL has none.
pub type Outcome = Result<Vec<Value>, String>;

#[derive(Debug, Clone)]
pub enum Value {
    Number(f64),
    Text(String),
    Geometry(Wkb, Option<i32>),
}

impl Value {
    /// Reads a value that is not of type text from either engine's way of printing it.
    pub fn parse(word: &str) -> Self {
        let mut wkb = Vec::new();
        if word.starts_with("01")
            && let Ok(srid) = text::read(word, &mut wkb)
        {
            return Self::Geometry(Wkb(wkb), srid);
        }
        word.parse().map_or_else(|_| Self::Text(word.to_owned()), Self::Number)
    }

    /// The values in PostgreSQL's text for a value, an array or a record.
    pub fn of_postgres(text: &str, is_text: bool) -> Vec<Self> {
        if is_text || text.starts_with("\\x") {
            return vec![Self::Text(text.trim_start_matches("\\x").to_owned())];
        }
        let words = text.split(['(', ')', '{', '}', ',', ':', '"']).filter(|word| !word.is_empty());
        // In a record, a boolean is one letter.
        let parse = |word: &str| match word {
            "t" => Self::parse("true"),
            "f" => Self::parse("false"),
            _ => Self::parse(word),
        };
        words.map(parse).collect()
    }

    /// The values in every row of `array`.
    pub fn of_arrow(array: &dyn Array) -> Vec<Self> {
        let of_row = |row: usize| {
            if let Some(of_type) = GeometryType::of(array.data_type()) {
                let wkb = unwrap_wkb(array).unwrap().value(row).to_vec();
                return vec![Self::Geometry(Wkb(wkb), of_type.srid())];
            }
            match array.data_type() {
                DataType::List(_) => Self::of_arrow(&array.as_list::<i32>().value(row)),
                DataType::Struct(_) => {
                    let fields = array.as_struct().columns().iter();
                    fields.flat_map(|field| Self::of_arrow(&field.slice(row, 1))).collect()
                }
                other => {
                    let text = array_value_to_string(array, row).unwrap();
                    vec![if other.is_numeric() { Self::parse(&text) } else { Self::Text(text) }]
                }
            }
        };
        (0..array.len()).filter(|row| array.is_valid(*row)).flat_map(of_row).collect()
    }
}

/// Numbers clusters in the order in which they first appear. PostGIS's -1 for a NULL row is dropped.
pub fn renumber(outcome: &mut Outcome) {
    let Ok(values) = outcome else { return };
    values.retain(|value| !matches!(value, Value::Number(number) if *number < 0.0));
    let mut seen = Vec::new();
    for value in values {
        if let Value::Number(number) = value {
            if !seen.contains(number) {
                seen.push(*number);
            }
            *number = seen.iter().take_while(|earlier| **earlier != *number).count() as f64;
        }
    }
}

/// An outcome as a report shows it.
pub fn describe(outcome: &Outcome) -> String {
    let describe = |value: &Value| match value {
        Value::Number(number) => number.to_string(),
        Value::Text(text) => format!("{text:?}"),
        Value::Geometry(wkb, srid) => {
            let mut text = String::new();
            wkt::write_extended(wkb.view().unwrap(), *srid, Some(6), &mut text);
            text
        }
    };
    match outcome {
        Ok(values) if values.is_empty() => "NULL".to_owned(),
        Ok(values) => values.iter().map(describe).collect::<Vec<_>>().join(" "),
        Err(error) => format!("error: {}", error.lines().next().unwrap_or_default()),
    }
}

/// The ways in which Craton's outcome differs from PostGIS's, in the words of `differences.md`.
pub fn differences(craton: &Outcome, postgis: &Outcome) -> Vec<&'static str> {
    let (ours, theirs) = match (craton, postgis) {
        (Err(_), Err(_)) => return Vec::new(),
        (Err(error), _) if error.contains("it cannot take (") => return vec!["no form"],
        (Err(_), _) => return vec!["refuses"],
        (_, Err(_)) => return vec!["accepts"],
        (Ok(ours), Ok(theirs)) => (ours, theirs),
    };
    if ours.len() != theirs.len() {
        return vec![if ours.is_empty() || theirs.is_empty() { "NULL" } else { "value" }];
    }
    let mut all: Vec<_> =
        ours.iter().zip(theirs).flat_map(|(ours, theirs)| compare(ours, theirs)).collect();
    all.sort_unstable();
    all.dedup();
    if all.contains(&"value") { vec!["value"] } else { all }
}

fn compare(ours: &Value, theirs: &Value) -> Vec<&'static str> {
    match (ours, theirs) {
        (Value::Number(a), Value::Number(b)) if are_within(*a, *b, TOLERANCE) => Vec::new(),
        (Value::Number(a), Value::Number(b)) if are_within(*a, *b, 0.01) => vec!["close"],
        (Value::Text(a), Value::Text(b)) if a == b => Vec::new(),
        (Value::Geometry(a, our_srid), Value::Geometry(b, their_srid)) => {
            let mut all = compare_shapes(a.view().unwrap(), b.view().unwrap());
            all.extend((our_srid != their_srid).then_some("SRID"));
            all
        }
        _ => vec!["value"],
    }
}

fn compare_shapes(a: Geometry<'_>, b: Geometry<'_>) -> Vec<&'static str> {
    if a.is_empty() && b.is_empty() {
        return Vec::from_iter((a.bytes() != b.bytes()).then_some("empty"));
    }
    let ours = a.coords();
    let theirs = b.coords();
    let agree = |a: &Coord, b: &Coord, ordinates: fn(&Coord) -> [f64; 2]| {
        ordinates(a).into_iter().zip(ordinates(b)).all(|(a, b)| are_within(a, b, TOLERANCE))
    };
    let same_position = |a: &Coord, b: &Coord| agree(a, b, |coord| coord.position());
    let mut all = Vec::new();
    if layout(a) != layout(b) || !ours.iter().zip(&theirs).all(|(a, b)| same_position(a, b)) {
        all.push(match () {
            () if are_alike(a, b, TOLERANCE) => "layout",
            () if are_alike(a, b, 0.01) => "close",
            () => return vec!["value"],
        });
    }
    let is_matched = |a: &Coord, ordinates| {
        let mut twins = theirs.iter().filter(|b| same_position(a, b)).peekable();
        twins.peek().is_none() || twins.any(|b| agree(a, b, ordinates))
    };
    let has = a.dimensions();
    let had = b.dimensions();
    if has.has_z() != had.has_z() || !ours.iter().all(|a| is_matched(a, |coord| [coord.z, 0.0])) {
        all.push("Z");
    }
    if has.has_m() != had.has_m() || !ours.iter().all(|a| is_matched(a, |coord| [coord.m, 0.0])) {
        all.push("M");
    }
    all
}

fn are_within(a: f64, b: f64, share: f64) -> bool {
    a == b || (a.is_nan() && b.is_nan()) || (a - b).abs() <= share * a.abs().min(b.abs()).max(1.0)
}

/// The types and counts, which are all of a geometry but its coordinates.
fn layout(geometry: Geometry<'_>) -> Vec<usize> {
    let counts = match geometry.shape() {
        Shape::Point(coords) | Shape::LineString(coords) => vec![coords.len()],
        Shape::Polygon(rings) => rings.map(|ring| ring.len()).collect(),
        Shape::Collection(members) => members.flat_map(layout).collect(),
    };
    [vec![geometry.kind() as usize], counts, vec![usize::MAX]].concat()
}

/// Whether the two are the same set of points, to within `share` of their size.
fn are_alike(a: Geometry<'_>, b: Geometry<'_>, share: f64) -> bool {
    let size = proximity::farthest_points(a, b).ok().flatten();
    let size = size.map_or(0.0, |[from, to]| measure::distance(from.position(), to.position()));
    let apart = proximity::hausdorff(a, b, Some(0.5)).ok().flatten();
    apart.is_some_and(|apart| apart <= share * size.max(1.0))
        && are_within(measure::area(a), measure::area(b), share)
}
