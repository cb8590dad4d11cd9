//! Splits a filter's text into tokens.

use super::Op;
use crate::{Error, Result};

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Token {
    /// A keyword or a bare name.
    Word(String),
    QuotedName(String),
    Text(String),
    Number(String),
    Op(Op),
    /// One of `( ) , . + - * /`, or `|` for `||`.
    Mark(char),
}

/// A token and the byte offset at which it starts.
pub(super) type Located = (Token, usize);

const OPERATORS: [(&str, Op); 8] = [
    ("<=", Op::LtEq),
    (">=", Op::GtEq),
    ("<>", Op::NotEq),
    ("!=", Op::NotEq),
    ("==", Op::Eq),
    ("=", Op::Eq),
    ("<", Op::Lt),
    (">", Op::Gt),
];

pub(super) fn tokens(text: &str) -> Result<Vec<Located>> {
    let mut tokens = Vec::new();
    let mut rest = text.trim_start();
    while let Some(first) = rest.chars().next() {
        let offset = text.len() - rest.len();
        let (token, length) = if let Some((symbol, op)) = OPERATORS.iter().find(|(s, _)| rest.starts_with(s)) {
            (Token::Op(*op), symbol.len())
        } else if let Some(length) = number_length(rest) {
            (Token::Number(rest[..length].to_owned()), length)
        } else if matches!(first, '\'' | '"' | '`') {
            let (content, length) = quoted(rest, first)
                .ok_or_else(|| Error::invalid(format!("the quote {} is never closed", place(text, offset))))?;
            (if first == '\'' { Token::Text(content) } else { Token::QuotedName(content) }, length)
        } else if matches!(first, '(' | ')' | ',' | '.' | '+' | '-' | '*' | '/') {
            (Token::Mark(first), 1)
        } else if rest.starts_with("||") {
            (Token::Mark(first), 2)
        } else if is_word_character(first) {
            let length = rest.find(|c| !is_word_character(c)).unwrap_or(rest.len());
            (Token::Word(rest[..length].to_owned()), length)
        } else {
            return Err(Error::invalid(format!("unexpected {first:?} {}", place(text, offset))));
        };
        tokens.push((token, offset));
        rest = rest[length..].trim_start();
    }
    Ok(tokens)
}

/// Says where `offset` is, for a message.
pub(super) fn place(text: &str, offset: usize) -> String {
    format!("at character {}", text[..offset].chars().count() + 1)
}

fn is_word_character(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// The length of the number that `text` starts with, sign and exponent included.
pub(super) fn number_length(text: &str) -> Option<usize> {
    let bytes = text.as_bytes();
    let sign = |at: usize| usize::from(matches!(bytes.get(at), Some(b'+' | b'-')));
    let digits = |at: usize| bytes[at..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    let mut end = sign(0);
    let mut count = digits(end);
    end += count;
    if bytes.get(end) == Some(&b'.') {
        let fraction = digits(end + 1);
        count += fraction;
        end += 1 + fraction;
    }
    if matches!(bytes.get(end), Some(b'e' | b'E')) {
        let exponent = end + 1 + sign(end + 1);
        if digits(exponent) > 0 {
            end = exponent + digits(exponent);
        }
    }
    (count > 0).then_some(end)
}

/// The content of the quotation that `text` starts with, and its length with the quotes. A doubled quote is one quote.
fn quoted(text: &str, quote: char) -> Option<(String, usize)> {
    let mut content = String::new();
    let mut characters = text.char_indices().skip(1).peekable();
    while let Some((offset, c)) = characters.next() {
        if c == quote && characters.next_if(|(_, next)| *next == quote).is_none() {
            return Some((content, offset + 1));
        }
        content.push(c);
    }
    None
}
