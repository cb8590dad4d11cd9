#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| drawstring::fuzzing::filter(data));
