//! Arguments that take work to read, which is done once for a value that many rows share.

use std::cell::RefCell;
use std::rc::Rc;
use std::str::FromStr;

use craton_geometry::overlay::Operand;
use craton_geometry::{Geometry, GeometryError, InvalidGeometry};
use craton_types::{Crs, query_error};
use datafusion::arrow::array::{AsArray, BinaryViewArray, StringViewArray};
use datafusion::common::Result;

use super::{Argument, Call, ParameterType};

/// What a text argument spells.
#[derive(Debug, Clone, Default)]
pub struct Parsed<T>(pub T);

impl<'a, T: Clone + FromStr<Err = GeometryError>> Argument<'a> for Parsed<T> {
    const TYPE: ParameterType = ParameterType::Text;
    type Column = &'a StringViewArray;

    fn column(call: &'a Call, position: usize) -> Self::Column {
        call.array(position).as_string_view()
    }

    fn value(texts: &Self::Column, row: usize) -> Result<Self> {
        texts.value(row).parse().map(Self).map_err(query_error)
    }
}

/// The sine and the cosine of an angle in radians.
#[derive(Debug, Clone, Copy)]
pub struct Angle(pub (f64, f64));

impl<'a> Argument<'a> for Angle {
    const TYPE: ParameterType = f64::TYPE;
    type Column = &'a [f64];

    fn column(call: &'a Call, position: usize) -> Self::Column {
        f64::column(call, position)
    }

    fn value(radians: &Self::Column, row: usize) -> Result<Self> {
        Ok(Self(radians[row].sin_cos()))
    }
}

/// The SRID of the call's geometry arguments. It must follow the SQL parameters.
#[derive(Debug, Clone, Copy)]
pub struct Srid(pub Option<i32>);

impl Argument<'_> for Srid {
    const TYPE: ParameterType = ParameterType::Context;
    type Column = Self;

    fn column(call: &Call, _: usize) -> Self {
        Self(call.input_type().srid())
    }

    fn value(srid: &Self, _: usize) -> Result<Self> {
        Ok(*srid)
    }
}

/// Whether the call's geometry is in longitude and latitude. It must follow the SQL parameters.
#[derive(Debug, Clone, Copy)]
pub struct Degrees(pub bool);

impl Argument<'_> for Degrees {
    const TYPE: ParameterType = ParameterType::Context;
    type Column = Result<bool>;

    fn column(call: &Call, _: usize) -> Self::Column {
        call.input_type().crs.as_ref().map_or(Ok(false), Crs::try_is_geographic)
    }

    fn value(degrees: &Self::Column, _: usize) -> Result<Self> {
        match degrees {
            Ok(is_in_degrees) => Ok(Self(*is_in_degrees)),
            Err(cause) => datafusion::common::exec_err!("{}", cause.message()),
        }
    }
}

/// A geometry under the session's policy for invalid geometry.
pub type Checked<'a> = Rc<Operand<'a>>;

/// A column of operands. After a join many rows point at the bytes of one large geometry, so the
/// last few large ones are kept, to be checked and copied into GEOS only once.
pub struct CheckedColumn<'a> {
    wkb: &'a BinaryViewArray,
    policy: InvalidGeometry,
    recent: RefCell<Vec<Checked<'a>>>,
}

impl<'a> Argument<'a> for Checked<'a> {
    const TYPE: ParameterType = ParameterType::Geometry;
    type Column = CheckedColumn<'a>;

    fn column(call: &'a Call, position: usize) -> Self::Column {
        let wkb = call.array(position).as_binary_view();
        let policy = call.settings().invalid_geometry;
        CheckedColumn { wkb, policy, recent: RefCell::default() }
    }

    fn value(column: &Self::Column, row: usize) -> Result<Self> {
        const LARGE_BYTES: usize = 1024;
        const KEPT: usize = 32;
        let bytes = column.wkb.value(row);
        let mut recent = column.recent.borrow_mut();
        if let Some(known) =
            recent.iter().find(|known| std::ptr::eq(known.geometry().bytes(), bytes))
        {
            return Ok(Rc::clone(known));
        }
        let operand =
            Geometry::reopen(bytes).and_then(|geometry| Operand::new(geometry, column.policy));
        let operand = Rc::new(operand.map_err(query_error)?);
        if bytes.len() >= LARGE_BYTES {
            recent.truncate(KEPT - 1);
            recent.insert(0, Rc::clone(&operand));
        }
        Ok(operand)
    }
}
