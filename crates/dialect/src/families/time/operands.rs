//! Casting operands, and finding the type that several of them share.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, TimeUnit};
use datafusion::common::config::ConfigOptions;
use datafusion::common::{DFSchema, Result, plan_err};
use datafusion::functions::datetime;
use datafusion::logical_expr::{Expr, ExprSchemable, cast, lit};

use super::arithmetic::ADD_DAYS;
use super::casts::{CAST, FROM_EPOCH, SATURATING_CAST, can_cast};
use super::kernel::{Kernel, target, ticks_of};
use super::moment::{Kind, Moment, Unit, timestamptz};
use super::text;
use super::zone::Zone;
use crate::kernel::quoted;

/// The kinds of operand that the rules for times distinguish.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Operand {
    Temporal(Kind),
    Number,
    /// A quoted literal or a column of text, which takes the type that its context calls for.
    Text,
    /// NULL, or a parameter whose type is not yet known.
    Untyped,
    Other,
}

impl Operand {
    pub fn of(data_type: &DataType) -> Self {
        match data_type {
            DataType::Null => Self::Untyped,
            DataType::Dictionary(_, values) => Self::of(values),
            text if text.is_string() => Self::Text,
            number if number.is_numeric() => Self::Number,
            other => Kind::of(other).map_or(Self::Other, Self::Temporal),
        }
    }

    pub fn kind(self) -> Option<Kind> {
        if let Self::Temporal(kind) = self { Some(kind) } else { None }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Temporal(kind) => kind.name(),
            Self::Number => "number",
            Self::Text => "text",
            Self::Untyped | Self::Other => "unknown",
        }
    }
}

/// Why operands are brought to one type.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Comparison,
    Value,
}

/// Plans expressions of time over a schema, under a session's settings.
pub(super) struct Planner<'a> {
    pub schema: &'a DFSchema,
    pub options: &'a ConfigOptions,
}

/// The session's zone, as an Arrow type spells it.
pub(super) fn session_zone(options: &ConfigOptions) -> &str {
    options.execution.time_zone.as_deref().unwrap_or("UTC")
}

impl Planner<'_> {
    /// The session's zone, as the last argument of a kernel.
    pub fn zone(&self) -> Expr {
        lit(session_zone(self.options))
    }

    pub fn type_of(&self, expr: &Expr) -> Option<DataType> {
        expr.get_type(self.schema).ok()
    }

    pub fn operand(&self, expr: &Expr) -> Operand {
        self.type_of(expr).as_ref().map_or(Operand::Other, Operand::of)
    }

    pub fn unit_of(&self, expr: &Expr) -> TimeUnit {
        Unit::of(&self.type_of(expr).unwrap_or(DataType::Null)).time_unit()
    }

    /// The type that SQL makes values of `kind` in.
    pub fn usual_type(&self, kind: Kind) -> DataType {
        kind.data_type(TimeUnit::Microsecond)
    }

    pub fn now(&self) -> Result<Expr> {
        self.cast(datetime::now(self.options).call(Vec::new()), &timestamptz())
    }

    pub fn integer(&self, expr: Expr) -> Result<Expr> {
        self.cast(expr, &DataType::Int64)
    }

    pub fn float(&self, expr: Expr) -> Result<Expr> {
        self.cast(expr, &DataType::Float64)
    }

    pub fn text(&self, expr: Expr) -> Result<Expr> {
        if self.type_of(&expr).is_some_and(|data_type| data_type.is_string()) {
            return Ok(expr);
        }
        self.cast(expr, &DataType::Utf8)
    }

    /// Casts to a kind and a unit, but leaves an instant its label.
    pub fn cast_to_kind(&self, expr: Expr, kind: Kind, unit: TimeUnit) -> Result<Expr> {
        match self.type_of(&expr) {
            Some(DataType::Timestamp(_, label @ Some(_))) if kind == Kind::Instant => {
                self.cast(expr, &DataType::Timestamp(unit, label))
            }
            _ => self.cast(expr, &kind.data_type(unit)),
        }
    }

    /// Labels an instant with the session's zone, for a function of DataFusion's that heeds labels.
    pub fn labelled(&self, expr: Expr) -> Result<Expr> {
        let Some(DataType::Timestamp(unit, Some(_))) = self.type_of(&expr) else { return Ok(expr) };
        self.cast(expr, &DataType::Timestamp(unit, Some(session_zone(self.options).into())))
    }

    pub fn cast(&self, expr: Expr, to: &DataType) -> Result<Expr> {
        self.cast_with(&CAST, expr, to)
    }

    /// Casts by `kernel` if a time is involved. A literal is cast at once.
    pub fn cast_with(
        &self,
        kernel: &'static Kernel,
        mut expr: Expr,
        to: &DataType,
    ) -> Result<Expr> {
        use Operand::{Number, Temporal, Text};
        if let Expr::Placeholder(parameter) = &mut expr {
            parameter.field.get_or_insert_with(|| Arc::new(Field::new("", to.clone(), true)));
            // `EXECUTE` may put a literal of any type in its place.
            if self.type_of(&expr).as_ref() == Some(to) {
                return Ok(cast(expr, to.clone()));
            }
        }
        let Some(from) = self.type_of(&expr) else { return Ok(cast(expr, to.clone())) };
        if from == *to {
            return Ok(expr);
        }
        match (Operand::of(&from), Operand::of(to)) {
            (Temporal(from), Temporal(to)) if !can_cast(from, to) => {
                return plan_err!("a {} cannot be cast to {}", from.name(), to.name());
            }
            (Temporal(Kind::Instant), Temporal(Kind::Instant))
                if Unit::of(&from) == Unit::of(to) =>
            {
                return Ok(cast(expr, to.clone()));
            }
            (Number, Temporal(Kind::Timestamp | Kind::Instant)) => {
                let instant = FROM_EPOCH.call([self.float(expr)?]);
                return Ok(kernel.call([instant, lit(target(to)), lit("UTC")]));
            }
            (Text, Temporal(kind)) if kind != Kind::Interval => {
                if let Some(relative) = self.relative_time(&expr)? {
                    return self.cast_with(kernel, relative, to);
                }
            }
            (Temporal(_) | Text, Temporal(_)) | (Temporal(_), Text) => {}
            _ => return Ok(cast(expr, to.clone())),
        }
        if let Expr::Literal(value, _) = expr {
            return kernel
                .evaluate(vec![value, target(to), session_zone(self.options).into()])
                .map(lit);
        }
        Ok(kernel.call([expr, lit(target(to)), self.zone()]))
    }

    /// What a literal such as `'now'` or `'tomorrow'` stands for.
    fn relative_time(&self, expr: &Expr) -> Result<Option<Expr>> {
        let days: i64 = match quoted(expr).map(|it| it.trim().to_ascii_lowercase()).as_deref() {
            Some("now") => return self.now().map(Some),
            Some("yesterday") => -1,
            Some("today") => 0,
            Some("tomorrow") => 1,
            _ => return Ok(None),
        };
        Ok(Some(ADD_DAYS.call([self.cast(self.now()?, &DataType::Date32)?, lit(days)])))
    }

    /// Casts operands to the type that they share, if one of them is a time.
    pub fn unify(&self, operands: Vec<&mut Expr>, purpose: Purpose) -> Result<()> {
        let types: Option<Vec<_>> = operands.iter().map(|it| self.type_of(it)).collect();
        let Some(types) = types else { return Ok(()) };
        let Some(common) = common_type(&operands, &types, purpose)? else { return Ok(()) };
        let kernel = if purpose == Purpose::Comparison { &SATURATING_CAST } else { &CAST };
        for operand in operands {
            *operand = self.cast_with(kernel, std::mem::take(operand), &common)?;
        }
        Ok(())
    }
}

/// The value of a literal date, time or timestamp, to within the offset of a zone.
fn literal_moment(expr: &Expr, kind: Kind) -> Option<Moment> {
    if let Some(text) = quoted(expr) {
        return text::parse(text, kind, Zone::UTC);
    }
    let value = expr.as_literal()?;
    Some(Unit::of(&value.data_type()).moment(ticks_of(value)?))
}

fn common_type(
    operands: &[&mut Expr],
    types: &[DataType],
    purpose: Purpose,
) -> Result<Option<DataType>> {
    let kinds = || types.iter().filter_map(Kind::of);
    let (Some(least), Some(kind)) = (kinds().min(), kinds().max()) else { return Ok(None) };
    if types.iter().any(|it| matches!(Operand::of(it), Operand::Number | Operand::Other)) {
        return Ok(None);
    }
    if least.has_date() != kind.has_date() {
        return plan_err!("a {} cannot be matched with a {}", least.name(), kind.name());
    }
    let is_duration = |it: &DataType| matches!(it, DataType::Duration(_));
    if is_duration(&types[0]) && types.iter().all(|it| *it == types[0]) {
        return Ok(None);
    }
    let mut unit = if purpose == Purpose::Value { TimeUnit::Microsecond } else { TimeUnit::Second };
    let mut fits_nanoseconds = true;
    for (operand, data_type) in operands.iter().zip(types) {
        let moment = literal_moment(operand, kind);
        fits_nanoseconds &=
            moment.is_none_or(|it| Unit::Clock(TimeUnit::Nanosecond).ticks(it).is_some());
        // A literal asks for no finer a unit than it needs, so that a column beside it is not cast.
        let holds =
            |unit: &TimeUnit| moment.is_some_and(|it| it.nanos % Unit::Clock(*unit).nanos() == 0);
        let own = Unit::of(data_type).time_unit();
        let needed = [TimeUnit::Second, TimeUnit::Millisecond].into_iter().find(holds);
        if !data_type.is_null() {
            unit = unit.max(needed.unwrap_or(own));
        }
    }
    if purpose == Purpose::Value && !fits_nanoseconds {
        unit = TimeUnit::Microsecond;
    }
    let label = operands.iter().zip(types).find_map(|(operand, data_type)| match data_type {
        DataType::Timestamp(_, Some(label)) if operand.as_literal().is_none() => Some(label),
        _ => None,
    });
    Ok(Some(match label {
        Some(label) => DataType::Timestamp(unit, Some(Arc::clone(label))),
        None => kind.data_type(unit),
    }))
}
