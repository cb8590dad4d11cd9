//! The bucket of a record key, as Hudi's simple bucket index computes it.

/// Digits of the bucket number at the start of a file id.
const PREFIX_LENGTH: usize = 8;

/// A fixed number of buckets in every partition.
#[derive(Clone, Debug)]
pub(crate) struct Buckets {
    pub count: u32,
    /// The key fields that are hashed.
    pub hash_fields: Vec<String>,
}

impl Buckets {
    pub fn of_key(&self, key: &str) -> u32 {
        let mut hash = 1i32;
        for_each_hashed_value(key, &self.hash_fields, |value| {
            hash = hash.wrapping_mul(31).wrapping_add(value.map_or(0, java_hash));
        });
        (hash & i32::MAX) as u32 % self.count
    }
}

/// The bucket that a file id starts with.
pub(crate) fn bucket_of_file(file_id: &str) -> Option<u32> {
    file_id.get(..PREFIX_LENGTH).filter(|digits| digits.bytes().all(|byte| byte.is_ascii_digit()))?.parse().ok()
}

/// Whether an id is that of one of the first thousand buckets. One random id in millions looks so too.
pub(crate) fn looks_like_bucket(file_id: &str) -> bool {
    bucket_of_file(file_id).is_some_and(|bucket| bucket < 1000)
}

/// Turns a fresh file id into one of `bucket`.
pub(crate) fn bucket_file_id(bucket: u32, fresh_id: &str) -> String {
    format!("{bucket:08}{}", &fresh_id[PREFIX_LENGTH..])
}

/// The id on which non-blocking writers agree without talking. Hudi knows only `generation` 0.
pub(crate) fn fixed_bucket_file_id(bucket: u32, generation: u32) -> String {
    format!("{bucket:08}-0000-0000-0000-000000000000-{generation}")
}

/// `String.hashCode`, which runs over UTF-16.
fn java_hash(text: &str) -> i32 {
    text.encode_utf16().fold(0, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()))
}

/// Cuts the values of `fields` out of the key's text. Commas and colons inside values make this a guess,
/// but it has to be Hudi's guess.
fn for_each_hashed_value(key: &str, fields: &[String], mut visit: impl FnMut(Option<&str>)) {
    let mut found = false;
    let mut rest = if key.contains(',') { key } else { "" };
    while let Some((field, tail)) = rest.split_once(':') {
        // The value ends at the last comma before the first colon that follows a comma.
        let next_colon = tail.find(',').and_then(|comma| Some(comma + tail[comma..].find(':')?));
        let end = next_colon.and_then(|colon| tail[..colon].rfind(','));
        let value = end.map_or(tail, |end| &tail[..end]);
        rest = end.map_or("", |end| &tail[end + 1..]);
        if fields.iter().any(|name| name == field) {
            found = true;
            visit(match value {
                "__null__" => None,
                "__empty__" => Some(""),
                value => Some(value),
            });
        }
    }
    if !found {
        visit(Some(key));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(key: &str, fields: &[&str]) -> Vec<Option<String>> {
        let fields: Vec<String> = fields.iter().map(|&field| field.to_owned()).collect();
        let mut values = Vec::new();
        for_each_hashed_value(key, &fields, |value| values.push(value.map(str::to_owned)));
        values
    }

    #[test]
    fn hashes_are_javas() {
        assert_eq!(Buckets { count: 8, hash_fields: Vec::new() }.of_key("id1"), 5);
        assert_eq!(java_hash("😀"), 0xD83D * 31 + 0xDE00);
    }

    #[test]
    fn values_keep_their_commas_and_colons() {
        let some = |text: &str| Some(text.to_owned());
        assert_eq!(values("a:p,q,b:10:15", &["a", "b"]), [some("p,q"), some("10:15")]);
        assert_eq!(values("a:p,q,b:10:15", &["b"]), [some("10:15")]);
        assert_eq!(values("a:__null__,b:__empty__", &["b", "a"]), [None, some("")]);
        assert_eq!(values("id:42", &["id"]), [some("id:42")]);
        assert_eq!(values("x:1,y:2", &["id"]), [some("x:1,y:2")]);
    }
}
