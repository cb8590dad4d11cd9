//! Reading the text of one option.

/// A type that an option can have. The error says what was expected.
pub(super) trait Value: Sized {
    fn parse(text: &str) -> Result<Self, String>;
}

impl Value for String {
    fn parse(text: &str) -> Result<Self, String> {
        Ok(text.to_owned())
    }
}

impl Value for bool {
    fn parse(text: &str) -> Result<Self, String> {
        text.to_ascii_lowercase().parse().map_err(|_| "true or false".to_owned())
    }
}

macro_rules! numbers {
    ($($type:ty: $expected:literal),*) => {$(
        impl Value for $type {
            fn parse(text: &str) -> Result<Self, String> {
                text.parse().map_err(|_| $expected.to_owned())
            }
        }
    )*};
}

numbers!(u32: "a whole number", u64: "a whole number", usize: "a whole number", f64: "a number");

impl Value for crate::zone::Zone {
    fn parse(text: &str) -> Result<Self, String> {
        Self::parse(text).map_err(|_| "a time zone, such as UTC, Asia/Tokyo or GMT+8:00".to_owned())
    }
}

/// The empty text means "not set".
impl<T: Value> Value for Option<T> {
    fn parse(text: &str) -> Result<Self, String> {
        if text.is_empty() { Ok(None) } else { T::parse(text).map(Some) }
    }
}

impl Value for Vec<String> {
    fn parse(text: &str) -> Result<Self, String> {
        Ok(crate::options::split_list(text))
    }
}

/// Declares enums whose variants are chosen by name, in any letter case.
macro_rules! choices {
    ($($name:ident { $($variant:ident = $first:literal $(| $alias:literal)*),* $(,)? })*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum $name {
            $($variant),*
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(match self { $(Self::$variant => $first),* })
            }
        }

        impl Value for $name {
            fn parse(text: &str) -> Result<Self, String> {
                $(if [$first $(, $alias)*].iter().any(|name| name.eq_ignore_ascii_case(text)) {
                    return Ok(Self::$variant);
                })*
                Err(format!("one of {}", [$($first),*].join(", ")))
            }
        }
    )*};
}

pub(super) use choices;

pub(crate) fn split_list(text: &str) -> Vec<String> {
    text.split(',').map(str::trim).filter(|part| !part.is_empty()).map(str::to_owned).collect()
}
