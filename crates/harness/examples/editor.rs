//! Prints the editor benchmark alone: `cargo run -p flan-harness --example editor target/release`.

fn main() {
    let folder = std::env::args_os().nth(1).expect("the argument is the folder that holds flan-lsp");
    for row in flan_harness::editor_bench::run(folder.as_ref()) {
        let peer = row.peer.map(|peer| format!("{peer:.2}")).unwrap_or_default();
        println!("{:<72} {:>9.2} {peer:>9} {}", row.name, row.ours, row.unit);
    }
}
