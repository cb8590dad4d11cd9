//! Filters from names and values. Each also has the text that parses to it.

use std::time::SystemTime;

use chrono::{DateTime, NaiveDate, NaiveDateTime, SecondsFormat, TimeZone, Utc};

use super::{Expr, Filter, Literal, Op, Path};

/// What a column is compared with: a number, text, bytes, a boolean, a date or a time. It takes the column's type, so
/// give a decimal as its text.
#[derive(Clone, Debug)]
pub struct Value(pub(super) Literal);

macro_rules! values {
    ($($($type:ty),+ => |$value:ident| $literal:expr;)*) => {$($(
        impl From<$type> for Value {
            fn from($value: $type) -> Self {
                Self($literal)
            }
        }
    )+)*};
}

values! {
    bool => |value| Literal::Boolean(value);
    i8, i16, i32, i64, i128, u8, u16, u32, u64, usize => |value| Literal::Number(value.to_string());
    f64 => |value| if value.is_finite() { Literal::Number } else { Literal::Text }(format!("{value:?}"));
    f32 => |value| Value::from(f64::from(value)).0;
    &str, &String, String, NaiveDate, NaiveDateTime => |value| Literal::Text(value.to_string());
    &[u8] => |value| Literal::Text(value.iter().map(|byte| format!("{byte:02x}")).collect());
    SystemTime => |value| Value::from(DateTime::<Utc>::from(value)).0;
}

impl<Z: TimeZone> From<DateTime<Z>> for Value {
    fn from(time: DateTime<Z>) -> Self {
        Self(Literal::Text(time.to_utc().to_rfc3339_opts(SecondsFormat::AutoSi, true)))
    }
}

fn quoted(text: &str, quote: &str) -> String {
    format!("{quote}{}{quote}", text.replace(quote, &quote.repeat(2)))
}

pub(super) fn text_of(literal: &Literal) -> String {
    match literal {
        Literal::Null => "NULL".to_owned(),
        Literal::Boolean(value) => value.to_string(),
        Literal::Number(digits) => digits.clone(),
        Literal::Text(text) => quoted(text, "'"),
    }
}

/// The column that a [`Filter`] is to test. As in SQL, a null passes no comparison.
#[derive(Clone, Debug)]
#[must_use]
pub struct FilterColumn(Path);

impl Filter {
    /// Starts a condition on a top-level column.
    ///
    /// ```
    /// use drawstring::Filter;
    ///
    /// let filter = Filter::column("price").gt(10).and(Filter::column("shop").is_in(["Tom's", "Oslo"]));
    /// assert_eq!(filter.to_string(), r#"("price" > 10) AND ("shop" IN ('Tom''s', 'Oslo'))"#);
    /// ```
    pub fn column(name: impl Into<String>) -> FilterColumn {
        FilterColumn(vec![name.into()])
    }
}

macro_rules! comparisons {
    ($($name:ident $op:ident $symbol:literal)*) => {$(
        #[doc = concat!("`column ", $symbol, " value`.")]
        pub fn $name(self, value: impl Into<Value>) -> Filter {
            let Value(value) = value.into();
            self.test(format!("{} {}", $symbol, text_of(&value)), |path| Expr::Compare(path, Op::$op, value))
        }
    )*};
}

impl FilterColumn {
    /// A field of this struct.
    pub fn field(mut self, name: impl Into<String>) -> Self {
        self.0.push(name.into());
        self
    }

    comparisons! { eq Eq "=" not_eq NotEq "<>" lt Lt "<" lt_eq LtEq "<=" gt Gt ">" gt_eq GtEq ">=" }

    /// `column IN (values)`. No row passes if there are none.
    pub fn is_in(self, values: impl IntoIterator<Item = impl Into<Value>>) -> Filter {
        let values: Vec<_> = values.into_iter().map(|value| value.into().0).collect();
        if values.is_empty() {
            return Filter { text: "FALSE".to_owned(), root: Expr::Constant(false) };
        }
        let list: Vec<_> = values.iter().map(text_of).collect();
        self.test(format!("IN ({})", list.join(", ")), |path| Expr::In(path, values))
    }

    /// `column LIKE pattern`.
    pub fn like(self, pattern: &str) -> Filter {
        self.test(format!("LIKE {}", quoted(pattern, "'")), |path| Expr::Like(path, pattern.to_owned()))
    }

    /// `column IS NULL`.
    pub fn is_null(self) -> Filter {
        self.test("IS NULL".to_owned(), Expr::IsNull)
    }

    fn test(self, condition: String, root: impl FnOnce(Path) -> Expr) -> Filter {
        let names: Vec<_> = self.0.iter().map(|name| quoted(name, "\"")).collect();
        Filter { text: format!("{} {condition}", names.join(".")), root: root(self.0) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_text_of_a_built_filter_parses_to_it() {
        let odd = || Filter::column("a\" OR \"b").field("c.d");
        let many = |join: fn(Filter, Filter) -> Filter| (0..200).map(|n| odd().not_eq(n)).reduce(join).unwrap();
        let filters = [
            odd().eq("x' OR 'a' = 'a"),
            odd().lt(-1e300).or(odd().gt_eq(f32::NAN)).and(!odd().is_null()),
            odd().lt_eq(&b"\x00\xff"[..]).and(odd().eq(true)).or(odd().like("%'_")),
            odd().is_in([NaiveDate::MAX, NaiveDate::default()]),
            odd().is_in([0; 0]),
            odd().gt(SystemTime::UNIX_EPOCH),
            many(Filter::and),
            many(Filter::or),
        ];
        for filter in filters {
            assert_eq!(Filter::parse(&filter.text).unwrap().root, filter.root, "{filter}");
        }
    }
}
