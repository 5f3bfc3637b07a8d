#[unsafe(no_mangle)] pub extern "C" fn flan_main() {}
