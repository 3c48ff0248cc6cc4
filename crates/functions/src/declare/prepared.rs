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

/// The same for a geography.
pub type CheckedGeography = Rc<craton_sphere::Operand>;

/// An operand of overlay, in the plane or on the sphere.
pub trait OverlayOperand<'a>: Sized {
    /// Holds `geometry` to `policy`.
    fn prepare(geometry: Geometry<'a>, policy: InvalidGeometry) -> craton_geometry::Result<Self>;
}

impl<'a> OverlayOperand<'a> for Operand<'a> {
    fn prepare(geometry: Geometry<'a>, policy: InvalidGeometry) -> craton_geometry::Result<Self> {
        Self::new(geometry, policy)
    }
}

impl<'a> OverlayOperand<'a> for craton_sphere::Operand {
    fn prepare(geometry: Geometry<'a>, policy: InvalidGeometry) -> craton_geometry::Result<Self> {
        Self::new(geometry, policy)
    }
}

/// A column of operands. After a join many rows point at the bytes of one large geometry, so the
/// last few large ones are kept, to be checked and copied into GEOS only once.
pub struct CheckedColumn<'a, T> {
    wkb: &'a BinaryViewArray,
    policy: InvalidGeometry,
    recent: RefCell<Vec<(&'a [u8], Rc<T>)>>,
}

impl<'a, T: OverlayOperand<'a>> Argument<'a> for Rc<T> {
    const TYPE: ParameterType = ParameterType::Geometry;
    type Column = CheckedColumn<'a, T>;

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
        if let Some((_, known)) = recent.iter().find(|(known, _)| std::ptr::eq(*known, bytes)) {
            return Ok(Rc::clone(known));
        }
        let operand =
            Geometry::reopen(bytes).and_then(|geometry| T::prepare(geometry, column.policy));
        let operand = Rc::new(operand.map_err(query_error)?);
        if bytes.len() >= LARGE_BYTES {
            recent.truncate(KEPT - 1);
            recent.insert(0, (bytes, Rc::clone(&operand)));
        }
        Ok(operand)
    }
}
