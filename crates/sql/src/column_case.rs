//! Matching unquoted column names in any letter case.
//!
//! DataFusion folds an unquoted name to lower case, which finds no column called `NAME`. This pass
//! works out which columns each name can see, and quotes it in the spelling of the one it means.

use std::collections::HashMap;
use std::ops::ControlFlow;

use datafusion::common::{Result, TableReference, plan_err};
use datafusion::error::DataFusionError;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast::{
    ExcludeSelectItem, Expr, Ident, JoinConstraint, JoinOperator, ObjectName, ObjectNamePart,
    Query, Select, SelectItem, SelectItemQualifiedWildcardKind, SetExpr, Statement, TableAlias,
    TableAliasColumnDef, TableFactor, TableObject, TableWithJoins, VisitMut, VisitorMut,
    WildcardAdditionalOptions,
};

use crate::relations::{only_ident, placeholder};
use crate::{PlannedRelations, Step, normalized, to_result, to_step};

/// The tables that a statement may name.
#[derive(Debug, Default)]
pub struct Catalog {
    /// Files and views, by their placeholders' keys.
    pub planned: PlannedRelations,
    /// The key of each view.
    pub views: HashMap<TableReference, String>,
    /// The column names of every other table.
    pub tables: HashMap<TableReference, Vec<String>>,
}

impl Catalog {
    /// Makes `name` stand for `plan`.
    pub fn add_view(&mut self, name: TableReference, plan: LogicalPlan) -> Result<()> {
        let key = format!("view {name}");
        self.planned
            .0
            .insert(key.clone(), LogicalPlanBuilder::from(plan).alias(name.clone())?.build()?);
        self.views.insert(name, key);
        Ok(())
    }
}

/// Quotes each column name as its column is spelled, and points each view at its placeholder.
///
/// The exact spelling wins, then the lower-case one. A name that fits several others is an error.
pub fn match_column_case(statement: &mut Statement, catalog: &Catalog) -> Result<()> {
    let mut resolver =
        Resolver { catalog, common_tables: Vec::new(), scopes: Vec::new(), depth: 0 };
    let (target, columns) = match statement {
        Statement::Insert(insert) => match &insert.table {
            TableObject::TableName(name) => {
                (Some(resolver.table(&mut name.clone())?), &mut insert.columns[..])
            }
            _ => (None, &mut [][..]),
        },
        _ => (None, &mut [][..]),
    };
    for column in columns {
        respell_name(column, target.as_slice())?;
    }
    resolver.visit(statement)
}

/// A table in a `FROM` clause, or a select list. A column without a usable name is `""`.
#[derive(Clone, Default)]
struct Relation {
    name: String,
    columns: Vec<String>,
}

struct Resolver<'a> {
    catalog: &'a Catalog,
    common_tables: Vec<Relation>,
    /// The relations in sight, innermost last.
    scopes: Vec<Vec<Relation>>,
    /// How many queries deep the generic walk is inside one that has been resolved by hand.
    depth: usize,
}

impl Resolver<'_> {
    /// Resolves the expressions and queries in any piece of syntax, in the current scope.
    fn visit(&mut self, syntax: &mut impl VisitMut) -> Result<()> {
        let depth = std::mem::take(&mut self.depth);
        let step = syntax.visit(self);
        self.depth = depth;
        to_result(step)
    }

    /// Resolves a query, and returns the names of its columns.
    fn query(&mut self, query: &mut Query) -> Result<Vec<String>> {
        let outer = (self.common_tables.len(), self.scopes.len());
        if let Some(with) = &mut query.with {
            for table in &mut with.cte_tables {
                if with.recursive
                    && let SetExpr::SetOperation { left, .. } = &*table.query.body
                {
                    let columns = self.body(&mut left.clone())?.0;
                    self.common_tables.push(aliased(
                        Relation { columns, ..Relation::default() },
                        Some(&table.alias),
                    ));
                }
                let columns = self.query(&mut table.query)?;
                self.common_tables
                    .push(aliased(Relation { columns, ..Relation::default() }, Some(&table.alias)));
            }
        }
        let (columns, from) = self.body(&mut query.body)?;
        self.scopes
            .extend([from, vec![Relation { columns: columns.clone(), ..Relation::default() }]]);
        self.visit(&mut query.order_by)?;
        self.visit(&mut query.limit_clause)?;
        self.visit(&mut query.pipe_operators)?;
        self.common_tables.truncate(outer.0);
        self.scopes.truncate(outer.1);
        Ok(columns)
    }

    /// Returns the names of the columns, and the relations that `ORDER BY` can see besides.
    fn body(&mut self, body: &mut SetExpr) -> Result<(Vec<String>, Vec<Relation>)> {
        Ok(match body {
            SetExpr::Select(select) => self.select(select)?,
            SetExpr::Query(query) => (self.query(query)?, Vec::new()),
            SetExpr::SetOperation { left, right, .. } => {
                self.body(right)?;
                (self.body(left)?.0, Vec::new())
            }
            other => {
                self.visit(other)?;
                Default::default()
            }
        })
    }

    fn select(&mut self, select: &mut Select) -> Result<(Vec<String>, Vec<Relation>)> {
        let aliases = select.projection.iter().filter_map(|item| match item {
            SelectItem::ExprWithAlias { alias, .. } => Some(normalized(alias)),
            _ => None,
        });
        let aliases = Relation { columns: aliases.collect(), ..Relation::default() };
        let mut from = std::mem::take(&mut select.from);
        self.scopes.push(Vec::new());
        from.iter_mut().try_for_each(|tables| self.joined_tables(tables))?;
        let relations = self.scopes.last().cloned().unwrap_or_default();

        // These clauses may name an alias of the select list, where no input has that name.
        let mut later = (select.having.take(), select.qualify.take(), select.group_by.clone());
        self.visit(select)?;
        self.scopes.insert(self.scopes.len() - 1, vec![aliases]);
        self.visit(&mut later.0).and(self.visit(&mut later.1)).and(self.visit(&mut later.2))?;
        (select.having, select.qualify, select.group_by) = later;
        select.from = from;
        self.scopes.truncate(self.scopes.len() - 2);

        let mut columns = Vec::new();
        for item in &mut select.projection {
            columns.extend(item_names(item, &relations)?);
        }
        if select.projection.is_empty() {
            columns.extend(relations.iter().flat_map(|relation| relation.columns.clone()));
        }
        Ok((columns, relations))
    }

    /// Adds the tables to the innermost scope.
    fn joined_tables(&mut self, tables: &mut TableWithJoins) -> Result<()> {
        let start = self.scopes.last().map_or(0, Vec::len);
        let first = self.factor(&mut tables.relation)?;
        self.scopes.last_mut().into_iter().for_each(|scope| scope.extend(first.clone()));
        for join in &mut tables.joins {
            let mut right = self.factor(&mut join.relation)?;
            let Some(scope) = self.scopes.last_mut() else { continue };
            let shared = match constraint_of(&mut join.join_operator) {
                Some(JoinConstraint::Using(names)) => {
                    names.iter_mut().try_for_each(|name| respell_name(name, &scope[start..]))?;
                    names.iter().filter_map(only_ident).map(normalized).collect()
                }
                Some(JoinConstraint::Natural) => {
                    scope[start..].iter().flat_map(|left| left.columns.clone()).collect()
                }
                _ => Vec::new(),
            };
            if let [right] = &mut right[..] {
                adopt_spellings(&mut join.relation, right, &shared);
            }
            scope.extend(right);
            self.visit(&mut join.join_operator)?;
        }
        Ok(())
    }

    fn factor(&mut self, factor: &mut TableFactor) -> Result<Vec<Relation>> {
        let unnamed = |columns| Relation { columns, ..Relation::default() };
        let relation = match factor {
            TableFactor::Table { name, args: None, .. } => self.table(name)?,
            TableFactor::Derived { subquery, .. } => unnamed(self.query(subquery)?),
            TableFactor::NestedJoin { table_with_joins, alias } => {
                self.scopes.push(Vec::new());
                self.joined_tables(table_with_joins)?;
                let inner = self.scopes.pop().unwrap_or_default();
                if alias.is_none() {
                    return Ok(inner);
                }
                unnamed(inner.into_iter().flat_map(|relation| relation.columns).collect())
            }
            _ => {
                self.visit(factor)?;
                // The one column of `generate_series` and `range`.
                unnamed(vec!["value".to_owned()])
            }
        };
        Ok(vec![aliased(relation, alias_of(factor).and_then(|alias| alias.as_ref()))])
    }

    fn table(&self, name: &mut ObjectName) -> Result<Relation> {
        let own_name =
            name.0.last().and_then(ObjectNamePart::as_ident).map(normalized).unwrap_or_default();
        if let Some(common) =
            self.common_tables.iter().rfind(|table| name.0.len() == 1 && table.name == own_name)
        {
            return Ok(common.clone());
        }
        let reference = object_name_to_table_reference(name.clone(), true)?;
        if let Some(key) = self.catalog.views.get(&reference) {
            *name = placeholder(key);
        }
        let Some(plan) = self.catalog.planned.get(name) else {
            return Ok(Relation {
                name: own_name,
                columns: self.catalog.tables.get(&reference).cloned().unwrap_or_default(),
            });
        };
        let qualifier = plan.schema().iter().find_map(|(qualifier, _)| qualifier);
        let columns = plan.schema().fields().iter().map(|field| field.name().clone()).collect();
        Ok(Relation {
            name: qualifier.map_or(own_name, |qualifier| qualifier.table().to_owned()),
            columns,
        })
    }

    fn column(&self, parts: &mut [Ident]) -> Result<()> {
        for scope in self.scopes.iter().rev() {
            // A name may follow a schema and a table, and be followed by the fields of a struct.
            for place in 1..parts.len().min(4) {
                let qualifier = normalized(&parts[place - 1]);
                if let Some(relation) = scope.iter().find(|relation| relation.name == qualifier) {
                    return respell(&mut parts[place], std::slice::from_ref(relation)).map(drop);
                }
            }
            let is_table =
                |name: &str| self.scopes.iter().flatten().any(|relation| relation.name == name);
            if (parts.len() == 1 || !is_table(&normalized(&parts[0])))
                && respell(&mut parts[0], scope)?
            {
                break;
            }
        }
        Ok(())
    }
}

impl VisitorMut for Resolver<'_> {
    type Break = DataFusionError;

    fn pre_visit_query(&mut self, query: &mut Query) -> Step {
        self.depth += 1;
        to_step(if self.depth == 1 { self.query(query).map(drop) } else { Ok(()) })
    }

    fn post_visit_query(&mut self, _: &mut Query) -> Step {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> Step {
        to_step(match expr {
            Expr::Identifier(name) if self.depth == 0 => self.column(std::slice::from_mut(name)),
            Expr::CompoundIdentifier(parts) if self.depth == 0 => self.column(parts),
            _ => Ok(()),
        })
    }
}

/// Quotes `ident` as the column that it means, and returns whether there is one.
fn respell(ident: &mut Ident, relations: &[Relation]) -> Result<bool> {
    let columns = || relations.iter().flat_map(|relation| &relation.columns);
    if ident.quote_style.is_some() {
        return Ok(columns().any(|column| *column == ident.value));
    }
    let lower = ident.value.to_lowercase();
    let alike: Vec<&String> = columns().filter(|column| column.to_lowercase() == lower).collect();
    let preferred = [&ident.value, &lower].into_iter().find(|spelling| alike.contains(spelling));
    let spelling = match (preferred, &alike[..]) {
        (Some(spelling), _) => spelling,
        (None, []) => return Ok(false),
        (None, [first, rest @ ..]) => match rest.iter().find(|other| *other != first) {
            None => first,
            Some(other) => {
                return plan_err!(
                    "{ident} could be column {first:?} or {other:?}\nhelp: write the one meant in double quotes"
                );
            }
        },
    };
    *ident = Ident::with_quote_and_span('"', ident.span, spelling.clone());
    Ok(true)
}

fn respell_name(name: &mut ObjectName, relations: &[Relation]) -> Result<()> {
    match name.0.last_mut() {
        Some(ObjectNamePart::Identifier(ident)) => respell(ident, relations).map(drop),
        _ => Ok(()),
    }
}

/// The names of the columns that one item of a select list makes.
fn item_names(item: &mut SelectItem, relations: &[Relation]) -> Result<Vec<String>> {
    Ok(match item {
        SelectItem::ExprWithAlias { alias: name, .. }
        | SelectItem::UnnamedExpr(Expr::Identifier(name)) => {
            vec![normalized(name)]
        }
        SelectItem::UnnamedExpr(Expr::CompoundIdentifier(parts)) => {
            parts.last().map(normalized).into_iter().collect()
        }
        SelectItem::Wildcard(options) => wildcard_names(options, relations)?,
        SelectItem::QualifiedWildcard(
            SelectItemQualifiedWildcardKind::ObjectName(table),
            options,
        ) => {
            let table = table.0.last().and_then(ObjectNamePart::as_ident).map(normalized);
            let named = relations.iter().find(|relation| Some(&relation.name) == table.as_ref());
            wildcard_names(options, named.cloned().as_slice())?
        }
        _ => vec![String::new()],
    })
}

fn wildcard_names(
    options: &mut WildcardAdditionalOptions,
    relations: &[Relation],
) -> Result<Vec<String>> {
    let excluded = match &mut options.opt_exclude {
        Some(ExcludeSelectItem::Single(name)) => std::slice::from_mut(name),
        Some(ExcludeSelectItem::Multiple(names)) => names,
        None => &mut [],
    };
    excluded.iter_mut().try_for_each(|name| respell_name(name, relations))?;
    let mut left_out: Vec<String> =
        excluded.iter().filter_map(only_ident).map(normalized).collect();
    if let Some(except) = &mut options.opt_except {
        for name in
            std::iter::once(&mut except.first_element).chain(&mut except.additional_elements)
        {
            respell(name, relations)?;
            left_out.push(normalized(name));
        }
    }
    for replaced in options.opt_replace.iter_mut().flat_map(|replace| &mut replace.items) {
        respell(&mut replaced.column_name, relations)?;
    }
    let columns = relations.iter().flat_map(|relation| &relation.columns);
    Ok(columns.filter(|column| !left_out.contains(column)).cloned().collect())
}

fn aliased(mut relation: Relation, alias: Option<&TableAlias>) -> Relation {
    if let Some(alias) = alias {
        relation.name = normalized(&alias.name);
        if !alias.columns.is_empty() {
            relation.columns =
                alias.columns.iter().map(|column| normalized(&column.name)).collect();
        }
    }
    relation
}

/// Renames the columns of a join's right table that differ from `shared` ones only in case.
/// `USING` and natural joins need one spelling on both sides.
fn adopt_spellings(factor: &mut TableFactor, relation: &mut Relation, shared: &[String]) {
    let respelled = |column: &String| {
        let is_alike = |name: &&String| {
            name.to_lowercase() == column.to_lowercase() && !relation.columns.contains(name)
        };
        shared.iter().find(is_alike).unwrap_or(column).clone()
    };
    let columns: Vec<String> = relation.columns.iter().map(respelled).collect();
    let Some(alias) = alias_of(factor)
        .filter(|_| columns != relation.columns && !columns.contains(&String::new()))
    else {
        return;
    };
    let quoted = |name: &String| Ident::with_quote('"', name);
    let definitions =
        columns.iter().map(|name| TableAliasColumnDef { name: quoted(name), data_type: None });
    *alias = Some(TableAlias {
        explicit: true,
        name: quoted(&relation.name),
        columns: definitions.collect(),
        at: None,
    });
    relation.columns = columns;
}

fn alias_of(factor: &mut TableFactor) -> Option<&mut Option<TableAlias>> {
    use TableFactor::{Derived, Function, NestedJoin, Table, UNNEST};
    match factor {
        Table { alias, .. } | Derived { alias, .. } | NestedJoin { alias, .. } => Some(alias),
        Function { alias, .. } | UNNEST { alias, .. } => Some(alias),
        _ => None,
    }
}

pub(crate) fn constraint_of(operator: &mut JoinOperator) -> Option<&mut JoinConstraint> {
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
