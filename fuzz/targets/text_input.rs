#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| _ = drawstring_input::fuzzing::text_input(data));
