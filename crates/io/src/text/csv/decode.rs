//! Parsing rows into a batch.

use craton_functions::Crs;

use super::fields::Fields;
use super::notation::Notation;
use super::{Csv, Reading};
use crate::text::batch::{Batch, Builder, Projection, Target, late_value};
use crate::text::columns::{Columns, Origin};
use crate::text::fault::{Fault, excerpt};
use crate::text::value::{Value, leading_double, leading_integer};

const SKIP_HELP: &str =
    "to set bad rows aside, use read(..., on_error => 'skip', rejects => 'bad.csv')";

/// Where one field of each row goes.
#[derive(Clone, Copy)]
struct Route {
    target: Target,
    /// The slot of the geometry or the ordinate that is read from the same field.
    derived: Option<usize>,
    /// Whether its column has no [`Reading`].
    is_plain: bool,
}

/// Fills `batch`, and gives the position of the rows that are left.
pub fn rows(
    csv: &Csv,
    mut fields: Fields<'_>,
    projection: &Projection,
    batch: &mut Batch,
) -> Result<Option<usize>, Fault> {
    let routes = routes(csv, projection);
    let notation = csv.notation;
    let (mut scratch, mut respelled) = (String::new(), String::new());
    let mut geometries =
        GeometryReader { columns: &projection.columns, wkb: Vec::new(), checked_srid: None };
    while fields.start_row() {
        if batch.rows == batch.capacity {
            return Ok(Some(fields.position()));
        }
        let length = csv.row(&mut fields, |fields, index| {
            let route = routes[index];
            if let Route { target: Target::Slot(slot), derived: None, is_plain: true } = route
                && take_plain_number(fields, &mut batch.builders[slot], notation)
            {
                return Ok(());
            }
            let field = fields.field()?;
            if let Route { target: Target::Skip, derived: None, .. } = route {
                return Ok(());
            }
            let text = field.text(&mut scratch);
            match route.target {
                Target::Slot(slot) if text.is_empty() => batch.builders[slot].append_null(),
                Target::Slot(slot) => {
                    let text = match &csv.headers[index].reading {
                        None => text,
                        Some(Reading::Dates(spelling)) => spelling.respell(text, &mut respelled)?,
                        Some(Reading::Grouped(grouped)) => ungrouped(text, notation, *grouped)?,
                    };
                    batch.builders[slot].append(text, || notation.value(text))?
                }
                Target::Late if notation.value(text) != Value::Null => {
                    return Err(late_value(&csv.headers[index].name, text));
                }
                Target::Late | Target::Skip => {}
            }
            match route.derived.map(|slot| &mut batch.builders[slot]) {
                Some(Builder::Double(values)) => values.append_option(ordinate(text, notation)?),
                Some(builder) => geometries.append(text, notation, builder)?,
                None => {}
            }
            Ok(())
        })?;
        for route in &routes[length..] {
            if let Target::Slot(slot) = route.target {
                batch.builders[slot].append_null();
            }
        }
        batch.rows += 1;
    }
    Ok(None)
}

fn routes(csv: &Csv, projection: &Projection) -> Vec<Route> {
    let names = &projection.columns.names;
    let mut routes: Vec<_> = (csv.headers.iter().enumerate())
        .map(|(index, header)| match names.find(&header.name, index) {
            Some(name) if header.is_blank || projection.by_name[name] != Target::Late => {
                projection.by_name[name]
            }
            // The heading that has no column is the one whose place the geometry took.
            _ => Target::Skip,
        })
        .zip(&csv.headers)
        .map(|(target, header)| Route { target, derived: None, is_plain: header.reading.is_none() })
        .collect();
    if let Some(index) = csv.geometry.text {
        routes[index].derived = projection.slot(Origin::Geometry);
    }
    for (axis, index) in csv.geometry.point.into_iter().flatten().enumerate() {
        routes[index].derived = projection.slot(Origin::Ordinate(axis));
    }
    routes
}

/// Appends the next field if it is an unquoted, unpadded number of the column's type.
#[inline]
fn take_plain_number(fields: &mut Fields<'_>, builder: &mut Builder, notation: Notation) -> bool {
    match builder {
        Builder::Double(values) if notation.decimal == b'.' => {
            fields.take_parsed(leading_double).map(|value| values.append_value(value)).is_some()
        }
        Builder::Integer(values) => {
            fields.take_parsed(leading_integer).map(|value| values.append_value(value)).is_some()
        }
        _ => false,
    }
}

/// `text`, unless it is a number only in the notation `grouped`.
fn ungrouped(text: &str, notation: Notation, grouped: Notation) -> Result<&str, Fault> {
    if grouped.value(text) == notation.value(text) {
        return Ok(text);
    }
    let mark =
        grouped.thousands.map(char::from).unwrap_or_default().to_string().replace('\'', "''");
    Err(Fault::new(format!("{} stands among numbers, and may be one", excerpt(text))).help(
        format!("if it is, use read(..., thousands => '{mark}'), and if not, thousands => ''"),
    ))
}

/// A coordinate, in which leading zeros and a plus sign mean nothing.
pub fn ordinate(text: &str, notation: Notation) -> Result<Option<f64>, Fault> {
    match notation.as_plain(text, |text| fast_float2::parse(text).ok()).flatten() {
        None if !is_missing(text, notation) => {
            Err(Fault::new(format!("expected a coordinate, found {}", excerpt(text)))
                .help(SKIP_HELP))
        }
        number => Ok(number),
    }
}

pub fn is_missing(text: &str, notation: Notation) -> bool {
    matches!(notation.value(text), Value::Null | Value::Missing)
}

struct GeometryReader<'a> {
    columns: &'a Columns,
    wkb: Vec<u8>,
    /// An SRID that is known to be the column's.
    checked_srid: Option<i32>,
}

impl GeometryReader<'_> {
    fn append(
        &mut self,
        text: &str,
        notation: Notation,
        builder: &mut Builder,
    ) -> Result<(), Fault> {
        self.wkb.clear();
        match craton_geometry::text::read(text, &mut self.wkb) {
            Ok(Some(srid)) if self.checked_srid != Some(srid) => self.check(srid)?,
            Ok(_) => {}
            Err(_) if is_missing(text, notation) => {
                builder.append_null();
                return Ok(());
            }
            Err(error) => return Err(Fault::from(error).help(SKIP_HELP)),
        }
        builder.append_wkb(&self.wkb);
        Ok(())
    }

    fn check(&mut self, srid: i32) -> Result<(), Fault> {
        match (Crs::from_srid(srid.into()), &self.columns.crs) {
            (Some(_), None) => {
                Err(Fault::misfit(format!("found SRID {srid} where the sampled rows have none")))
            }
            (Some(found), Some(crs)) if found != *crs => Err(Fault::new(format!(
                "found SRID {srid} in a column of {crs}"
            ))
            .help("a column has one CRS: keep the rows of each SRID in a file of their own")),
            _ => {
                self.checked_srid = Some(srid);
                Ok(())
            }
        }
    }
}
