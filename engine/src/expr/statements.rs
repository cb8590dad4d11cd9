//! Parses assignments, and the clauses of a merge.

use arrow::datatypes::{DataType, TimeUnit};

use super::clauses::{Action, Assignments, Meeting, Merge};
use super::lex::{self, Token};
use super::parse::{MAX_DEPTH, Operand, Parser};
use super::term::Term;
use super::{Filter, Literal};
use crate::{Error, Result};

/// The operators, loosest first.
const RANKS: [&[char]; 3] = [&['|'], &['+', '-'], &['*', '/']];

pub(super) fn assignments(text: &str) -> Result<Assignments> {
    whole(text, "a comma", |parser| parser.assignments())
}

pub(super) fn value(text: &str) -> Result<Term> {
    whole(text, "an operator", |parser| parser.value(0))
}

pub(super) fn merge(text: &str) -> Result<Merge> {
    whole(text, "WHEN", |parser| {
        let mut merge = parser.clause(Merge::new())?;
        while parser.at_keyword("WHEN") {
            merge = parser.clause(merge)?;
        }
        Ok(merge)
    })
}

fn whole<T>(text: &str, sequel: &str, parse: impl FnOnce(&mut Parser<'_>) -> Result<T>) -> Result<T> {
    let mut parser = Parser { text, tokens: lex::tokens(text)?, next: 0 };
    let parsed = parse(&mut parser)?;
    parser.peek().map_or(Ok(parsed), |_| Err(parser.expected(&format!("{sequel} or the end"))))
}

impl Parser<'_> {
    fn clause(&mut self, merge: Merge) -> Result<Merge> {
        self.require_keyword("WHEN")?;
        let is_negated = self.take_keyword("NOT");
        self.require_keyword("MATCHED")?;
        let meeting = match is_negated && self.take_keyword("BY") {
            true if self.take_keyword("SOURCE") => Meeting::OnlyInTarget,
            true => self.require_keyword("TARGET").map(|()| Meeting::OnlyInSource)?,
            false if is_negated => Meeting::OnlyInSource,
            false => Meeting::Matched,
        };
        let condition = self.take_keyword("AND").then(|| self.condition()).transpose()?;
        self.require_keyword("THEN")?;
        let action = match meeting {
            Meeting::OnlyInSource => self.insertion()?,
            _ if self.take_keyword("DELETE") => Action::Delete,
            _ if self.take_keyword("UPDATE") => {
                self.require_keyword("SET")?;
                let takes_all = meeting == Meeting::Matched && self.take_mark('*');
                if takes_all { Action::SetAll } else { Action::Set(self.assignments()?) }
            }
            _ => return Err(self.expected("UPDATE or DELETE")),
        };
        Ok(merge.with(meeting, condition, action))
    }

    fn condition(&mut self) -> Result<Filter> {
        let offset = |parser: &Self| parser.tokens.get(parser.next).map_or(parser.text.len(), |(_, offset)| *offset);
        let (start, root) = (offset(self), self.disjunction(0)?);
        Ok(Filter { text: self.text[start..offset(self)].trim().to_owned(), root })
    }

    fn insertion(&mut self) -> Result<Action> {
        self.require_keyword("INSERT")?;
        if self.take_mark('*') {
            return Ok(Action::SetAll);
        }
        let columns = self.in_parentheses(Self::assigned_column)?;
        self.require_keyword("VALUES")?;
        let values = self.in_parentheses(|parser| parser.value(0))?;
        if columns.len() != values.len() {
            return Err(Error::invalid(format!("INSERT has {} columns and {} values", columns.len(), values.len())));
        }
        let pairs = columns.into_iter().zip(values);
        Ok(Action::Set(pairs.fold(Assignments::new(), |all, (column, value)| all.with(column, value))))
    }

    fn in_parentheses<T>(&mut self, item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.require_mark('(')?;
        let mut items = vec![item(self)?];
        while self.take_mark(',') {
            items.push(item(self)?);
        }
        self.require_mark(')').map(|()| items)
    }

    fn assignments(&mut self) -> Result<Assignments> {
        let mut all = Assignments::new();
        loop {
            let column = self.assigned_column()?;
            if self.peek() != Some(&Token::Op(super::Op::Eq)) {
                return Err(self.expected("="));
            }
            self.next += 1;
            all = all.with(column, self.value(0)?);
            if !self.take_mark(',') {
                return Ok(all);
            }
        }
    }

    fn assigned_column(&mut self) -> Result<String> {
        match self.operand()? {
            Operand::Column(path) => match &path[..] {
                [name] => Ok(name.clone()),
                [table, name] if table.eq_ignore_ascii_case("target") => Ok(name.clone()),
                _ => Err(Error::invalid(format!("{} is a field, and only whole columns can be set", path.join(".")))),
            },
            Operand::Literal(_) => Err(Error::invalid("a column must stand to the left of =")),
        }
    }

    fn value(&mut self, depth: usize) -> Result<Term> {
        self.operations(&RANKS, depth)
    }

    fn operations(&mut self, ranks: &[&[char]], depth: usize) -> Result<Term> {
        let Some((signs, tighter)) = ranks.split_first() else { return self.factor(depth) };
        let (first, mut rest) = (self.operations(tighter, depth)?, Vec::new());
        loop {
            let sign = match self.peek() {
                Some(&Token::Mark(sign)) if signs.contains(&sign) => sign,
                // In `a-1` the sign has gone with the number.
                Some(Token::Number(digits)) if signs.contains(&'+') && digits.starts_with(['+', '-']) => '+',
                _ => break,
            };
            self.take_mark(sign);
            rest.push((sign, self.operations(tighter, depth)?));
        }
        Ok(if rest.is_empty() { first } else { Term::Chain(Box::new(first), rest) })
    }

    fn factor(&mut self, depth: usize) -> Result<Term> {
        if depth > MAX_DEPTH {
            return Err(Error::invalid(format!("it nests more than {MAX_DEPTH} deep")));
        }
        if self.take_mark('-') {
            let minus_one = Term::Literal(Literal::Number("-1".to_owned()));
            return Ok(Term::Chain(Box::new(minus_one), vec![('*', self.factor(depth + 1)?)]));
        }
        if self.take_mark('(') {
            let inner = self.value(depth + 1)?;
            return self.require_mark(')').map(|()| inner);
        }
        let time = DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()));
        let prefixes = [("DATE", DataType::Date32), ("TIMESTAMP", time), ("X", DataType::Binary)];
        let named = prefixes.into_iter().find(|(prefix, _)| self.at_keyword(prefix));
        match (self.operand()?, self.peek() == Some(&Token::Mark('('))) {
            (Operand::Column(name), true) if name.join(".").eq_ignore_ascii_case("coalesce") => {
                self.in_parentheses(|parser| parser.value(depth + 1)).map(Term::Coalesce)
            }
            (Operand::Column(name), true) => {
                Err(Error::invalid(format!("the only function here is COALESCE; for {}, use SQL", name.join("."))))
            }
            (Operand::Column(path), false) => Ok(Term::Column(path)),
            (Operand::Literal(value), _) => match named {
                Some((_, data_type)) => Ok(Term::Typed(data_type, value)),
                None => Ok(Term::Literal(value)),
            },
        }
    }
}
