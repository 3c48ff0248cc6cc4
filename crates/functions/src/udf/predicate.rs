//! The named predicates on batches. Against a constant they go through an index of it.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, Mutex, PoisonError};

use craton_geometry::{Bounded, Geometry, Indexes, Predicate, wkb};
use craton_index::{GeometryIndex, Matcher, Probes, Tuning};
use craton_types::{Edges, query_error};
use datafusion::arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray, BooleanArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue, internal_err};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use super::{expr, with_function_name};
use crate::declare::{Operand, ParameterType};

/// The bytes that each thread may spend on refining the index of a constant.
const CONSTANT_INDEX_MEMORY: usize = 16 << 20;
/// A filter cannot know its input's size, so it tunes its index for this many batches like its first.
const EXPECTED_BATCHES: usize = 256;

/// One use of a predicate in a plan, whose operands' CRSs have been checked.
///
/// Its arguments are two geometries or, in the `_xy` form, a geometry and the x and y of a point.
pub struct PredicateUdf {
    predicate: Predicate,
    edges: Edges,
    takes_xy: bool,
    name: String,
    signature: Signature,
    constant: Mutex<Option<ConstantIndex>>,
}

/// The index of the constant operand, and the matchers that no thread is using now.
struct ConstantIndex {
    index: Arc<GeometryIndex>,
    idle: Vec<Matcher>,
}

/// The probes in evaluated expressions: one geometry column, or the x and y of points.
pub fn read_probes(values: &[ColumnarValue], rows: usize) -> Result<Probes> {
    let of_type = if values.len() == 1 { ParameterType::Geometry } else { ParameterType::Double };
    let operands = values.iter().map(|value| Operand::new(value, of_type, None));
    probes_of(&operands.collect::<Result<Vec<_>>>()?, rows)
}

impl PredicateUdf {
    /// A predicate with no state yet.
    pub fn new(predicate: Predicate, edges: Edges, takes_xy: bool) -> Self {
        let suffix = if takes_xy { "_xy" } else { "" };
        let space = if edges == Edges::Spherical { "_on_sphere" } else { "" };
        let name = format!("st_{predicate:?}{space}{suffix}").to_lowercase();
        let signature = Signature::variadic_any(Volatility::Immutable);
        Self { predicate, edges, takes_xy, name, signature, constant: Mutex::default() }
    }

    /// A new instance of the predicate that has `name`.
    pub fn named(name: &str) -> Option<Self> {
        let forms = Predicate::ALL
            .into_iter()
            .flat_map(|predicate| [(predicate, false), (predicate, true)]);
        forms
            .flat_map(|(predicate, takes_xy)| {
                [Edges::Planar, Edges::Spherical].map(|edges| Self::new(predicate, edges, takes_xy))
            })
            .find(|udf| udf.name == name)
    }

    /// The predicate that `function` is, if it is one.
    pub fn predicate_of(function: &ScalarUDF) -> Option<(Predicate, Edges)> {
        let udf = function.inner().downcast_ref::<Self>()?;
        Some((udf.predicate, udf.edges))
    }

    /// The index of a predicate's constant operand.
    pub fn index_of(wkb: &BinaryViewArray, edges: Edges) -> Result<Arc<GeometryIndex>> {
        let index = match edges {
            Edges::Planar => GeometryIndex::new(wkb),
            Edges::Spherical => GeometryIndex::on_sphere(wkb),
        };
        index.map(Arc::new).map_err(query_error)
    }

    /// The predicate that `function` is, if it is one that an index can find the pairs of.
    pub fn indexable(function: &ScalarUDF) -> Option<(Predicate, Edges)> {
        Self::predicate_of(function).filter(|(predicate, _)| *predicate != Predicate::Disjoint)
    }

    /// A call on two geometries. A point built from x and y is passed as those.
    pub(crate) fn call(predicate: Predicate, edges: Edges, args: Vec<Expr>) -> Expr {
        let (udf, args) = match Self::fuse(predicate, edges, &args) {
            Some(fused) => fused,
            None => (Self::new(predicate, edges, false), args),
        };
        Expr::ScalarFunction(ScalarFunction::new_udf(Arc::new(udf.into()), args))
    }

    fn fuse(predicate: Predicate, edges: Edges, args: &[Expr]) -> Option<(Self, Vec<Expr>)> {
        let [a, b] = args else { return None };
        let (predicate, other, [x, y]) = match expr::as_xy(b) {
            Some(xy) => (predicate, a, xy),
            None => (predicate.converse(), b, expr::as_xy(a)?),
        };
        Some((Self::new(predicate, edges, true), vec![other.clone(), x.clone(), y.clone()]))
    }

    /// The predicate for each of `rows` rows. No operand may be a NULL constant.
    pub(crate) fn evaluate(&self, operands: Vec<Operand>, rows: usize) -> Result<ArrayRef> {
        let (first, second) = operands.split_at(1);
        let is_constant = |side: &[Operand]| side.iter().all(|operand| operand.is_constant);
        let answers = match (is_constant(first), is_constant(second)) {
            (true, false) => self.filter(first, self.predicate, &probes_of(second, rows)?),
            (false, true) => {
                self.filter(second, self.predicate.converse(), &probes_of(first, rows)?)
            }
            _ => self.row_by_row(&probes_of(first, rows)?, &probes_of(second, rows)?),
        };
        Ok(Arc::new(answers?))
    }

    fn row_by_row(&self, a: &Probes, b: &Probes) -> Result<BooleanArray> {
        let mut a_buffer = Vec::new();
        let mut b_buffer = Vec::new();
        let mut indexes = [Indexes::default(), Indexes::default()];
        let mut holds = |a: Geometry<'_>, b: Geometry<'_>| {
            if self.edges == Edges::Spherical {
                return craton_sphere::holds(self.predicate, a, b);
            }
            if let [Some(a), Some(b)] =
                [a, b].map(|geometry| wkb::read_plain_point(geometry.bytes()))
                && (a[0] + a[1] + b[0] + b[1]).is_finite()
            {
                return Ok(self.predicate.holds_for_points(a == b));
            }
            indexes.iter_mut().for_each(Indexes::clear);
            let [of_a, of_b] = &mut indexes;
            let mut a = craton_geometry::Operand { bounded: Bounded::new(a), indexes: of_a };
            let mut b = craton_geometry::Operand { bounded: Bounded::new(b), indexes: of_b };
            self.predicate.holds_between(&mut a, &mut b)
        };
        let answer = |row| match (a.get(row, &mut a_buffer)?, b.get(row, &mut b_buffer)?) {
            (Some(a), Some(b)) => holds(a, b).map(Some),
            _ => Ok(None),
        };
        (0..a.len()).map(answer).collect::<Result<_, _>>().map_err(query_error)
    }

    /// `predicate(constant, probe)` for each probe.
    fn filter(
        &self,
        constant: &[Operand],
        predicate: Predicate,
        probes: &Probes,
    ) -> Result<BooleanArray> {
        let is_negated = predicate == Predicate::Disjoint;
        let predicate = if is_negated { Predicate::Intersects } else { predicate };
        let mut matcher =
            self.take_matcher(&probes_of(constant, 1)?.to_wkb(), predicate, probes.len())?;
        let matches = matcher.find_any(probes).map_err(query_error)?;
        let mut constant = self.constant.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(constant) =
            constant.as_mut().filter(|it| Arc::ptr_eq(&it.index, matcher.index()))
        {
            constant.idle.push(matcher);
        }
        Ok(BooleanArray::new(if is_negated { !&matches } else { matches }, probes.nulls()))
    }

    fn take_matcher(
        &self,
        wkb: &BinaryViewArray,
        predicate: Predicate,
        rows: usize,
    ) -> Result<Matcher> {
        let mut held = self.constant.lock().unwrap_or_else(PoisonError::into_inner);
        // The held index keeps its bytes alive, so the same address means the same bytes.
        let is_same = |held: &ConstantIndex| {
            let old = held.index.wkb().value(0);
            let new = wkb.value(0);
            std::ptr::eq(old, new) || old == new
        };
        let constant = match held.take().filter(is_same) {
            Some(constant) => held.insert(constant),
            None => {
                let index = Self::index_of(wkb, self.edges)?;
                held.insert(ConstantIndex { index, idle: Vec::new() })
            }
        };
        let tuning = Tuning {
            expected_probes: EXPECTED_BATCHES * rows,
            memory_limit: CONSTANT_INDEX_MEMORY,
        };
        // One use can see its constant on either side, as when a join passes each row in turn.
        constant.idle.retain(|matcher| matcher.predicate() == predicate);
        Ok(constant
            .idle
            .pop()
            .unwrap_or_else(|| Matcher::new(Arc::clone(&constant.index), predicate, tuning)))
    }

    fn invoke(&self, call: &ScalarFunctionArgs) -> Result<ColumnarValue> {
        let convert = |(position, value)| {
            let is_ordinate = self.takes_xy && position > 0;
            Operand::new(
                value,
                if is_ordinate { ParameterType::Double } else { ParameterType::Geometry },
                None,
            )
        };
        let operands = call.args.iter().enumerate().map(convert).collect::<Result<Vec<_>>>()?;
        if operands.iter().any(Operand::is_null_constant) {
            return Ok(ColumnarValue::Scalar(ScalarValue::Boolean(None)));
        }
        // DataFusion takes one row from constants to stand for every row.
        let rows =
            if operands.iter().all(|operand| operand.is_constant) { 1 } else { call.number_rows };
        self.evaluate(operands, rows).map(ColumnarValue::Array)
    }
}

/// One geometry operand, or an x and a y, with any constant repeated to fill `rows`.
fn probes_of(side: &[Operand], rows: usize) -> Result<Probes> {
    let column = |operand: &Operand| {
        if operand.array.len() == rows {
            Ok(Arc::clone(&operand.array))
        } else {
            ScalarValue::try_from_array(&operand.array, 0)?.to_array_of_size(rows)
        }
    };
    match side {
        [wkb] => Ok(Probes::Wkb(column(wkb)?.as_binary_view().clone())),
        [x, y] => {
            Ok(Probes::Points(column(x)?.as_primitive().clone(), column(y)?.as_primitive().clone()))
        }
        _ => internal_err!("an operand is a geometry, or an x and a y"),
    }
}

impl ScalarUDFImpl for PredicateUdf {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Boolean)
    }

    fn is_strict(&self) -> bool {
        true
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        self.invoke(&call)
            .map_err(|error| with_function_name(&format!("ST_{:?}", self.predicate), error))
    }

    /// An operand can turn into `ST_Point(x, y)` late, as a filter moves down through a view.
    fn simplify(&self, args: Vec<Expr>, _: &SimplifyContext) -> Result<ExprSimplifyResult> {
        Ok(match Self::fuse(self.predicate, self.edges, &args) {
            Some(_) => ExprSimplifyResult::Simplified(Self::call(self.predicate, self.edges, args)),
            None => ExprSimplifyResult::Original(args),
        })
    }
}

impl std::fmt::Debug for PredicateUdf {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}

impl PartialEq for PredicateUdf {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for PredicateUdf {}

impl Hash for PredicateUdf {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}
