//! What the fuzz target runs.

use crate::{Input, InputFormat, InputOptions, Target, find_sources};

/// Loads `bytes` as CSV and as JSON, and returns how many of the two gave rows.
pub fn text_input(bytes: &[u8]) -> usize {
    let file = tempfile::NamedTempFile::new().expect("a scratch file");
    std::fs::write(&file, bytes).expect("a scratch file");
    let load = |format| {
        let options = InputOptions { input_format: Some(format), ..InputOptions::default() };
        let input = Input::survey(&find_sources(&[file.path().into()], &options)?, &options, &Target::default())?;
        let rows = input.count()?;
        assert!(input.rows().is_none_or(|surveyed| surveyed == rows as u64), "the two passes disagree");
        Ok(rows)
    };
    let outcomes: [crate::Result<usize>; 2] = [InputFormat::Csv, InputFormat::Json].map(load);
    assert!(
        outcomes.iter().all(|it| it.as_ref().err().is_none_or(|error| !error.to_string().ends_with(crate::DAMAGED)))
    );
    outcomes.into_iter().flatten().count()
}

#[test]
fn the_saved_corpus_replays() {
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../fuzz/corpus/text_input")).unwrap();
    assert!(files.map(|file| text_input(&std::fs::read(file.unwrap().path()).unwrap())).sum::<usize>() >= 2);
}
