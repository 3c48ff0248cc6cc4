//! Arguments that take work to read, which is done once for a value that many rows share.

use std::cell::RefCell;
use std::rc::Rc;
use std::str::FromStr;

use craton_geometry::overlay::Operand;
use craton_geometry::{Geometry, GeometryError, InvalidGeometry};
use datafusion::arrow::array::{AsArray, BinaryViewArray, StringViewArray};
use datafusion::common::Result;

use super::{Argument, Call, ParameterType};
use crate::query_error;

/// What a text argument spells.
#[derive(Debug, Clone, Default)]
pub(crate) struct Parsed<T>(pub T);

impl<'a, T: Clone + FromStr<Err = GeometryError>> Argument<'a> for Parsed<T> {
    const TYPE: ParameterType = ParameterType::Text;
    type Column = &'a StringViewArray;

    fn column(call: &'a Call, place: usize) -> Self::Column {
        call.array(place).as_string_view()
    }

    fn value(texts: &Self::Column, row: usize) -> Result<Self> {
        texts.value(row).parse().map(Self).map_err(query_error)
    }
}

/// A geometry under the session's policy for invalid geometry.
pub(crate) type Checked<'a> = Rc<Operand<'a>>;

/// A column of operands. After a join many rows point at the bytes of one large geometry, so the
/// last few large ones are kept, to be checked and copied into GEOS only once.
pub(crate) struct CheckedColumn<'a> {
    wkb: &'a BinaryViewArray,
    policy: InvalidGeometry,
    recent: RefCell<Vec<Checked<'a>>>,
}

impl<'a> Argument<'a> for Checked<'a> {
    const TYPE: ParameterType = ParameterType::Geometry;
    type Column = CheckedColumn<'a>;

    fn column(call: &'a Call, place: usize) -> Self::Column {
        let (wkb, policy) = (call.array(place).as_binary_view(), call.settings().invalid_geometry);
        CheckedColumn { wkb, policy, recent: RefCell::default() }
    }

    fn value(column: &Self::Column, row: usize) -> Result<Self> {
        const LARGE_BYTES: usize = 1024;
        const KEPT: usize = 32;
        let (bytes, mut recent) = (column.wkb.value(row), column.recent.borrow_mut());
        if let Some(known) =
            recent.iter().find(|known| std::ptr::eq(known.geometry().bytes(), bytes))
        {
            return Ok(Rc::clone(known));
        }
        let operand =
            Geometry::parse(bytes).and_then(|geometry| Operand::new(geometry, column.policy));
        let operand = Rc::new(operand.map_err(query_error)?);
        if bytes.len() >= LARGE_BYTES {
            recent.truncate(KEPT - 1);
            recent.insert(0, Rc::clone(&operand));
        }
        Ok(operand)
    }
}
