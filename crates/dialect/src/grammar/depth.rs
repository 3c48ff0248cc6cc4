//! Refusing a statement whose syntax tree or plan would be too deep for the stack.
//!
//! The parser limits how deeply brackets nest. But it builds `a + b + c` and `a UNION b UNION c` in a
//! loop, one level deeper for each operator, and everything that later walks, copies or drops the tree
//! recurses once for each level. So the depth is bounded from the tokens, before any tree exists.

use datafusion::common::{Result, plan_err};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::Token;

/// The most levels that a statement may have.
const MAX_DEPTH: usize = 5_000;

/// The words that join or follow an operand, other than `AND` and `OR`.
const OPERATOR_WORDS: [Keyword; 14] = {
    use Keyword::*;
    [
        AT, BETWEEN, COLLATE, ILIKE, IN, IS, LIKE, NOTNULL, OPERATOR, OVERLAPS, PIVOT, SIMILAR,
        UNPIVOT, XOR,
    ]
};

/// The kinds of chain, from the one that binds most loosely.
#[derive(Clone, Copy)]
enum Chain {
    SetOperations,
    /// Joins, the tables of a `FROM` clause, and common tables, each of which may read the last.
    Tables,
    /// The items of a list, which stand side by side and add no depth.
    Items,
    Or,
    And,
    Operators,
}

const CHAINS: usize = Chain::Operators as usize + 1;

/// What has been read within one pair of brackets, or between `CASE` and `END`.
#[derive(Default)]
struct Group {
    /// For each kind of chain, how many operators the current one has.
    lengths: [usize; CHAINS],
    /// For each kind of chain, the depth of the deepest finished operand of the current one.
    deepest_operands: [usize; CHAINS],
    is_case: bool,
    is_in_from: bool,
}

impl Group {
    /// The depth of the current chain of kind number `first`, with all the tighter ones inside it.
    fn depth_from(&self, first: usize) -> usize {
        (first..CHAINS)
            .rev()
            .fold(0, |inner, chain| self.lengths[chain] + inner.max(self.deepest_operands[chain]))
    }

    /// Ends an operand of `chain`, and so ends all the tighter chains.
    fn end_operand(&mut self, chain: Chain) {
        let tighter = chain as usize + 1;
        self.add_operand(chain, self.depth_from(tighter));
        self.lengths[tighter..].fill(0);
        self.deepest_operands[tighter..].fill(0);
    }

    fn add_operand(&mut self, chain: Chain, depth: usize) {
        let deepest = &mut self.deepest_operands[chain as usize];
        *deepest = depth.max(*deepest);
    }

    fn add_operator(&mut self, chain: Chain) {
        self.lengths[chain as usize] += 1;
    }
}

/// The groups that are open at some token.
#[derive(Default)]
struct Nesting {
    current: Group,
    enclosing: Vec<Group>,
}

impl Nesting {
    fn open(&mut self, is_case: bool) {
        self.enclosing
            .push(std::mem::replace(&mut self.current, Group { is_case, ..Group::default() }));
    }

    fn close(&mut self) {
        if let Some(outer) = self.enclosing.pop() {
            let inner = std::mem::replace(&mut self.current, outer);
            self.current.add_operand(Chain::Operators, inner.depth_from(0) + 1);
        }
    }

    fn read(&mut self, token: &Token, previous: &Token) {
        let group = &mut self.current;
        match token {
            Token::LParen | Token::LBracket | Token::LBrace => {
                if *token == Token::LBracket {
                    group.add_operator(Chain::Operators);
                } else if matches!(keyword(previous), Keyword::AS | Keyword::MATERIALIZED) {
                    group.add_operator(Chain::Tables);
                }
                self.open(false);
            }
            Token::RParen | Token::RBracket | Token::RBrace => self.close(),
            Token::Comma => {
                group.end_operand(Chain::Items);
                if group.is_in_from {
                    group.add_operator(Chain::Tables);
                }
            }
            Token::Word(_) if *previous != Token::Period => self.read_word(token, previous),
            _ if is_operator(token) => group.add_operator(Chain::Operators),
            _ => {}
        }
    }

    fn read_word(&mut self, word: &Token, previous: &Token) {
        use Keyword::*;
        let group = &mut self.current;
        let chain = match keyword(word) {
            CASE => return self.open(true),
            END if group.is_case => return self.close(),
            UNION | INTERSECT | EXCEPT | MINUS => Chain::SetOperations,
            JOIN => Chain::Tables,
            WHEN | THEN | ELSE if group.is_case => Chain::Items,
            OR => Chain::Or,
            AND => Chain::And,
            clause @ (FROM | SELECT | WHERE | GROUP | ORDER | WINDOW | RETURNING) => {
                // `IS DISTINCT FROM` starts no clause.
                if keyword(previous) != DISTINCT {
                    group.is_in_from = clause == FROM;
                }
                return;
            }
            _ if is_operator(word) => return group.add_operator(Chain::Operators),
            _ => return,
        };
        // Where an operand is due, the parser takes any of these words for a name, which ends no chain.
        let is_operand_due =
            matches!(keyword(previous), FROM | NOT | TO | ZONE | ESCAPE | AND | OR)
                || is_operator(previous);
        if !is_operand_due {
            group.end_operand(chain);
        }
        if !matches!(chain, Chain::Items) {
            group.add_operator(chain);
        }
    }

    /// Closes all open groups, and gives the depth of the whole statement.
    fn finish(mut self) -> usize {
        while !self.enclosing.is_empty() {
            self.close();
        }
        self.current.depth_from(0)
    }
}

fn keyword(token: &Token) -> Keyword {
    match token {
        Token::Word(word) => word.keyword,
        _ => Keyword::NoKeyword,
    }
}

/// Whether `token` is an operator that binds more tightly than `AND`. Any symbol is taken for one.
fn is_operator(token: &Token) -> bool {
    use Token::*;
    match token {
        Word(word) => {
            OPERATOR_WORDS.contains(&word.keyword) || word.value.eq_ignore_ascii_case("isnull")
        }
        Number(..) | Placeholder(_) | SingleQuotedString(_) | HexStringLiteral(_) => false,
        EscapedStringLiteral(_) | UnicodeStringLiteral(_) | DollarQuotedString(_) => false,
        LParen | RParen | LBracket | RBracket | LBrace | RBrace | Comma | Period | EOF => false,
        _ => true,
    }
}

/// An estimate of the depth of the deepest statement among `tokens`.
fn depth_of<'a>(tokens: impl IntoIterator<Item = &'a Token>) -> usize {
    let mut deepest = 0;
    let mut nesting = Nesting::default();
    let mut previous = &Token::EOF;
    for token in tokens.into_iter().filter(|token| !matches!(token, Token::Whitespace(_))) {
        if *token == Token::SemiColon {
            deepest = std::mem::take(&mut nesting).finish().max(deepest);
        } else if nesting.enclosing.len() > MAX_DEPTH {
            break;
        } else {
            nesting.read(token, previous);
        }
        previous = token;
    }
    nesting.finish().max(deepest)
}

/// Fails if a statement among `tokens` is too deep. [`parser`](super::parser) calls this, and so must
/// any code that hands a user's SQL to another parser.
pub fn check_depth<'a>(tokens: impl IntoIterator<Item = &'a Token>) -> Result<()> {
    if depth_of(tokens) > MAX_DEPTH {
        return plan_err!(
            "the statement chains more than {MAX_DEPTH} operators, set operations or tables\n\
             help: write many ORs as IN (...), and many UNIONs as VALUES or as a list of files"
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::super::{parser, tokens};
    use super::*;

    fn depth(sql: &str) -> usize {
        depth_of(tokens::tokenize(sql).unwrap().iter().map(|next| &next.token))
    }

    fn chain(term: &str, separator: &str, count: usize) -> String {
        vec![term; count].join(separator)
    }

    #[test]
    fn each_further_term_of_a_chain_adds_one_level() {
        for (start, term, separator) in [
            ("SELECT ", "1", "+"),
            ("SELECT ", "f(t.value, 2 * 3)", " || "),
            ("SELECT ", "CASE WHEN a THEN 1 ELSE 2 END", " + "),
            ("SELECT a", "", " ISNULL "),
            ("SELECT a", "", "[1]"),
            ("SELECT ", "a = 'x' AND b IS NOT NULL", " OR "),
            ("", "SELECT a, b + 1 FROM t, u WHERE c", " UNION ALL "),
            ("SELECT a FROM t JOIN ", "u ON a = b AND c = d", " LEFT JOIN "),
            ("SELECT a FROM ", "t", ", "),
            ("WITH ", "t AS (SELECT a, b FROM t)", ", "),
        ] {
            let of_terms = |count| depth(&format!("{start}{}", chain(term, separator, count)));
            assert_eq!(of_terms(200) - of_terms(100), 100, "{term}{separator}");
        }
    }

    #[test]
    fn lists_and_further_statements_add_no_depth() {
        for (start, term, separator) in [
            ("SELECT ", "a + 1", ", "),
            ("SELECT a FROM t WHERE a IN (", "-1", ", "),
            ("SELECT a FROM t ORDER BY ", "a", ", "),
            ("INSERT INTO t VALUES ", "(1, 'a'::text)", ", "),
            ("SELECT CASE ", "WHEN a = 1 OR b THEN 2 * c", " "),
            ("", "SELECT 1 + 1", "; "),
        ] {
            let of_terms = |count| depth(&format!("{start}{}", chain(term, separator, count)));
            assert_eq!(of_terms(200), of_terms(100), "{term}{separator}");
        }
    }

    #[test]
    fn chains_within_chains_add_up() {
        let sum = chain("1", "+", 100);
        assert!(depth(&format!("SELECT 1 + ({sum}) + {sum}")) >= 200);
        assert!(depth(&format!("SELECT {sum} + or + {sum}")) >= 200);
    }

    #[test]
    fn the_parser_takes_the_limit_and_no_more() {
        let sum = |operators: usize| format!("SELECT {}", chain("1", "+", operators + 1));
        assert!(parser(&sum(MAX_DEPTH)).is_ok());
        assert!(parser(&sum(MAX_DEPTH + 1)).is_err());
        assert!(parser(&"(".repeat(10 * MAX_DEPTH)).is_err());
    }
}
