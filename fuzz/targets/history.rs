#![no_main]

// libFuzzer's panic hook aborts at once, even where the engine turns the Parquet library's panic into an error.
// Without the hook, a panic that escapes still ends the run.
libfuzzer_sys::fuzz_target!(init: drop(std::panic::take_hook()), |data: &[u8]| drawstring::fuzzing::history(data));
