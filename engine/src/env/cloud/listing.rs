//! Making sure that a reply is a whole listing. The client takes any XML for one, and a page that was cut short for
//! the last, and it fails on a name that it cannot make a path of.

use object_store::path::Path;
use quick_xml::Reader;
use quick_xml::events::Event;
use serde::Deserialize;

/// Travels with a request for a listing.
#[derive(Clone)]
pub(super) struct ListingRequest;

/// A file or a folder: S3 and Google have the first two names, and Azure the third.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Entry {
    key: Option<String>,
    prefix: Option<String>,
    name: Option<String>,
}

/// The page without entries such as `t//_SUCCESS`, which other tools leave and no table has.
pub(super) fn checked_page(xml: &[u8]) -> Result<Vec<u8>, String> {
    // Azure starts with a byte order mark, which the reader's positions leave out.
    let text = str::from_utf8(xml).map_err(|_| "the reply is not a listing")?.trim_start_matches('\u{feff}');
    let xml = text.as_bytes();
    let malformed = |error: quick_xml::Error| format!("the listing is malformed: {error}");
    let mut reader = Reader::from_str(text);
    let (mut page, mut copied, mut depth) = (Vec::new(), 0, 0);
    let (mut is_truncated, mut has_token) = (false, false);
    loop {
        let start = reader.buffer_position() as usize;
        match reader.read_event().map_err(malformed)? {
            Event::Start(element) => match (depth, element.local_name().as_ref()) {
                (0, b"ListBucketResult" | b"EnumerationResults") | (1, b"Blobs") => depth += 1,
                (0, _) => return Err("the reply is not a listing".to_owned()),
                (_, name) => {
                    let content = reader.read_to_end(element.name()).map_err(malformed)?;
                    let content = text.get(content.start as usize..content.end as usize).unwrap_or_default().trim();
                    let end = reader.buffer_position() as usize;
                    match name {
                        b"IsTruncated" => is_truncated = content.eq_ignore_ascii_case("true"),
                        b"NextContinuationToken" => has_token = !content.is_empty(),
                        b"Contents" | b"CommonPrefixes" | b"Blob" | b"BlobPrefix"
                            if text.get(start..end).is_some_and(is_odd) =>
                        {
                            page.extend_from_slice(&xml[copied..start]);
                            copied = end;
                        }
                        _ => {}
                    }
                }
            },
            Event::End(_) if depth > 1 => depth -= 1,
            Event::End(_) => break,
            Event::Empty(element) if depth == 0 && element.local_name().as_ref() == b"ListBucketResult" => break,
            Event::Eof => return Err("the reply is not a listing, or is cut short".to_owned()),
            _ => {}
        }
    }
    if is_truncated && !has_token {
        return Err(
            "the listing is cut short and does not say how to go on; the store must support ListObjectsV2".into()
        );
    }
    page.extend_from_slice(&xml[copied..]);
    Ok(page)
}

fn is_odd(element: &str) -> bool {
    let Ok(Entry { key, prefix, name }) = quick_xml::de::from_str(element) else { return false };
    // Hadoop marks a folder with an empty object, which would pass for a file without its slash.
    key.as_ref().is_some_and(|key| key.ends_with('/'))
        || key.or(prefix).or(name).is_some_and(|name| Path::parse(name).is_err())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const PAGE: &str = "<?xml version=\"1.0\"?><ListBucketResult><IsTruncated>false</IsTruncated>\
        <Contents><Key>t/é</Key></Contents><CommonPrefixes><Prefix>t//</Prefix></CommonPrefixes></ListBucketResult>";

    #[test]
    fn no_start_of_a_page_passes_for_the_whole() {
        let kept = String::from_utf8(checked_page(PAGE.as_bytes()).unwrap()).unwrap();
        assert!(kept.contains("t/é") && !kept.contains("t//"), "{kept}");
        assert!((0..PAGE.len()).all(|end| checked_page(&PAGE.as_bytes()[..end]).is_err()));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_damaged_page_is_refused_or_only_shortened(place in 0..PAGE.len(), byte: u8, has_mark: bool) {
            let mut damaged = PAGE.as_bytes().to_vec();
            damaged[place] = byte;
            damaged.splice(..0, "\u{feff}".bytes().filter(|_| has_mark));
            prop_assert!(checked_page(&damaged).map_or(true, |page| page.len() <= damaged.len()));
        }
    }
}
