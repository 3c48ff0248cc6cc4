//! The grammar: the parser's generic dialect, with PostgreSQL's tokens and operators.

mod depth;
mod forms;
mod from_first;
mod lambdas;
mod materialized;
mod precedence;
mod reshaping;
mod shorthands;
mod snapshots;
mod tokens;

use std::any::TypeId;

use datafusion::common::Result;
use datafusion::sql::parser::{DFParser, DFParserBuilder};
use datafusion::sql::sqlparser::ast::Expr;
use datafusion::sql::sqlparser::dialect::{Dialect, GenericDialect, Precedence};
use datafusion::sql::sqlparser::parser::{Parser, ParserError};

pub use self::depth::check_depth;
pub use self::from_first::complete_select;
use self::precedence::Level;
pub use self::reshaping::SUMMARY;
pub use self::snapshots::{AT_TIME, AT_VERSION};
pub(crate) use self::tokens::SPATIAL_OPERATORS;

type Parsed<T> = Result<T, ParserError>;

/// Walks over a syntax tree move to a new stack when less than this is left. The default is less than
/// one of their frames takes in an unoptimized build.
const SPARE_STACK_BYTES: usize = 512 << 10;

/// A parser at the start of `script`.
pub fn parser(script: &str) -> Result<DFParser<'static>> {
    recursive::set_minimum_stack_size(SPARE_STACK_BYTES.max(recursive::get_minimum_stack_size()));
    let tokens = tokens::tokenize(script)?;
    check_depth(tokens.iter().map(|next| &next.token))?;
    let tokens = from_first::respell(shorthands::respell(tokens));
    let tokens = reshaping::respell(materialized::respell(snapshots::respell(tokens)));
    DFParserBuilder::new(tokens).with_dialect(&Grammar).build()
}

#[derive(Debug)]
struct Grammar;

macro_rules! accept {
    ($($feature:ident)*) => { $(fn $feature(&self) -> bool { true })* };
}

impl Dialect for Grammar {
    /// The parser keeps some syntax for the dialects that it knows by type.
    fn dialect(&self) -> TypeId {
        TypeId::of::<GenericDialect>()
    }

    fn is_identifier_start(&self, ch: char) -> bool {
        ch.is_alphabetic() || ch == '_'
    }

    fn is_identifier_part(&self, ch: char) -> bool {
        ch.is_alphanumeric() || ch == '_' || ch == '$'
    }

    fn get_next_precedence(&self, parser: &Parser<'_>) -> Option<Parsed<u8>> {
        Some(Ok(Level::of_next(parser) as u8))
    }

    /// The parser asks for these where it reads an operand by rules of its own.
    fn prec_value(&self, precedence: Precedence) -> u8 {
        let level = match precedence {
            Precedence::Colon => Level::End,
            Precedence::Or => Level::Or,
            Precedence::And => Level::And,
            Precedence::UnaryNot => Level::Not,
            Precedence::Is => Level::Is,
            Precedence::Eq => Level::Comparison,
            Precedence::Between | Precedence::Like => Level::Membership,
            Precedence::PlusMinus => Level::Sum,
            Precedence::MulDivModOp => Level::Product,
            Precedence::Caret => Level::Power,
            Precedence::AtTz => Level::AtTimeZone,
            Precedence::DoubleColon => Level::Cast,
            Precedence::Period => Level::Field,
            _ => Level::Other,
        };
        level as u8
    }

    fn parse_prefix(&self, parser: &mut Parser<'_>) -> Option<Parsed<Expr>> {
        forms::parse_prefix(parser).transpose()
    }

    fn parse_infix(&self, parser: &mut Parser<'_>, left: &Expr, _: u8) -> Option<Parsed<Expr>> {
        forms::parse_infix(parser, left).transpose()
    }

    // The syntax that PostgreSQL has.
    accept! {
        allow_extract_custom allow_extract_single_quotes supports_alter_column_type_using
        supports_array_typedef_with_brackets
        supports_asc_desc_in_column_definition supports_bitwise_shift_operators supports_comment_on
        supports_create_index_with_clause supports_empty_projections
        supports_explain_with_utility_options supports_filter_during_aggregation
        supports_group_by_expr supports_interval_options
        supports_left_associative_joins_without_parens
        supports_named_fn_args_with_assignment_operator supports_nested_comments
        supports_notnull_operator supports_numeric_literal_underscores supports_set_names
        supports_string_escape_constant supports_unicode_string_literal
    }

    // The syntax of other engines that DataFusion can plan.
    accept! {
        support_map_literal_syntax supports_data_type_signed_suffix supports_dictionary_syntax
        supports_extract_comma_syntax supports_from_first_select supports_limit_comma
        supports_order_by_all supports_select_expr_star
        supports_parens_around_table_factor supports_pipe_operator
        supports_projection_trailing_commas supports_select_wildcard_except
        supports_select_wildcard_exclude supports_select_wildcard_ilike
        supports_select_wildcard_rename supports_select_wildcard_replace supports_struct_literal
        supports_values_as_table_factor supports_window_clause_named_window_reference
        supports_window_function_null_treatment_arg
    }
}
