//! Parsing rows into a batch.

use super::Csv;
use super::fields::{Field, Fields};
use super::forms::form_of;
use super::notation::Notation;
use super::reading::Reading;
use crate::error::ParseError;
use crate::options::Dates;
use crate::text::batch::{Batch, Builder, Projection, Target, late_value};
use crate::text::columns::Origin;
use crate::text::geometry::{GeometryReader, angle};
use crate::text::seen::Form;
use crate::value::{Value, leading_double, leading_integer};

/// Where one field of each row goes.
#[derive(Clone, Copy)]
struct Route {
    target: Target,
    /// The slot of the geometry or the ordinate that is read from the same field.
    derived: Option<usize>,
    /// Whether a number that starts the field can be taken as it is written.
    is_plain: bool,
}

/// Fills `batch`, and gives the position of the rows that are left.
pub fn rows(
    csv: &Csv,
    mut fields: Fields<'_>,
    projection: &Projection,
    batch: &mut Batch,
) -> Result<Option<usize>, ParseError> {
    let routes = routes(csv, projection);
    let notation = csv.notation();
    let mut scratch = String::new();
    let mut geometries = GeometryReader::new(csv.crs_is_given);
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
            let field = csv.field(fields)?;
            if let Route { target: Target::Skip, derived: None, .. } = route {
                return Ok(());
            }
            let text = field.text(&mut scratch);
            match route.target {
                Target::Slot(slot)
                    if text.is_empty() && !csv.is_empty_text(field, fields, index) =>
                {
                    batch.builders[slot].append_null()
                }
                Target::Slot(slot) => csv.append(field, text, index, &mut batch.builders[slot])?,
                Target::Late if notation.value(text) != Value::Null => {
                    return Err(late_value(&csv.headers[index].name, text));
                }
                Target::Late | Target::Skip => {}
            }
            match route.derived.map(|slot| &mut batch.builders[slot]) {
                Some(Builder::Double(values)) => {
                    values.append_option(csv.ordinate(field, text, index)?)
                }
                Some(builder) if is_missing(text) => builder.append_null(),
                Some(builder) => geometries.append(text, &projection.columns, builder)?,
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
    let route = |(index, header): (usize, &super::Header)| {
        let target = match names.find(&header.name, index) {
            Some(name) if header.is_blank || projection.by_name[name] != Target::Late => {
                projection.by_name[name]
            }
            // The heading that has no column is the one whose place the geometry took.
            _ => Target::Skip,
        };
        let is_plain = header.reading.doubt.is_none()
            && !header.reading.notation.is_accounting
            && csv.null_texts.is_empty();
        Route { target, derived: None, is_plain }
    };
    let mut routes: Vec<_> = csv.headers.iter().enumerate().map(route).collect();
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

#[inline]
pub fn is_missing(text: &str) -> bool {
    matches!(super::notation::word_value(text), Value::Null | Value::Missing)
}

impl Csv {
    /// Whether a field without text, which `fields` has just passed, is empty text and not NULL.
    /// A row of NULLs starts with `""`, for otherwise it would be a blank row.
    fn is_empty_text(&self, field: Field<'_>, fields: &Fields<'_>, index: usize) -> bool {
        field.is_quoted && self.quotes.mark_empty && !(index == 0 && fields.ends_row_of_nulls())
    }

    /// How `field`, which has this index, is read. A sheet's own numbers are in no doubt.
    #[inline]
    pub(super) fn reading(&self, field: Field<'_>, index: usize) -> Reading {
        let reading = self.headers[index].reading;
        if self.is_sheet && !field.is_quoted {
            return Reading { dates: reading.dates, ..Reading::PLAIN };
        }
        reading
    }

    /// Appends `text`, which is that of `field`, to its column.
    #[inline]
    fn append(
        &self,
        field: Field<'_>,
        text: &str,
        index: usize,
        builder: &mut Builder,
    ) -> Result<(), ParseError> {
        if let Builder::Text(values) = builder {
            values.append_value(text);
            return Ok(());
        }
        let reading = self.reading(field, index);
        let value = match builder {
            Builder::Date(_) | Builder::Timestamp { .. } => reading.time(text),
            Builder::Unseen(_) => {
                let keeps_dates = reading.dates == Some(Dates::AsWritten);
                return match form_of(text) {
                    Some(Form::Time(_)) if keeps_dates => builder.append(text, || Value::Text),
                    Some(form) if form.is_typed() => Err(builder.misfit(text)),
                    _ => builder.append(text, || Value::Text),
                };
            }
            _ => (reading.doubt.map_or(Ok(()), |doubt| doubt.check(text, reading.notation)))
                .map(|()| reading.notation.value(text)),
        };
        let value = value.map_err(|doubt| doubt.misfit_if(self.is_sampled))?;
        builder.append(text, || value)
    }

    /// A coordinate, in which leading zeros and a plus sign mean nothing.
    pub(super) fn ordinate(
        &self,
        field: Field<'_>,
        text: &str,
        index: usize,
    ) -> Result<Option<f64>, ParseError> {
        let notation = self.reading(field, index).notation;
        let read = |is_accounting| {
            let notation = Notation { is_accounting, ..notation };
            notation.as_plain(text, |text| fast_float2::parse::<f64, _>(text).ok()).flatten()
        };
        if let Some(number) = read(false).or_else(|| read(true)) {
            return Ok(Some(number));
        }
        if is_missing(text) {
            return Ok(None);
        }
        let is_number = || matches!(form_of(text), Some(Form::Number(_)));
        (angle(text, self.geometry.axis_of(index).unwrap_or_default()).map(Some))
            .map_err(|fault| fault.misfit_if(self.is_sampled && is_number()))
    }
}
