//! `name TIMESTAMP AS OF 'time'`, which DataFusion does not read by itself.

use datafusion::sql::parser::{DFParserBuilder, Statement};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};
use drawstring::Result;

use crate::error::{engine_error, invalid};

/// A table at an earlier time is the table of that name in the schema with this prefix and the time.
pub(crate) const SCHEMA_PREFIX: &str = "as of ";

const SPELLINGS: [&[Keyword]; 2] =
    [&[Keyword::TIMESTAMP, Keyword::AS, Keyword::OF], &[Keyword::FOR, Keyword::SYSTEM_TIME, Keyword::AS, Keyword::OF]];

/// Parses one statement.
pub(crate) fn parse(text: &str) -> Result<Statement> {
    let mut tokens = Tokenizer::new(&GenericDialect, text).tokenize_with_location().map_err(invalid)?;
    crate::insert::put_columns_first(&mut tokens);
    let mut at = 0;
    while at < tokens.len() {
        if let (Token::Word(_), Some((time, length))) = (&tokens[at].token, clause(&tokens[at + 1..])) {
            let schema = Token::make_word(&format!("{SCHEMA_PREFIX}{time}"), Some('"'));
            tokens.drain(at + 1..=at + length);
            tokens.splice(at..at, [schema, Token::Period].map(TokenWithSpan::wrap));
        }
        at += 1;
    }
    let statements = DFParserBuilder::new(crate::dialect::keep_long_numbers(tokens))
        .build()
        .and_then(|mut parser| parser.parse_statements());
    let mut statements = statements.map_err(engine_error)?;
    statements.pop_front().filter(|_| statements.is_empty()).ok_or_else(|| invalid("give exactly one SQL statement"))
}

/// The time and the number of tokens of a time-travel clause that starts `tokens`.
fn clause(tokens: &[TokenWithSpan]) -> Option<(String, usize)> {
    SPELLINGS.into_iter().find_map(|keywords| {
        let mut visible = tokens.iter().enumerate().filter(|(_, it)| !matches!(it.token, Token::Whitespace(_)));
        for keyword in keywords {
            matches!(&visible.next()?.1.token, Token::Word(word) if word.keyword == *keyword).then_some(())?;
        }
        let (last, time) = visible.next()?;
        if let Token::SingleQuotedString(time) | Token::Number(time, _) = &time.token {
            return Some((time.clone(), last + 1));
        }
        None
    })
}
