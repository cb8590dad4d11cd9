//! Sets `outside_tables` if the larger set of real tables lies beside the project. Tests that need it are ignored otherwise.

fn main() {
    let folder = std::path::Path::new("../../shared/tables");
    println!("cargo::rustc-check-cfg=cfg(outside_tables)");
    if folder.is_dir() {
        println!("cargo::rustc-cfg=outside_tables");
    }
    // Watching a path that is absent would rebuild the tests on every run.
    println!(
        "cargo::rerun-if-changed={}",
        if folder.is_dir() { folder.display().to_string() } else { "build.rs".into() }
    );
}
