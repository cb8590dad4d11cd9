//! A recursive-descent parser for filters.

use super::lex::{self, Located, Token};
use super::{Expr, Literal, Op, Path};
use crate::{Error, Result};

/// How deep parentheses and `NOT` may nest. It bounds the stack of every pass over a filter.
pub(super) const MAX_DEPTH: usize = 64;

const RESERVED: [&str; 7] = ["AND", "OR", "NOT", "IN", "IS", "BETWEEN", "LIKE"];

pub(super) fn parse(text: &str) -> Result<Expr> {
    let mut parser = Parser { text, tokens: lex::tokens(text)?, next: 0 };
    let root = parser.disjunction(0)?;
    match parser.peek() {
        None => Ok(root),
        Some(_) => Err(parser.expected("AND, OR or the end")),
    }
}

pub(super) enum Operand {
    Column(Path),
    Literal(Literal),
}

pub(super) struct Parser<'a> {
    pub text: &'a str,
    pub tokens: Vec<Located>,
    pub next: usize,
}

impl Parser<'_> {
    pub(super) fn disjunction(&mut self, depth: usize) -> Result<Expr> {
        self.chain("OR", Expr::Or, |parser| parser.chain("AND", Expr::And, |parser| parser.term(depth)))
    }

    /// Terms joined by one keyword make a flat list, so a long chain adds no depth.
    fn chain(
        &mut self,
        keyword: &str,
        join: fn(Vec<Expr>) -> Expr,
        term: impl Fn(&mut Self) -> Result<Expr>,
    ) -> Result<Expr> {
        let mut terms = vec![term(self)?];
        while self.take_keyword(keyword) {
            terms.push(term(self)?);
        }
        Ok(if terms.len() == 1 { terms.remove(0) } else { join(terms) })
    }

    fn term(&mut self, depth: usize) -> Result<Expr> {
        if depth > MAX_DEPTH {
            return Err(Error::invalid(format!("it nests more than {MAX_DEPTH} deep")));
        }
        if self.take_keyword("NOT") {
            return Ok(Expr::Not(Box::new(self.term(depth + 1)?)));
        }
        if self.take_mark('(') {
            let inner = self.disjunction(depth + 1)?;
            self.require_mark(')')?;
            return Ok(inner);
        }
        let left = self.operand()?;
        if let Some(&Token::Op(op)) = self.peek() {
            self.next += 1;
            return comparison(left, op, self.operand()?);
        }
        match left {
            Operand::Column(path) => self.column_test(path),
            Operand::Literal(Literal::Boolean(value)) => Ok(Expr::Constant(value)),
            Operand::Literal(_) => Err(self.expected("a comparison")),
        }
    }

    /// What may follow a column, other than a comparison operator.
    fn column_test(&mut self, path: Path) -> Result<Expr> {
        let is = self.take_keyword("IS");
        let negated = self.take_keyword("NOT");
        let test = if is {
            self.require_keyword("NULL")?;
            Expr::IsNull(path)
        } else if self.take_keyword("IN") {
            Expr::In(path, self.literal_list()?)
        } else if self.take_keyword("BETWEEN") {
            let low = comparison(Operand::Column(path.clone()), Op::GtEq, self.operand()?)?;
            self.require_keyword("AND")?;
            Expr::And(vec![low, comparison(Operand::Column(path), Op::LtEq, self.operand()?)?])
        } else if self.take_keyword("LIKE") {
            let Some(Token::Text(pattern)) = self.peek().cloned() else {
                return Err(self.expected("a pattern in single quotes"));
            };
            self.next += 1;
            Expr::Like(path, pattern)
        } else if negated {
            return Err(self.expected("IN, BETWEEN or LIKE"));
        } else {
            Expr::Compare(path, Op::Eq, Literal::Boolean(true))
        };
        Ok(if negated { Expr::Not(Box::new(test)) } else { test })
    }

    fn literal_list(&mut self) -> Result<Vec<Literal>> {
        self.require_mark('(')?;
        let mut list = Vec::new();
        loop {
            list.push(self.take_literal().ok_or_else(|| self.expected("a value (text goes in single quotes)"))?);
            if !self.take_mark(',') {
                self.require_mark(')')?;
                return Ok(list);
            }
        }
    }

    pub(super) fn operand(&mut self) -> Result<Operand> {
        if let Some(literal) = self.take_literal() {
            return Ok(Operand::Literal(literal));
        }
        if RESERVED.iter().any(|keyword| self.at_keyword(keyword)) {
            return Err(self.expected("a column or a value"));
        }
        let mut path = Vec::new();
        loop {
            match self.peek() {
                Some(Token::Word(name) | Token::QuotedName(name)) => path.push(name.clone()),
                _ => return Err(self.expected("a column or a value")),
            }
            self.next += 1;
            if !self.take_mark('.') {
                return Ok(Operand::Column(path));
            }
        }
    }

    fn take_literal(&mut self) -> Option<Literal> {
        // The column types the literal anyway, so SQL's type prefix adds nothing.
        let text_follows = matches!(self.tokens.get(self.next + 1), Some((Token::Text(_), _)));
        if text_follows && ["DATE", "TIME", "TIMESTAMP", "X"].iter().any(|prefix| self.at_keyword(prefix)) {
            self.next += 1;
        }
        let literal = match self.peek()? {
            Token::Text(text) => Literal::Text(text.clone()),
            Token::Number(digits) => Literal::Number(digits.clone()),
            _ if self.at_keyword("NULL") => Literal::Null,
            _ if self.at_keyword("TRUE") => Literal::Boolean(true),
            _ if self.at_keyword("FALSE") => Literal::Boolean(false),
            _ => return None,
        };
        self.next += 1;
        Some(literal)
    }

    pub(super) fn peek(&self) -> Option<&Token> {
        self.tokens.get(self.next).map(|(token, _)| token)
    }

    pub(super) fn at_keyword(&self, keyword: &str) -> bool {
        matches!(self.peek(), Some(Token::Word(word)) if word.eq_ignore_ascii_case(keyword))
    }

    pub(super) fn take_keyword(&mut self, keyword: &str) -> bool {
        let found = self.at_keyword(keyword);
        self.next += usize::from(found);
        found
    }

    pub(super) fn take_mark(&mut self, mark: char) -> bool {
        let found = self.peek() == Some(&Token::Mark(mark));
        self.next += usize::from(found);
        found
    }

    pub(super) fn require_keyword(&mut self, keyword: &str) -> Result<()> {
        if self.take_keyword(keyword) { Ok(()) } else { Err(self.expected(keyword)) }
    }

    pub(super) fn require_mark(&mut self, mark: char) -> Result<()> {
        if self.take_mark(mark) { Ok(()) } else { Err(self.expected(&format!("{mark:?}"))) }
    }

    pub(super) fn expected(&self, what: &str) -> Error {
        match self.tokens.get(self.next) {
            Some((_, offset)) => Error::invalid(format!("expected {what} {}", lex::place(self.text, *offset))),
            None => Error::invalid(format!("expected {what} at the end")),
        }
    }
}

fn comparison(left: Operand, op: Op, right: Operand) -> Result<Expr> {
    match (left, right) {
        (Operand::Column(path), Operand::Literal(value)) => Ok(Expr::Compare(path, op, value)),
        (Operand::Literal(value), Operand::Column(path)) => Ok(Expr::Compare(path, op.mirrored(), value)),
        (Operand::Column(left), Operand::Column(right)) => Ok(Expr::CompareColumns(left, op, right)),
        (Operand::Literal(_), Operand::Literal(_)) => Err(Error::invalid("a comparison needs a column on one side")),
    }
}
