//! Binding the tables and joins of a `FROM` clause.

use craton_dialect::SUMMARY;
use craton_dialect::balanced::balanced;
use craton_dialect::syntax::{call, normalized};
use datafusion::common::{Result, not_impl_err, plan_datafusion_err};
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, Ident,
    JoinConstraint, JoinOperator, LimitClause, ObjectName, ObjectNamePart, OrderBy, OrderByExpr,
    OrderByKind, SelectItem, TableAlias, TableFactor, TableSample, TableSampleKind,
    TableSampleUnit, TableWithJoins, Value,
};

use super::numerics::ExactKind;
use super::scope::{
    Column, ColumnSource, HiddenPrefix, Relation, VisibleColumn, forget_scales, only_position,
};
use super::select_list::unnest_names;
use super::{Binder, Role};
use crate::placeholders::placeholder;
use crate::syntax::{
    self, column_alias, derived, named, only_ident, quoted, star, table_alias, unjoined,
};

/// The column that is true in every row of a table, and so NULL where an outer join found none.
pub(super) const ROW_MARK: &str = "__row";

impl Binder<'_> {
    /// Adds the tables to the innermost scope.
    pub(super) fn joined_tables(&mut self, tables: &mut TableWithJoins) -> Result<()> {
        let start = self.scope().extent();
        self.factor(&mut tables.relation)?;
        for join in &mut tables.joins {
            let middle = self.scope().columns.len();
            self.factor(&mut join.relation)?;
            spell_out_side(&mut join.join_operator);
            let has_using =
                matches!(constraint_of(&mut join.join_operator), Some(JoinConstraint::Using(_)));
            self.hiding(start, |binder| binder.visit(&mut join.join_operator))?;

            let columns = &mut self.scope().columns;
            let right = columns.split_off(middle);
            let left = columns.split_off(start.columns);
            columns.extend(joined_columns(&mut join.join_operator, left, right)?);
            if std::mem::take(&mut join.global) {
                mark_as_of(&mut join.join_operator, has_using)?;
            }
        }
        Ok(())
    }

    fn hiding<T>(&mut self, hidden: HiddenPrefix, bind: impl FnOnce(&mut Self) -> T) -> T {
        let before = std::mem::replace(&mut self.scope().hidden, hidden);
        let bound = bind(self);
        self.scope().hidden = before;
        bound
    }

    fn factor(&mut self, factor: &mut TableFactor) -> Result<()> {
        if let TableFactor::NestedJoin { table_with_joins, alias } = factor {
            let Some(alias) = alias.take() else { return self.joined_tables(table_with_joins) };
            let all = syntax::select(vec![star()], vec![(**table_with_joins).clone()], None);
            *factor = derived(syntax::query(all), Some(alias));
        }
        as_unnest(factor);
        self.reshape(factor, None)?;
        self.json_records_as_subquery(factor)?;
        let only_column = self.function_as_subquery(factor)?;
        let schema = match &*factor {
            TableFactor::Table { name, alias: None, .. } => name.0.iter().nth_back(1),
            _ => None,
        };
        let schema = schema.and_then(ObjectNamePart::as_ident).map(normalized);
        let is_unnest = matches!(factor, TableFactor::UNNEST { .. });
        let is_function = matches!(
            factor,
            TableFactor::Table { args: Some(_), .. } | TableFactor::Function { .. }
        );
        let (mut name, mut columns) = self.name_and_columns(factor)?;
        if let (Some(alternate), Some(only)) = (only_column, columns.first_mut()) {
            only.alternate = Some(alternate);
        }
        let written = alias_of(factor).and_then(Option::as_mut);
        if let Some(written) = written {
            name = normalized(&written.name);
            // The alias of a function names its one column too. Whether `unnest` has one depends on types.
            if is_function && let [only] = &mut columns[..] {
                only.alternate = Some(name.clone());
            } else if is_unnest && written.columns.is_empty() {
                written.at = Some(quoted(&name));
            }
            columns = renamed(columns, written);
        }
        let enclosing = &self.scopes[..self.scopes.len().saturating_sub(1)];
        let mut enclosing = enclosing.iter().flat_map(|scope| &scope.relations);
        let mut alias = name.clone();
        let is_shadowing = enclosing.any(|relation| relation.alias == name);
        let is_repeated =
            self.scope().relations.iter().any(|it| it.name == name && it.schema != schema);
        if name.is_empty() || is_shadowing || is_repeated {
            alias = self.new_alias(&name);
        }
        // A table may go on being qualified by its schema too.
        let has_own_name = matches!(factor, TableFactor::Table { name: table, args: None, .. }
            if last_part(table) == alias)
            && self.common_tables.iter().all(|common| common.alias != alias);
        if let Some(written) = alias_of(factor)
            && (written.is_some() || !has_own_name)
        {
            written.get_or_insert_with(|| table_alias("", &[])).name = quoted(&alias);
        }
        if let TableFactor::UNNEST { alias: Some(written), array_exprs, .. } = factor
            && written.columns.is_empty()
        {
            if array_exprs.len() > 1 {
                let names = unnest_names().take(array_exprs.len());
                written.columns = names.map(|name| column_alias(&name)).collect();
            } else if written.at.is_none() {
                written.at = Some(quoted("unnest"));
            }
        }
        if let TableFactor::Table { sample, .. } | TableFactor::Derived { sample, .. } = factor
            && let Some(sample) = sample.take()
        {
            take_sample(factor, &alias, sample)?;
        }

        let extras = self.catalog.extras_of(factor).unwrap_or_default();
        let scope = self.scope();
        let visible = |column: &Column| VisibleColumn {
            column: column.clone(),
            source: ColumnSource::Table(alias.clone()),
        };
        scope.columns.extend(columns.iter().map(visible));
        scope.relations.push(Relation { schema, name, alias, columns, is_counted: false, extras });
        Ok(())
    }

    /// Binds what is inside a table. Returns its name, which may be empty, and its columns.
    fn name_and_columns(&mut self, factor: &mut TableFactor) -> Result<(String, Vec<Column>)> {
        match factor {
            TableFactor::Table { with_ordinality: true, .. } => {
                not_impl_err!("WITH ORDINALITY of a table\nhelp: use row_number() OVER ()")
            }
            TableFactor::Derived { subquery, alias: Some(alias), .. }
                if alias.name.value == SUMMARY =>
            {
                self.query(subquery, Role::Subquery)?;
                let columns = crate::summary::COLUMNS.map(|name| Column::named(name.to_owned()));
                Ok((String::new(), columns.into()))
            }
            TableFactor::Table { name, args: None, .. } => self.table(name),
            TableFactor::Derived { subquery, lateral, .. } => {
                let hidden = if *lateral { self.scope().hidden } else { self.scope().extent() };
                let columns = self.hiding(hidden, |binder| {
                    if syntax::is_bare(subquery) {
                        binder.set(&mut subquery.body)
                    } else {
                        binder.query(subquery, Role::Subquery)
                    }
                })?;
                Ok((String::new(), columns))
            }
            TableFactor::Table { name, .. } | TableFactor::Function { name, .. } => {
                let function = last_part(name);
                let column = match function.as_str() {
                    "generate_series" | "range" => Column {
                        alternate: Some(function.clone()),
                        exactness: self.exactness_of_series(factor),
                        ..Column::named("value".to_owned())
                    },
                    _ => Column::unknown(),
                };
                self.visit(factor).map(|()| (String::new(), vec![column]))
            }
            _ => self.visit(factor).map(|()| (String::new(), vec![Column::unknown()])),
        }
    }

    /// The name by which a table's columns are qualified, and those columns.
    pub(super) fn table(&mut self, name: &mut ObjectName) -> Result<(String, Vec<Column>)> {
        let own_name = last_part(name);
        let mut common = self.common_tables.iter_mut();
        if let Some(common) = common.rfind(|table| name.0.len() == 1 && table.name == own_name) {
            common.uses += 1;
            *name = ObjectName::from(quoted(&common.alias));
            return Ok((own_name, common.columns.clone()));
        }
        let reference = object_name_to_table_reference(name.clone(), true)?;
        if let Some(key) = self.catalog.views.get(&reference) {
            *name = placeholder(key);
        }
        let Some(plan) = self.catalog.planned.get(name) else {
            let columns = match self.catalog.tables.get(&reference) {
                Some(schema) => schema.fields().iter().map(Column::of_field).collect(),
                None => vec![Column::unknown()],
            };
            return Ok((own_name, columns));
        };
        let qualifier = plan.schema().iter().find_map(|(qualifier, _)| qualifier);
        let mut columns: Vec<Column> =
            plan.schema().fields().iter().map(Column::of_field).collect();
        if let Some(schema) = self.catalog.tables.get(&reference) {
            columns = schema.fields().iter().map(Column::of_field).collect();
        } else if self.catalog.views.contains_key(&reference) {
            forget_scales(&mut columns);
        }
        if let Some(notes) = self.catalog.view_notes.get(&reference) {
            for column in &mut columns {
                column.alternate = notes.get(&column.name).and_then(|it| it.alternate.clone());
            }
        }
        Ok((qualifier.map_or(String::new(), |qualifier| qualifier.table().to_owned()), columns))
    }
}

/// A semi or anti join that names no side keeps the rows of the left one.
fn spell_out_side(operator: &mut JoinOperator) {
    match operator {
        JoinOperator::Semi(on) => *operator = JoinOperator::LeftSemi(on.clone()),
        JoinOperator::Anti(on) => *operator = JoinOperator::LeftAnti(on.clone()),
        _ => {}
    }
}

/// Wraps the condition of an `ASOF JOIN` in the call by which the plan's rules know it. The last key
/// of `USING` is the time.
fn mark_as_of(operator: &mut JoinOperator, has_using: bool) -> Result<()> {
    let Some(JoinConstraint::On(condition)) = constraint_of(operator) else {
        return not_impl_err!("ASOF JOIN without ON or USING");
    };
    let last = match &mut *condition {
        Expr::BinaryOp { op: BinaryOperator::And, right, .. } => &mut **right,
        only => only,
    };
    if let (Expr::BinaryOp { op, .. }, true) = (last, has_using) {
        *op = BinaryOperator::GtEq;
    }
    *condition = call("__as_of_join", [condition.clone()]);
    Ok(())
}

/// Makes `LATERAL unnest(...)` a plain `unnest(...)`, which is lateral anyway.
fn as_unnest(factor: &mut TableFactor) {
    let TableFactor::Function { name, args, alias, with_ordinality, .. } = factor else { return };
    let lists = args.iter().map(|arg| match arg {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(list)) => Some(list.clone()),
        _ => None,
    });
    if let ("unnest", Some(array_exprs)) = (last_part(name).as_str(), lists.collect()) {
        *factor = TableFactor::UNNEST {
            alias: alias.take(),
            array_exprs,
            with_offset: false,
            with_offset_alias: None,
            with_ordinality: *with_ordinality,
        };
    }
}

pub(super) fn last_part(name: &ObjectName) -> String {
    name.0.last().and_then(ObjectNamePart::as_ident).map(normalized).unwrap_or_default()
}

/// A table's columns under an alias. One that renames only the first few is given the rest.
pub(super) fn renamed(columns: Vec<Column>, alias: &mut TableAlias) -> Vec<Column> {
    if alias.columns.is_empty() {
        return columns;
    }
    let names = alias.columns.iter().map(|column| Column::named(normalized(&column.name)));
    let mut all: Vec<Column> = names.collect();
    if !columns.iter().any(Column::is_unknown) {
        for (new, old) in all.iter_mut().zip(&columns) {
            new.exactness = old.exactness;
            new.has_scale = old.has_scale;
            new.fields.clone_from(&old.fields);
        }
        for column in columns.into_iter().skip(all.len()) {
            alias.columns.push(column_alias(&column.name));
            all.push(column);
        }
    }
    all
}

/// The columns of a join. `USING` and `NATURAL` become `ON`, and their keys come first, once each.
fn joined_columns(
    operator: &mut JoinOperator,
    mut left: Vec<VisibleColumn>,
    mut right: Vec<VisibleColumn>,
) -> Result<Vec<VisibleColumn>> {
    use JoinOperator::*;
    let keys: Vec<Ident> = match constraint_of(operator) {
        Some(JoinConstraint::Using(names)) => {
            let name = |name| {
                let not_a_name =
                    || plan_datafusion_err!("USING takes names of columns, not {name}");
                only_ident(name).cloned().ok_or_else(not_a_name)
            };
            names.iter().map(name).collect::<Result<_>>()?
        }
        Some(JoinConstraint::Natural)
            if left.iter().chain(&right).any(|it| it.column.is_unknown()) =>
        {
            return not_impl_err!(
                "a natural join with a table whose columns have no names\nhelp: name them, as in AS t(a, b)"
            );
        }
        Some(JoinConstraint::Natural) => common_names(&left, &right),
        _ => Vec::new(),
    };
    let mut merged = Vec::new();
    let mut equalities = Vec::new();
    for key in &keys {
        let on_left = take_key(key, &mut left, "left")?;
        let on_right = take_key(key, &mut right, "right")?;
        equalities.push(binary(on_left.value(), BinaryOperator::Eq, on_right.value()));
        let value = match operator {
            FullOuter(_) => first_of(&on_left, &on_right),
            Right(_) | RightOuter(_) | RightSemi(_) | RightAnti(_) => on_right.value(),
            _ => on_left.value(),
        };
        let exactness = ExactKind::of_all([on_left.column.exactness, on_right.column.exactness]);
        let column = Column { exactness, has_scale: false, ..on_left.column };
        merged.push(VisibleColumn { column, source: ColumnSource::Merged(Box::new(value)) });
    }
    if let Some(constraint @ (JoinConstraint::Using(_) | JoinConstraint::Natural)) =
        constraint_of(operator)
    {
        let all = balanced(equalities, &|a, b| binary(a, BinaryOperator::And, b));
        *constraint = JoinConstraint::On(all.unwrap_or(Expr::value(Value::Boolean(true))));
    }
    match operator {
        Semi(_) | LeftSemi(_) | Anti(_) | LeftAnti(_) => right.clear(),
        RightSemi(_) | RightAnti(_) => left.clear(),
        _ => {}
    }
    Ok([merged, left, right].into_iter().flatten().collect())
}

/// The first of two keys that is not NULL. A chain of joins makes one call, as nested calls would
/// double in size when they are simplified.
fn first_of(left: &VisibleColumn, right: &VisibleColumn) -> Expr {
    let mut value = left.value();
    if let Expr::Function(Function { args: FunctionArguments::List(list), .. }) = &mut value {
        list.args.push(FunctionArg::Unnamed(right.value().into()));
        return value;
    }
    call("coalesce", [value, right.value()])
}

/// The names that both sides of a natural join have, in any letter case.
fn common_names(left: &[VisibleColumn], right: &[VisibleColumn]) -> Vec<Ident> {
    let name = |it: &VisibleColumn| it.column.alternate.as_ref().unwrap_or(&it.column.name).clone();
    let on_right: Vec<String> = right.iter().map(|it| name(it).to_lowercase()).collect();
    let names = left.iter().map(name).filter(|name| !name.is_empty());
    names.filter(|name| on_right.contains(&name.to_lowercase())).map(Ident::new).collect()
}

fn take_key(key: &Ident, columns: &mut Vec<VisibleColumn>, side: &str) -> Result<VisibleColumn> {
    let missing = || plan_datafusion_err!("the {side} side of the join has no column {key}");
    let found = only_position(key, columns)?.ok_or_else(missing)?;
    Ok(columns.remove(found))
}

pub(super) fn binary(left: Expr, op: BinaryOperator, right: Expr) -> Expr {
    Expr::BinaryOp { left: Box::new(left), op, right: Box::new(right) }
}

/// Makes `factor` into its sample. A percentage is Bernoulli sampling, with a random draw for each row.
/// A number of rows keeps those with the lowest draws.
fn take_sample(factor: &mut TableFactor, alias: &str, sample: TableSampleKind) -> Result<()> {
    let (TableSampleKind::BeforeTableAlias(sample) | TableSampleKind::AfterTableAlias(sample)) =
        sample;
    let TableSample { quantity: Some(size), seed: None, bucket: None, offset: None, .. } = *sample
    else {
        return not_impl_err!(
            "a sample with a seed\nhelp: for the same rows each time, filter by a hash such as md5(id::text)"
        );
    };
    let draw = call("random", []);
    if size.unit != Some(TableSampleUnit::Rows) {
        let percent = binary(draw, BinaryOperator::Multiply, syntax::number(100));
        wrap(factor, alias, vec![star()], Some(binary(percent, BinaryOperator::Lt, size.value)));
        return Ok(());
    }
    wrap(factor, alias, vec![star()], None);
    if let TableFactor::Derived { subquery, .. } = factor {
        let kind = OrderByKind::Expressions(vec![OrderByExpr {
            expr: draw,
            options: Default::default(),
            with_fill: None,
        }]);
        subquery.order_by = Some(OrderBy { kind, interpolate: None });
        subquery.limit_clause = Some(LimitClause::LimitOffset {
            limit: Some(size.value),
            offset: None,
            limit_by: vec![],
        });
    }
    Ok(())
}

/// Gives each table its extra columns if one is named, and [`ROW_MARK`] if it is counted.
/// `relations` are those of `from`, in order.
pub(super) fn add_columns(
    from: &mut [TableWithJoins],
    relations: &mut std::slice::Iter<'_, Relation>,
) {
    for tables in from {
        let joined = tables.joins.iter_mut().map(|join| &mut join.relation);
        for factor in std::iter::once(&mut tables.relation).chain(joined) {
            if let TableFactor::NestedJoin { table_with_joins, .. } = factor {
                add_columns(std::slice::from_mut(table_with_joins), relations);
            } else if let Some(relation) = relations.next() {
                super::extras::widen(factor, relation);
                if relation.is_counted {
                    let mark = named(Expr::value(Value::Boolean(true)), ROW_MARK);
                    wrap(factor, &relation.alias, vec![star(), mark], None);
                }
            }
        }
    }
}

/// Makes `factor` into `(SELECT projection FROM factor WHERE condition) AS alias`.
fn wrap(
    factor: &mut TableFactor,
    alias: &str,
    projection: Vec<SelectItem>,
    condition: Option<Expr>,
) {
    let lateral = match &mut *factor {
        TableFactor::Derived { lateral, .. } => std::mem::take(lateral),
        other => matches!(other, TableFactor::UNNEST { .. }),
    };
    let rows = syntax::select(projection, vec![unjoined(syntax::take_table(factor))], condition);
    let subquery = Box::new(syntax::query(rows));
    *factor = TableFactor::Derived {
        lateral,
        subquery,
        alias: Some(table_alias(alias, &[])),
        sample: None,
    };
}

fn alias_of(factor: &mut TableFactor) -> Option<&mut Option<TableAlias>> {
    use TableFactor::{Derived, Function, Table, UNNEST};
    match factor {
        Table { alias, .. } | Derived { alias, .. } => Some(alias),
        Function { alias, .. } | UNNEST { alias, .. } => Some(alias),
        _ => None,
    }
}

pub(super) fn constraint_of(operator: &mut JoinOperator) -> Option<&mut JoinConstraint> {
    use JoinOperator::*;
    match operator {
        Join(on) | Inner(on) | Left(on) | LeftOuter(on) | Right(on) | RightOuter(on)
        | FullOuter(on) => Some(on),
        Semi(on) | LeftSemi(on) | RightSemi(on) | Anti(on) | LeftAnti(on) | RightAnti(on) => {
            Some(on)
        }
        _ => None,
    }
}
