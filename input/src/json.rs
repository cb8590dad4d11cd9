//! The rows of a JSON or JSON Lines file.
//!
//! `serde_json` rounds long numbers, and cannot stream the items of an array with their lines. So structure is
//! parsed here, and only string escapes are left to it.

use std::fmt;
use std::io::BufRead;

use super::names::quoted;
use super::numbers::{self, Number};
use super::scanner::Scanner;
use super::source::not_utf8;
use crate::{Error, Result, invalid};

const DEPTH_MAX: usize = 64;

pub type Members = Vec<(String, Json)>;

#[derive(Debug, PartialEq)]
pub enum Json {
    Null,
    /// A number, `true` or `false`, as it was written.
    Literal(String),
    Text(String),
    Array(Vec<Json>),
    Object(Members),
}

impl Json {
    /// Parses one whole value, such as a list in a CSV field.
    pub fn parse(text: &str) -> Option<Self> {
        let mut parser = Objects::new(text.as_bytes());
        let value = parser.value(0).ok()?;
        parser.peek_token().ok()?.is_none().then_some(value)
    }
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let string = |text: &str| serde_json::Value::from(text).to_string();
        match self {
            Self::Null => f.write_str("null"),
            Self::Literal(text) => f.write_str(text),
            Self::Text(text) => f.write_str(&string(text)),
            Self::Array(items) => write!(f, "[{}]", items.iter().map(Self::to_string).collect::<Vec<_>>().join(",")),
            Self::Object(members) => {
                let members: Vec<_> = members.iter().map(|(key, value)| format!("{}:{value}", string(key))).collect();
                write!(f, "{{{}}}", members.join(","))
            }
        }
    }
}

/// Yields the objects of a file, whether they stand alone or in arrays.
pub struct Objects<R> {
    scanner: Scanner<R>,
    in_array: bool,
}

impl<R: BufRead> Objects<R> {
    pub fn new(reader: R) -> Self {
        Self { scanner: Scanner::new(reader), in_array: false }
    }

    pub fn offset(&self) -> u64 {
        self.scanner.offset
    }

    /// The next object, with the line on which it starts.
    pub fn read(&mut self) -> Result<Option<(u64, Members)>> {
        loop {
            self.scanner.start_row();
            match self.peek_token()? {
                None if !self.in_array => return Ok(None),
                Some(b'{') => return Ok(Some((self.scanner.start_row(), self.members(0)?))),
                Some(b'[') if !self.in_array => self.in_array = true,
                Some(b']') if self.in_array => self.in_array = false,
                Some(b',') => {}
                _ => return Err(self.expected("an object like {\"id\": 1} for each row")),
            }
            self.scanner.take()?;
        }
    }

    /// Skips spaces, `//` comments and Markdown fences.
    fn peek_token(&mut self) -> Result<Option<u8>> {
        loop {
            while self.scanner.take_if(|byte| byte.is_ascii_whitespace())? {}
            let Some(mark @ (b'/' | b'`')) = self.scanner.peek()? else { return self.scanner.peek() };
            self.scanner.take()?;
            if self.scanner.peek()? != Some(mark) {
                return Ok(Some(mark));
            }
            self.scanner.take_until(|_| false, &mut Vec::new())?;
        }
    }

    fn expected(&mut self, wanted: &str) -> Error {
        let mut rest = Vec::new();
        let found = match self.scanner.take_until(|_| false, &mut rest).and_then(|()| self.scanner.peek()) {
            Ok(None) if rest.is_empty() => "the end of the file".to_owned(),
            Ok(_) if rest.is_empty() => "the end of the line".to_owned(),
            _ => quoted(&String::from_utf8_lossy(&rest)),
        };
        invalid(format!("line {}: not valid JSON: expected {wanted}, found {found}", self.scanner.line))
    }

    fn value(&mut self, depth: usize) -> Result<Json> {
        if depth > DEPTH_MAX {
            let line = self.scanner.line;
            return Err(invalid(format!("line {line}: values are nested more than {DEPTH_MAX} deep")));
        }
        match self.peek_token()? {
            Some(b'{') => self.members(depth).map(Json::Object),
            Some(b'[') => self.sequence(b']', |parser| parser.value(depth + 1)).map(Json::Array),
            Some(b'"') => self.string().map(Json::Text),
            _ => self.literal(),
        }
    }

    fn members(&mut self, depth: usize) -> Result<Members> {
        self.sequence(b'}', |parser| {
            if parser.peek_token()? != Some(b'"') {
                return Err(parser.expected("a key in double quotes"));
            }
            let key = parser.string()?;
            if parser.peek_token()? != Some(b':') {
                return Err(parser.expected("a colon"));
            }
            parser.scanner.take()?;
            Ok((key, parser.value(depth + 1)?))
        })
    }

    /// Reads from an opening bracket to `close`. A comma may follow the last item.
    fn sequence<T>(&mut self, close: u8, item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        self.scanner.take()?;
        while self.peek_token()? != Some(close) {
            items.push(item(self)?);
            if self.peek_token()? != Some(close) && !self.scanner.take_if(|byte| byte == b',')? {
                return Err(self.expected(&format!("a comma or {}", char::from(close))));
            }
        }
        self.scanner.take()?;
        Ok(items)
    }

    fn string(&mut self) -> Result<String> {
        let (mut bytes, mut has_escapes, line) = (Vec::new(), false, self.scanner.line);
        self.scanner.take()?;
        loop {
            self.scanner.take_until(|byte| byte == b'"' || byte == b'\\', &mut bytes)?;
            if self.scanner.take_if(|byte| byte == b'"')? {
                break;
            }
            if !self.scanner.take_if(|byte| byte == b'\\')? {
                return Err(self.expected("a closing quote"));
            }
            has_escapes = true;
            bytes.push(b'\\');
            bytes.extend(self.scanner.take()?);
        }
        let text = String::from_utf8(bytes).map_err(|_| not_utf8(line))?;
        if !has_escapes {
            return Ok(text);
        }
        serde_json::from_str(&format!("\"{text}\""))
            .map_err(|_| invalid(format!("line {line}: not valid JSON: a bad escape in {}", quoted(&text))))
    }

    fn literal(&mut self) -> Result<Json> {
        let mut bytes = Vec::new();
        self.scanner.take_until(|byte| b",]}/ \t".contains(&byte), &mut bytes)?;
        let text = String::from_utf8(bytes).map_err(|_| not_utf8(self.scanner.line))?;
        match text.as_str() {
            "" => Err(self.expected("a value")),
            "null" => Ok(Json::Null),
            "true" | "false" => Ok(Json::Literal(text)),
            _ if Number::parse(&text).is_some() || numbers::is_nan_or_infinity(&text) => Ok(Json::Literal(text)),
            _ => {
                let (line, found) = (self.scanner.line, quoted(&text));
                Err(invalid(format!("line {line}: not valid JSON: expected a value, found {found}")))
            }
        }
    }
}
