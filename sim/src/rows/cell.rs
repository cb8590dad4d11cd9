//! A value of any type, and the awkward ones that rows are filled with.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt;

use fastrand::Rng;

use crate::schedule::Type;

/// By name. Nulls are left out, so a column that a schema lacks is the same as one that a row lacks.
pub(crate) type Cells = BTreeMap<String, Cell>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Cell {
    Null,
    Boolean(bool),
    /// An integer, an unscaled decimal, or days or microseconds since the epoch.
    Number(i128),
    /// The bits of a double.
    Real(u64),
    Text(String),
    Bytes(Vec<u8>),
    List(Vec<Cell>),
    /// Unlike a struct, it keeps its nulls.
    Map(BTreeMap<String, Cell>),
    Struct(Cells),
}

const TEXTS: [&str; 12] = ["", " ", "a", "A", "ab", "é", "\u{ffff}", "\u{10000}", "it's", "a$b\\", "null", "10"];
const REALS: [f32; 9] = [0.0, -0.0, f32::NAN, f32::INFINITY, f32::NEG_INFINITY, 0.1, -1.5, f32::MAX, f32::MIN_POSITIVE];
/// Around the lengths in bytes at which a number's encoding changes.
const SMALL: [i128; 9] = [0, 1, -1, 2, 63, 64, 127, 128, -129];
/// The first and last that Spark can show, one from before the Gregorian calendar, and some ordinary ones.
const DAYS: [i128; 6] = [-719_162, 2_932_896, -141_500, -1, 0, 19_787];
const MICROS_A_DAY: i128 = 86_400_000_000;

impl Cell {
    pub fn real(number: f64) -> Self {
        Self::Real(number.to_bits())
    }

    pub fn draw(kind: &Type, rng: &mut Rng) -> Self {
        fn pick<T: Copy>(rng: &mut Rng, values: &[T]) -> T {
            values[rng.usize(..values.len())]
        }
        let (is_null, is_extreme) = (rng.u8(..5) == 0, rng.u8(..4) == 0);
        let mut number = |extremes: &[i128]| Self::Number(pick(rng, if is_extreme { extremes } else { &SMALL }));
        match kind {
            _ if is_null => Self::Null,
            Type::Int => number(&[i32::MIN.into(), i32::MAX.into()]),
            Type::Long => number(&[i64::MIN.into(), i64::MAX.into(), (1 << 53) + 1, 1 << 31]),
            Type::Decimal(precision, _) => {
                let largest = 10_i128.pow((*precision).into()) - 1;
                number(&[largest, -largest])
            }
            Type::Boolean => Self::Boolean(rng.bool()),
            Type::Double if is_extreme => Self::real(pick(rng, &[0.1, f64::MAX, -1e-300])),
            Type::Float | Type::Double => Self::real(pick(rng, &REALS).into()),
            // Statistics cut long values short.
            Type::Text if is_extreme => Self::Text(pick(rng, &["z", "\u{10ffff}"]).repeat(70) + pick(rng, &TEXTS)),
            Type::Text => Self::Text(pick(rng, &TEXTS).to_owned()),
            Type::Binary => Self::Bytes(vec![pick(rng, &[0, 0x7f, 0x80, 0xff]); pick(rng, &[0, 1, 1, 2, 70])]),
            Type::Date => Self::Number(pick(rng, &DAYS)),
            Type::Timestamp => {
                Self::Number(pick(rng, &DAYS) * MICROS_A_DAY + pick(rng, &[0, 1, 999, MICROS_A_DAY - 1]))
            }
            Type::List(item) => Self::List((0..rng.u8(..3)).map(|_| Self::draw(item, rng)).collect()),
            Type::Map(value) => {
                Self::Map((0..rng.u8(..3)).map(|_| (pick(rng, &TEXTS).to_owned(), Self::draw(value, rng))).collect())
            }
            Type::Struct(fields) => {
                let named = fields.iter().enumerate().map(|(at, kind)| (format!("f{at}"), Self::draw(kind, rng)));
                Self::Struct(named.filter(|(_, cell)| *cell != Self::Null).collect())
            }
        }
    }

    /// As in Spark's SQL: the two zeros are equal, and NaN equals itself and is above every number.
    pub fn compare(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Null, _) | (_, Self::Null) => None,
            (Self::Real(one), Self::Real(other)) => {
                let (one, other) = (f64::from_bits(*one), f64::from_bits(*other));
                Some(one.partial_cmp(&other).unwrap_or(one.is_nan().cmp(&other.is_nan())))
            }
            _ => Some(self.cmp(other)),
        }
    }

    /// The cell at a dotted path.
    pub fn at<'a>(cells: &'a Cells, path: &str) -> &'a Self {
        let (name, rest) = path.split_once('.').unwrap_or((path, ""));
        match cells.get(name) {
            Some(cell) if rest.is_empty() => cell,
            Some(Self::Struct(fields)) => Self::at(fields, rest),
            _ => &Self::Null,
        }
    }
}

pub(crate) fn show(cells: &Cells) -> String {
    format!("{{{}}}", cells.iter().map(|(name, cell)| format!("{name}: {cell}")).collect::<Vec<_>>().join(", "))
}

impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::Boolean(value) => value.fmt(f),
            Self::Number(number) => number.fmt(f),
            Self::Real(bits) => write!(f, "{:?}", f64::from_bits(*bits)),
            Self::Text(text) => write!(f, "{text:?}"),
            Self::Bytes(bytes) => write!(f, "{bytes:02x?}"),
            Self::List(items) => write!(f, "[{}]", items.iter().map(Self::to_string).collect::<Vec<_>>().join(", ")),
            Self::Map(cells) | Self::Struct(cells) => f.write_str(&show(cells)),
        }
    }
}
