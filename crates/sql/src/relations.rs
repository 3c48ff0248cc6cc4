//! Tables that are planned before their statement is: files, and views that may read files.
//!
//! Opening a file is asynchronous and DataFusion's SQL planner is not. So each such table is
//! planned first, and the statement refers to it by a placeholder: a name in single quotes.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;

use craton_dialect::walk::Walk;
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::logical_expr::planner::{
    PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, FunctionArg, FunctionArgExpr, Ident, JoinConstraint, ObjectName, Query,
    Select, SelectItem, Statement, TableFactor, Visitor, VisitorMut,
};

use crate::binder::constraint_of;
use crate::constants::evaluate_as_written;
use crate::declared_columns::declare_columns;
use crate::{Step, normalized, other_readers, to_result, to_step};

/// A table function that takes paths or addresses.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileFunction {
    /// `read`, which a bare path stands for too.
    Read,
    /// `ST_Read`, which is `read` with the column `geometry` called `geom`.
    StRead,
    /// `polygonize`.
    Polygonize,
    /// `jobs`.
    Jobs,
    /// `earth_engine`.
    EarthEngine,
    /// `arcgis`.
    ArcGis,
    /// `ogc_features`.
    OgcFeatures,
}

/// The files, folders or globs that a statement reads.
#[derive(Debug, Clone, PartialEq)]
pub struct FileReference {
    /// What is made of them.
    pub function: FileFunction,
    /// The paths as the user wrote them.
    pub paths: Vec<String>,
    /// The named arguments of the call, with their names in lower case.
    pub options: Vec<(String, String)>,
}

/// Replaces each quoted path and each call of a [`FileFunction`] with a placeholder, and returns what they name.
///
/// A name in double quotes is a path if it looks like one and is no table's name.
pub fn extract_files(
    statement: &mut Statement,
    state: &SessionState,
) -> Result<Vec<(String, FileReference)>> {
    let mut extractor = FileExtractor { state, files: Vec::new(), common_tables: HashSet::new() };
    to_result(statement.walk_mut(&mut extractor))?;
    Ok(extractor.files)
}

struct FileExtractor<'a> {
    state: &'a SessionState,
    files: Vec<(String, FileReference)>,
    common_tables: HashSet<String>,
}

impl FileExtractor<'_> {
    fn extract(&mut self, factor: &mut TableFactor) -> Result<()> {
        declare_columns(factor)?;
        let TableFactor::Table { name, args, .. } = factor else { return Ok(()) };
        let Some(ident) = only_ident(name) else { return Ok(()) };
        let implied = other_readers::implied_options(&normalized(ident));
        let function = match normalized(ident).as_str() {
            other_readers::ST_READ => Some(FileFunction::StRead),
            _ if implied.is_some() => Some(FileFunction::Read),
            "read" => Some(FileFunction::Read),
            "polygonize" => Some(FileFunction::Polygonize),
            "jobs" => Some(FileFunction::Jobs),
            "earth_engine" => Some(FileFunction::EarthEngine),
            "arcgis" => Some(FileFunction::ArcGis),
            "ogc_features" => Some(FileFunction::OgcFeatures),
            _ => None,
        };
        let file = match args.take_if(|_| function.is_some()).zip(function) {
            Some((call, function)) => {
                let mut file = self.call(function, &call.args)?;
                if let Some(implied) = implied {
                    let given = std::mem::take(&mut file.options);
                    file.options
                        .extend(implied.iter().map(|&(name, value)| (name.into(), value.into())));
                    for (name, value) in given {
                        file.options.extend(other_readers::translate(name, value)?);
                    }
                }
                file
            }
            None if args.is_none() && self.is_path(ident) => FileReference {
                function: FileFunction::Read,
                paths: vec![ident.value.clone()],
                options: Vec::new(),
            },
            None => return Ok(()),
        };
        let place =
            self.files.iter().position(|(_, known)| *known == file).unwrap_or(self.files.len());
        let key = format!("file {place}");
        *name = placeholder(&key);
        if place == self.files.len() {
            self.files.push((key, file));
        }
        Ok(())
    }

    fn is_path(&self, ident: &Ident) -> bool {
        let is_table = || {
            let table = datafusion::common::TableReference::bare(ident.value.as_str());
            let schema = self.state.schema_for_ref(table);
            self.common_tables.contains(&ident.value)
                || schema.is_ok_and(|schema| schema.table_exist(&ident.value))
        };
        match ident.quote_style {
            Some('\'') => true,
            Some(_) => ident.value.contains(['.', '/', '*']) && !is_table(),
            None => false,
        }
    }

    fn call(&self, function: FileFunction, args: &[FunctionArg]) -> Result<FileReference> {
        let usage = || match function {
            FileFunction::EarthEngine | FileFunction::ArcGis | FileFunction::OgcFeatures => {
                plan_err!(
                    "this function takes an address, then options by name, as in earth_engine('ASSET', project => 'my-project')"
                )
            }
            _ => plan_err!(
                "this function takes a path or a list of them, then options by name, as in read('a.csv', delimiter => ';')"
            ),
        };
        let [FunctionArg::Unnamed(FunctionArgExpr::Expr(path)), named @ ..] = args else {
            return usage();
        };
        let texts = match evaluate_as_written(path, self.state)? {
            ScalarValue::List(lists) => ScalarValue::convert_array_to_scalar_vec(&*lists)?
                .into_iter()
                .flatten()
                .flatten()
                .collect(),
            one => vec![one],
        };
        let paths = texts.iter().map(|text| text.try_as_str().flatten().map(str::to_owned));
        let Some(paths) = paths.collect() else { return usage() };
        let mut options = Vec::new();
        for arg in named {
            let Some((name, value)) = as_option(arg) else { return usage() };
            options.push((
                name.value.to_ascii_lowercase(),
                evaluate_as_written(value, self.state)?.to_string(),
            ));
        }
        Ok(FileReference { function, paths, options })
    }
}

impl VisitorMut for FileExtractor<'_> {
    type Break = datafusion::error::DataFusionError;

    fn pre_visit_query(&mut self, query: &mut Query) -> Step {
        let tables = query.with.iter().flat_map(|with| &with.cte_tables);
        self.common_tables.extend(tables.map(|table| normalized(&table.alias.name)));
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> Step {
        to_step(self.extract(factor))
    }
}

/// The name and the value of an option of a table function.
pub(crate) fn as_option(arg: &FunctionArg) -> Option<(&Ident, &Expr)> {
    match arg {
        FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } => Some((name, value)),
        // DuckDB writes its options with `=`.
        FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::BinaryOp {
            left,
            op: BinaryOperator::Eq,
            right,
        })) if let Expr::Identifier(name) = &**left => Some((name, right)),
        _ => None,
    }
}

pub(crate) fn only_ident(name: &ObjectName) -> Option<&Ident> {
    let [part] = &name.0[..] else { return None };
    part.as_ident()
}

pub(crate) fn placeholder(key: &str) -> ObjectName {
    ObjectName::from(vec![Ident::with_quote('\'', key)])
}

/// The plans that placeholders stand for, by their keys.
#[derive(Debug, Default)]
pub struct PlannedRelations(pub HashMap<String, LogicalPlan>);

impl PlannedRelations {
    pub(crate) fn get(&self, name: &ObjectName) -> Option<&LogicalPlan> {
        self.0.get(&only_ident(name).filter(|ident| ident.quote_style == Some('\''))?.value)
    }
}

impl RelationPlanner for PlannedRelations {
    fn plan_relation(
        &self,
        relation: TableFactor,
        _: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        if let TableFactor::Table { name, alias, .. } = &relation
            && let Some(plan) = self.get(name)
        {
            return Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(
                plan.clone(),
                alias.clone(),
            ))));
        }
        Ok(RelationPlanning::Original(Box::new(relation)))
    }
}

/// Whether the statement could use a column without naming it: by `*`, a whole row or a natural join.
pub fn uses_every_column(statement: &Statement) -> bool {
    struct Finder;
    impl Visitor for Finder {
        type Break = ();

        fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
            let takes_row =
                matches!(expr, Expr::Function(call) if crate::binder::may_take_rows(call));
            if takes_row { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        }

        fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<()> {
            let is_wildcard = |item| {
                matches!(item, &SelectItem::Wildcard(_) | &SelectItem::QualifiedWildcard(..))
            };
            let is_natural = |join: &datafusion::sql::sqlparser::ast::Join| {
                matches!(
                    constraint_of(&mut join.join_operator.clone()),
                    Some(JoinConstraint::Natural)
                )
            };
            let joins_naturally = select.from.iter().flat_map(|from| &from.joins).any(is_natural);
            if select.projection.is_empty()
                || select.projection.iter().any(is_wildcard)
                || joins_naturally
            {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        }
    }
    statement.walk(&mut Finder).is_break()
}
