//! Declared functions as DataFusion functions: overloads, CRS checks and result types.

pub mod expr;
mod predicate;

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, LazyLock, OnceLock};

use craton_types::decode::crs_of_literal;
use craton_types::views::DistinctRows;
use craton_types::{Crs, Edges, GeometryType};
use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, ScalarValue, internal_err, plan_err};
use datafusion::error::DataFusionError;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, DocSection, Documentation, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature, Volatility, lit,
};

use crate::declare::{
    AcceptedEdges, Call, CallState, Fit, Function, Kernel, Operand, ParameterType, ResultCrs, Role,
    read_crs,
};

pub use predicate::{PredicateUdf, read_probes};

static BY_NAME: LazyLock<BTreeMap<String, Arc<ScalarUDF>>> = LazyLock::new(|| {
    let mut overloads: BTreeMap<&str, Vec<&Function>> = BTreeMap::new();
    for function in Function::all().filter(|function| function.role == Role::Scalar) {
        function.names.iter().for_each(|name| overloads.entry(name).or_default().push(function));
    }
    let declare = |(name, forms)| {
        let udf = DeclaredUdf::new(name, forms);
        (udf.key.clone(), Arc::new(ScalarUDF::from(udf)))
    };
    overloads.into_iter().map(declare).collect()
});

/// Every scalar function, once under each of its names.
pub fn scalar_functions() -> impl Iterator<Item = Arc<ScalarUDF>> {
    BY_NAME.values().cloned()
}

/// A call of a declared function, by its lower-case name.
pub fn call(name: &str, args: Vec<Expr>) -> Expr {
    Expr::ScalarFunction(ScalarFunction::new_udf(Arc::clone(&BY_NAME[name]), args))
}

/// Why a constant argument must be a literal by the time that its call is planned.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ConstantRole {
    /// It names a CRS.
    Crs,
    /// It is text or binary that may hold an SRID.
    Encoded,
}

/// The role of the argument at `position` in a call with `count` arguments of the function `name`.
pub fn constant_role(name: &str, position: usize, count: usize) -> Option<ConstantRole> {
    let forms = forms_of(&name.to_lowercase()).iter().filter(|form| takes(form, count));
    forms.filter_map(|form| form.parameters().nth(position)).find_map(|parameter| {
        match parameter.of_type {
            ParameterType::Crs => Some(ConstantRole::Crs),
            other if other.is_encoded() => Some(ConstantRole::Encoded),
            _ => None,
        }
    })
}

/// Whether `function` is a declared one that opens the files which its arguments name.
pub fn reads_files(function: &ScalarUDF) -> bool {
    let declared = function.inner().downcast_ref::<DeclaredUdf>();
    declared.is_some_and(|udf| udf.forms.iter().any(|form| form.reads_files))
}

/// The forms of the scalar function that has this lower-case name.
pub(crate) fn forms_of(name: &str) -> &'static [&'static Function] {
    let udf = BY_NAME.get(name).and_then(|udf| udf.inner().downcast_ref::<DeclaredUdf>());
    udf.map_or(&[], |udf| &udf.forms)
}

pub(crate) fn takes(form: &Function, count: usize) -> bool {
    let required = form.parameters().filter(|parameter| !parameter.is_optional).count();
    (required..=form.parameters().count()).contains(&count)
}

/// All the forms that share one name.
#[derive(Debug, Clone)]
pub(crate) struct DeclaredUdf {
    name: &'static str,
    key: String,
    forms: Vec<&'static Function>,
    signature: Signature,
    /// Built on first use, since formatting every function's would slow the start of each command.
    documentation: OnceLock<Documentation>,
    /// It is present in the copy that one call of a function that reads files gets for one query.
    state: Option<Arc<CallState>>,
}

/// What is known of an argument when a call is planned.
type PlannedArgument<'a> = (&'a DataType, Option<&'a ScalarValue>);

/// The form that a call takes, with the types of its geometry.
struct Resolved {
    form: &'static Function,
    input: GeometryType,
    output: GeometryType,
}

impl DeclaredUdf {
    pub fn new(name: &'static str, mut forms: Vec<&'static Function>) -> Self {
        forms.sort_by(|a, b| {
            let by_arity = a.parameters().count().cmp(&b.parameters().count());
            by_arity.then_with(|| a.syntax(name).cmp(&b.syntax(name)))
        });
        // Arguments are checked in `resolve`, whose messages DataFusion passes on unchanged.
        let reads_files = forms.iter().any(|form| form.reads_files);
        // Being volatile keeps a call from being folded before it has been given its state.
        let volatility = if reads_files { Volatility::Volatile } else { Volatility::Immutable };
        let signature = Signature::variadic_any(volatility);
        Self {
            name,
            key: name.to_lowercase(),
            forms,
            signature,
            documentation: OnceLock::new(),
            state: None,
        }
    }

    /// A call that keeps its state, and so its open files, for as long as its plan lasts.
    fn call_with_state(&self, args: Vec<Expr>) -> Expr {
        let udf = Self {
            signature: Signature::variadic_any(Volatility::Stable),
            state: Some(self.state.clone().unwrap_or_default()),
            ..self.clone()
        };
        Expr::ScalarFunction(ScalarFunction::new_udf(Arc::new(udf.into()), args))
    }

    /// How each form is called.
    fn syntax(&self) -> String {
        self.forms.iter().map(|form| form.syntax(self.name)).collect::<Vec<_>>().join("; ")
    }

    /// Whether one of its forms has `name` as its first name.
    pub fn is_alias_of(udf: &ScalarUDF, name: &str) -> bool {
        let declared = udf.inner().downcast_ref::<Self>();
        declared.is_some_and(|udf| udf.forms.iter().any(|form| form.names[0] == name))
    }

    fn resolve(&self, arguments: &[PlannedArgument<'_>]) -> Result<Resolved> {
        // The number of arguments that fit exactly, if all fit.
        let rank = |form: &Function| {
            let fits = form.parameters().zip(arguments).map(|(to, from)| fit(to.of_type, from));
            (takes(form, arguments.len()) && fits.clone().all(|fit| fit != Fit::None))
                .then(|| fits.filter(|fit| *fit == Fit::Exact).count())
        };
        let best = self.forms.iter().filter_map(|form| rank(form)).max();
        let mut spherical_input = None;
        let mut needs_geography = false;
        for form in self.forms.iter().filter(|form| best.is_some() && rank(form) == best) {
            let resolved = resolve_types(form, arguments)?;
            match (form.edges, resolved.input.edges) {
                (AcceptedEdges::Planar, Edges::Spherical) => spherical_input = Some(resolved.input),
                (AcceptedEdges::Spherical, Edges::Planar) => needs_geography = true,
                _ => return Ok(resolved),
            }
        }
        if let Some(input) = spherical_input {
            return plan_err!(
                "it works in the plane, and cannot take {input}\n\
                 help: to treat the edges as straight lines in longitude and latitude, cast with ::geometry"
            );
        }
        if needs_geography {
            return plan_err!(
                "with these arguments it takes a geography\n\
                 help: cast longitude and latitude with ::geography"
            );
        }
        let describe = |&(data_type, _): &PlannedArgument<'_>| {
            let data_type = match (self.forms[0].role, data_type) {
                (Role::Aggregate(_), DataType::List(value)) => value.data_type(),
                _ => data_type,
            };
            craton_types::type_name(data_type)
        };
        let given = arguments.iter().map(describe).collect::<Vec<_>>().join(", ");
        plan_err!("it cannot take ({given})\nhelp: the forms are {}", self.syntax())
    }

    fn invoke(&self, call: &ScalarFunctionArgs) -> Result<ColumnarValue> {
        fn literal(value: &ColumnarValue) -> Option<&ScalarValue> {
            if let ColumnarValue::Scalar(literal) = value { Some(literal) } else { None }
        }
        let types = call.arg_fields.iter().map(|field| field.data_type());
        let Resolved { form, input, output: nested } =
            self.resolve(&types.zip(call.args.iter().map(literal)).collect::<Vec<_>>())?;
        // The planned type stands, though a constant may since have been folded into a literal.
        let output = GeometryType::of(call.return_type());
        let convert = |(value, parameter): (_, &crate::declare::Parameter)| {
            let column = if parameter.of_type.is_encoded() { output.as_ref() } else { None };
            Operand::new(value, parameter.of_type, column.unwrap_or(&input).crs.as_ref())
        };
        // After a join, many rows are views of one large value. The function sees each such row once.
        let repeats = if form.role == Role::Scalar { repeated_rows(&call.args) } else { None };
        let distinct = |value: &ColumnarValue| match (value, &repeats) {
            (ColumnarValue::Array(column), Some(rows)) => {
                rows.select(column).map(ColumnarValue::Array)
            }
            _ => Ok(value.clone()),
        };
        let arguments = call.args.iter().map(distinct).collect::<Result<Vec<_>>>()?;
        let operands =
            arguments.iter().zip(form.parameters()).map(convert).collect::<Result<Vec<_>>>()?;
        if operands.iter().any(Operand::is_null_constant) {
            return Ok(ColumnarValue::Scalar(ScalarValue::try_new_null(call.return_type())?));
        }
        let is_constant = operands.iter().all(|operand| operand.is_constant);
        let rows = match &repeats {
            _ if is_constant => 1,
            Some(rows) => rows.firsts.len(),
            None => call.number_rows,
        };
        let array = match form.body.kernel {
            Kernel::Batch(kernel) => kernel(&Call::new(
                operands,
                input,
                nested,
                Arc::clone(&call.config_options),
                self.state.clone(),
                rows,
            ))?,
            Kernel::Predicate(predicate) => {
                PredicateUdf::new(predicate, input.edges, false).evaluate(operands, rows)?
            }
        };
        let array = output.map_or_else(
            || Arc::clone(&array),
            |output| output.wrap(array.as_binary_view().clone()),
        );
        Ok(if is_constant {
            ColumnarValue::Scalar(ScalarValue::try_from_array(&array, 0)?)
        } else {
            ColumnarValue::Array(
                repeats.map_or(Ok(Arc::clone(&array)), |rows| rows.spread(&array))?,
            )
        })
    }
}

/// The distinct rows of a call's arguments, if they are large and some are repeats.
fn repeated_rows(arguments: &[ColumnarValue]) -> Option<DistinctRows> {
    let column = |value: &ColumnarValue| match value {
        ColumnarValue::Array(column) => Some(Arc::clone(column)),
        ColumnarValue::Scalar(_) => None,
    };
    let columns: Vec<_> = arguments.iter().filter_map(column).collect();
    DistinctRows::of(&columns).filter(DistinctRows::has_repeats)
}

/// How well an argument suits a parameter. A number in quotes is a number first, as in PostgreSQL.
fn fit(parameter: ParameterType, (data_type, literal): &PlannedArgument<'_>) -> Fit {
    let text = literal.and_then(|literal| literal.try_as_str().flatten());
    // A DE-9IM pattern may be all digits, and is no boundary rule of `ST_Relate`.
    let is_pattern =
        |text: &str| text.len() == 9 && text.bytes().all(|digit| b"012".contains(&digit));
    match parameter {
        ParameterType::Text if text.is_some_and(is_pattern) => Fit::Exact,
        // Text that starts as WKT does is meant for a form that takes a geometry.
        ParameterType::Distance
            if text.is_some_and(|text| text.starts_with(char::is_alphabetic)) =>
        {
            Fit::None
        }
        ParameterType::Double if text.is_some_and(|text| text.parse::<f64>().is_ok()) => Fit::Exact,
        ParameterType::Text if text.is_some_and(|text| text.parse::<f64>().is_ok()) => {
            Fit::Convertible
        }
        _ => parameter.fit(data_type),
    }
}

fn resolve_types(form: &'static Function, arguments: &[PlannedArgument<'_>]) -> Result<Resolved> {
    let mut input = GeometryType::default();
    let mut named_crs = None;
    for (parameter, (data_type, literal)) in form.parameters().zip(arguments) {
        if parameter.of_type.holds_geometry() {
            let of_literal = || GeometryType::planar(literal.and_then(crs_of_literal));
            input =
                input.unify(&ParameterType::geometry_in(data_type).unwrap_or_else(of_literal))?;
        } else if parameter.of_type == ParameterType::Crs {
            named_crs = Some(read_crs(data_type, *literal)?);
        }
    }
    let is_named = named_crs.is_some();
    let mut output = GeometryType { crs: named_crs.unwrap_or_else(|| input.crs.clone()), ..input };
    if form.parameters().any(|parameter| parameter.of_type.is_encoded()) {
        // Decoding and casting may name the CRS that a value has, but not change it.
        input.unify(&output)?;
    }
    match form.crs {
        ResultCrs::LonLat if !is_named => _ = output.crs.get_or_insert_with(Crs::lon_lat),
        ResultCrs::FromArguments | ResultCrs::LonLat => {}
        ResultCrs::Geometry => output.edges = Edges::Planar,
        ResultCrs::Geography => output.edges = Edges::Spherical,
    }
    if output.edges == Edges::Spherical {
        output.crs.get_or_insert_with(Crs::lon_lat).check_geography()?;
    }
    Ok(Resolved { form, input, output })
}

/// Puts a function's name before the message of its error.
pub(crate) fn with_function_name(name: &str, error: DataFusionError) -> DataFusionError {
    match error {
        DataFusionError::Plan(cause) => DataFusionError::Plan(format!("{name}: {cause}")),
        DataFusionError::Execution(cause) => DataFusionError::Execution(format!("{name}: {cause}")),
        DataFusionError::ArrowError(cause, _) => {
            DataFusionError::Execution(format!("{name}: {cause}"))
        }
        other => other,
    }
}

impl ScalarUDFImpl for DeclaredUdf {
    fn name(&self) -> &str {
        &self.key
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        internal_err!("the result of {} depends on its literals", self.name)
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        let types = call.arg_fields.iter().map(|field| field.data_type());
        let arguments: Vec<_> = types.zip(call.scalar_arguments.iter().copied()).collect();
        let Resolved { form, output, .. } =
            self.resolve(&arguments).map_err(|error| with_function_name(self.name, error))?;
        Ok(Arc::new(Field::new(&self.key, (form.body.returns.data_type)(&output), true)))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        self.invoke(&call).map_err(|error| with_function_name(self.name, error))
    }

    /// Rewrites the call so that geometry literals are parsed once, not for each batch, and so that a
    /// predicate or a function that reads files has its own state.
    fn simplify(&self, args: Vec<Expr>, context: &SimplifyContext) -> Result<ExprSimplifyResult> {
        let types =
            args.iter().map(|arg| context.get_data_type(arg)).collect::<Result<Vec<_>>>()?;
        let arguments: Vec<_> = types.iter().zip(args.iter().map(Expr::as_literal)).collect();
        let Resolved { form, input, output } =
            self.resolve(&arguments).map_err(|error| with_function_name(self.name, error))?;
        if let Some(simpler) = form.simplify.and_then(|simplify| simplify(&args, &input)) {
            return Ok(ExprSimplifyResult::Simplified(simpler));
        }
        let mut simplified = args.clone();
        let mut has_changed = false;
        for ((arg, data_type), parameter) in
            simplified.iter_mut().zip(&types).zip(form.parameters())
        {
            if parameter.of_type == ParameterType::Geometry && GeometryType::of(data_type).is_none()
            {
                *arg = expr::decode(std::mem::take(arg), &GeometryType::planar(input.crs.clone()));
                has_changed = true;
            }
        }
        // The optimizer may yet replace a column by a literal, whose SRID would change the type.
        if let ([value], [data_type]) = (&args[..], &types[..])
            && form.parameters().any(|parameter| parameter.of_type.is_encoded())
            && GeometryType::of(data_type).is_none()
            && value.as_literal().is_none()
        {
            simplified.push(lit(output.crs.as_ref().map_or("0", Crs::as_str)));
            has_changed = true;
        }
        Ok(match form.body.kernel {
            Kernel::Predicate(predicate) => ExprSimplifyResult::Simplified(PredicateUdf::call(
                predicate,
                input.edges,
                simplified,
            )),
            Kernel::Batch(_) if form.reads_files && (has_changed || self.state.is_none()) => {
                ExprSimplifyResult::Simplified(self.call_with_state(simplified))
            }
            Kernel::Batch(_) if has_changed => {
                ExprSimplifyResult::Simplified(call(&self.key, simplified))
            }
            Kernel::Batch(_) => ExprSimplifyResult::Original(args),
        })
    }

    fn documentation(&self) -> Option<&Documentation> {
        Some(self.documentation.get_or_init(|| {
            let section =
                DocSection { include: true, label: "Spatial Functions", description: None };
            Documentation::builder(section, self.forms[0].documentation, self.syntax()).build()
        }))
    }
}

impl PartialEq for DeclaredUdf {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key && self.state.is_some() == other.state.is_some()
    }
}

impl Eq for DeclaredUdf {}

impl Hash for DeclaredUdf {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key.hash(state);
    }
}
