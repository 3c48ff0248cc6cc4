//! Binding a select list: the columns of `*`, and a name for each column.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;

use craton_dialect::syntax::{name_of, normalized, take};
use craton_dialect::walk::visit_expressions;
use datafusion::common::{Result, not_impl_err, plan_err};
use datafusion::sql::sqlparser::ast::{
    ExcludeSelectItem, Expr, Ident, IdentWithAlias, ObjectName, ObjectNamePart, RenameSelectItem,
    SelectItem, SelectItemQualifiedWildcardKind, WildcardAdditionalOptions,
};

use super::scope::{Column, ColumnSource, Scope, VisibleColumn, respell};
use super::{Binder, Role};
use crate::output_names::{last_field, makes_several_columns};
use crate::syntax::{named, quoted};

/// One column of a select list.
pub(super) struct Output {
    pub column: Column,
    /// Its value, with names bound.
    pub value: Expr,
    /// Its expression as the statement has it, unless it comes from `*`.
    pub written: Option<Expr>,
    /// Whether it is a table's column under that column's own name.
    pub is_plain: bool,
    pub purpose: Purpose,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Ordinary,
    /// Its name must be hidden from `ORDER BY`, where that name means an input column.
    ShadowsInput,
    /// It is there only to be sorted by.
    SortKey,
}

impl Output {
    pub fn new(column: Column, value: Expr, written: Option<Expr>) -> Self {
        let is_plain = last_name(&value).is_some_and(|name| normalized(name) == column.name);
        Self { column, value, written, is_plain, purpose: Purpose::Ordinary }
    }

    pub fn is_ordinary(&self) -> bool {
        self.purpose == Purpose::Ordinary
    }

    pub fn to_item(&self) -> SelectItem {
        if self.is_plain || self.column.is_unknown() {
            SelectItem::UnnamedExpr(self.value.clone())
        } else {
            named(self.value.clone(), &self.column.name)
        }
    }
}

impl Binder<'_> {
    pub(super) fn select_list(&mut self, items: &mut [SelectItem]) -> Result<Vec<Output>> {
        let mut outputs = Vec::new();
        for item in items {
            match item {
                SelectItem::UnnamedExpr(expr) => {
                    let output = self.unaliased_item(expr)?;
                    *item = output.to_item();
                    outputs.push(output);
                }
                SelectItem::ExprWithAlias { expr, alias } => {
                    let written = expr.clone();
                    self.visit(expr)?;
                    // An alias with no position in the text is one that `name_output_columns` made up.
                    let is_made_up = alias.span.start.line == 0;
                    let alternate = if is_made_up { alternate_name(&written) } else { None };
                    let exactness = self.exactness_of_item(&written);
                    let fields = self.fields_of(&written)?;
                    let has_scale = self.has_scale(&written);
                    let name = normalized(alias);
                    let column = Column { name, alternate, exactness, has_scale, fields };
                    let output = Output::new(column, expr.clone(), Some(written));
                    outputs.push(Output { is_plain: false, ..output });
                }
                SelectItem::Wildcard(options) => {
                    let columns = self.scope().columns.clone();
                    outputs.extend(self.wildcard(columns, options)?);
                }
                SelectItem::QualifiedWildcard(
                    SelectItemQualifiedWildcardKind::ObjectName(table),
                    options,
                ) => {
                    let columns = self.columns_of(table);
                    outputs.extend(self.wildcard(columns, options)?);
                }
                other => return not_impl_err!("{other} in a select list"),
            }
        }
        Ok(outputs)
    }

    fn unaliased_item(&mut self, expr: &mut Expr) -> Result<Output> {
        let written = expr.clone();
        let mut column = match &written {
            Expr::Identifier(name) => self.column(vec![name.clone()])?.1,
            _ => Column::unknown(),
        };
        self.visit(expr)?;
        if let (true, Some(name)) = (column.is_unknown(), last_name(expr).or(last_name(&written))) {
            column.name = normalized(name);
        } else if column.is_unknown() && !makes_several_columns(&written) {
            column.name = last_field(&written).unwrap_or_else(|| written.to_string());
            column.alternate = alternate_name(&written);
        }
        column.exactness = self.exactness_of_item(&written);
        column.has_scale = self.has_scale(&written);
        column.fields = self.fields_of(&written)?;
        let mut output = Output::new(column, expr.clone(), Some(written));
        // DataFusion makes up names for a field of a struct, and for an enclosing query's column.
        if let Expr::CompoundIdentifier(parts) = expr {
            let is_own =
                |table: &Ident| self.scope().relations.iter().any(|it| it.alias == table.value);
            output.is_plain &= parts.len() == 2 && parts.first().is_some_and(is_own);
        }
        Ok(output)
    }

    /// The columns of `table.*`, whose table is given its name in the plan.
    pub(super) fn columns_of(&mut self, table: &mut ObjectName) -> Vec<VisibleColumn> {
        let name = table.0.last().and_then(ObjectNamePart::as_ident).map(normalized);
        let Some(relation) = self.relation(&name.unwrap_or_default()) else {
            return vec![VisibleColumn {
                column: Column::unknown(),
                source: ColumnSource::Table(String::new()),
            }];
        };
        if relation.alias != relation.name {
            *table = ObjectName::from(quoted(&relation.alias));
        }
        let visible = |column: &Column| VisibleColumn {
            column: column.clone(),
            source: ColumnSource::Table(relation.alias.clone()),
        };
        relation.columns.iter().map(visible).collect()
    }

    pub(super) fn wildcard(
        &mut self,
        columns: Vec<VisibleColumn>,
        options: &mut WildcardAdditionalOptions,
    ) -> Result<Vec<Output>> {
        if options.opt_ilike.is_some() {
            return not_impl_err!("ILIKE after *\nhelp: write COLUMNS('regular expression')");
        }
        let names = || columns.iter().map(|visible| &visible.column);
        let renamings = match options.opt_rename.take() {
            Some(RenameSelectItem::Single(one)) => vec![one],
            Some(RenameSelectItem::Multiple(several)) => several,
            None => Vec::new(),
        };
        let mut new_names = HashMap::new();
        for IdentWithAlias { mut ident, alias } in renamings {
            if respell(&mut ident, names())?.is_none() {
                return plan_err!("there is no column {ident} to rename");
            }
            new_names.insert(ident.value, normalized(&alias));
            self.scope().has_renaming = true;
        }
        let excluded = match &mut options.opt_exclude {
            Some(ExcludeSelectItem::Single(name)) => std::slice::from_mut(name),
            Some(ExcludeSelectItem::Multiple(names)) => names,
            None => &mut [],
        };
        let excluded = excluded.iter_mut().filter_map(|name| match name.0.last_mut() {
            Some(ObjectNamePart::Identifier(name)) => Some(name),
            _ => None,
        });
        let excepted = options.opt_except.iter_mut().flat_map(|except| {
            std::iter::once(&mut except.first_element).chain(&mut except.additional_elements)
        });
        let mut left_out = Vec::new();
        for name in excluded.chain(excepted) {
            if respell(name, names())?.is_none() {
                for relation in &mut self.scope().relations {
                    relation.extras.bind(name)?;
                }
            }
            left_out.push(normalized(name));
        }
        let mut replaced = HashMap::new();
        for item in options.opt_replace.iter_mut().flat_map(|replace| &mut replace.items) {
            respell(&mut item.column_name, names())?;
            self.visit(&mut item.expr)?;
            replaced.insert(normalized(&item.column_name), item.expr.clone());
        }
        let output = |visible: &VisibleColumn| {
            let name = new_names.get(&visible.column.name).unwrap_or(&visible.column.name).clone();
            let column = Column { name, ..visible.column.clone() };
            match replaced.get(&visible.column.name) {
                Some(value) => Output::new(Column::named(column.name), value.clone(), None),
                None => Output::new(column, visible.value(), None),
            }
        };
        let kept = columns.iter().filter(|visible| !left_out.contains(&visible.column.name));
        Ok(kept.map(output).collect())
    }
}

/// Lists the columns one by one, where DataFusion would find others or would refuse their names.
pub(super) fn spell_out(
    items: &mut Vec<SelectItem>,
    outputs: &mut [Output],
    scope: &Scope,
    role: Role,
) -> Result<()> {
    let is_wildcard = |item: &SelectItem| {
        matches!(item, SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..))
    };
    let changes_star = scope.changes_star() && items.iter().any(is_wildcard);
    let is_unknown = |output: &Output| output.column.is_unknown() && output.written.is_none();
    if outputs.iter().any(is_unknown) {
        if changes_star {
            return not_impl_err!(
                "* here, beside a table whose columns have no names\nhelp: name them, as in AS t(a, b)"
            );
        }
        return Ok(());
    }
    let are_ordinary = outputs.iter().all(Output::is_ordinary);
    if number_repeats(outputs, role == Role::Result && are_ordinary)
        || changes_star
        || !are_ordinary
    {
        *items = outputs.iter().map(Output::to_item).collect();
    }
    Ok(())
}

/// The names for the columns of `unnest`: its own, and then that with a number.
pub(super) fn unnest_names() -> impl Iterator<Item = String> {
    std::iter::once("unnest".to_owned()).chain((2..).map(|number| format!("unnest_{number}")))
}

/// Names each call of `unnest` that has no alias. DataFusion ignores the name if the call takes a
/// struct apart, so the binder still counts its columns as unknown.
pub(super) fn name_unnests(items: &mut [SelectItem], outputs: &[Output]) {
    // The unknown columns of a `*` may have the first name already.
    let has_unknown_star = outputs.iter().any(|it| it.column.is_unknown() && it.written.is_none());
    let is_free = |name: &String| outputs.iter().all(|output| output.column.name != *name);
    let mut names = unnest_names().skip(usize::from(has_unknown_star)).filter(is_free);
    for item in items {
        if let SelectItem::UnnamedExpr(expr) = item
            && is_single_unnest(expr)
        {
            *item = named(take(expr), &names.next().unwrap_or_default());
        }
    }
}

/// Whether `expr` calls `unnest` with no other `unnest` inside. DataFusion refuses an alias for nested calls.
fn is_single_unnest(expr: &Expr) -> bool {
    if !makes_several_columns(expr) {
        return false;
    }
    let mut calls = 0;
    let _ = visit_expressions(expr, |part| {
        calls += usize::from(makes_several_columns(part));
        ControlFlow::<()>::Continue(())
    });
    calls == 1
}

/// Renames each repeat of a name, as `id_2`, and returns whether there was one. If `may_repeat`,
/// the columns of different tables keep their names.
fn number_repeats(outputs: &mut [Output], may_repeat: bool) -> bool {
    let mut taken: HashSet<String> = outputs.iter().map(|it| it.column.name.clone()).collect();
    if taken.len() == outputs.len() {
        return false;
    }
    let mut has_renamed = false;
    let mut earlier: HashMap<String, Vec<usize>> = HashMap::new();
    for index in 0..outputs.len() {
        let output = &outputs[index];
        let is_distinct = |other: &usize| {
            let is_qualified =
                |it: &Output| it.is_plain && !matches!(it.value, Expr::Identifier(_));
            let other = &outputs[*other];
            may_repeat && is_qualified(other) && is_qualified(output) && other.value != output.value
        };
        let namesakes = earlier.entry(output.column.name.clone()).or_default();
        if output.column.is_unknown() || namesakes.iter().all(is_distinct) {
            namesakes.push(index);
            continue;
        }
        let mut numbered = (2..).map(|number| format!("{}_{number}", output.column.name));
        let name = numbered.find(|name| taken.insert(name.clone())).unwrap_or_default();
        outputs[index].column = Column::named(name);
        outputs[index].is_plain = false;
        has_renamed = true;
    }
    has_renamed
}

fn last_name(expr: &Expr) -> Option<&Ident> {
    match expr {
        Expr::Identifier(name) => Some(name),
        Expr::CompoundIdentifier(parts) => parts.last(),
        _ => None,
    }
}

/// What PostgreSQL calls the column of an expression, where it has a name for it.
pub fn alternate_name(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Cast { expr, .. } | Expr::Nested(expr) => alternate_name(expr),
        Expr::Function(call) => Some(name_of(call)),
        Expr::Case { .. } => Some("case".to_owned()),
        Expr::Extract { .. } => Some("extract".to_owned()),
        other => last_name(other).map(normalized),
    }
}
