//! What teaches the command: its help, its completions and its schema.

use crate::Folder;

#[test]
fn completions_know_the_commands_and_their_values() {
    let folder = Folder::new();
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        let script = folder.stdout(&format!("completions {shell}"));
        assert!(script.contains("selftest") && script.contains("fail-slower"), "{shell}");
    }
    let bash = folder.stdout("completions bash");
    assert!(bash.contains("matmul_bias_relu") && bash.contains("warm cold"));
    folder.assert_exits("completions ksh", 2, "possible values");
}

#[test]
fn the_schema_names_every_field_of_a_saved_result() {
    let folder = Folder::new();
    let json = |args| serde_json::from_str::<serde_json::Value>(&folder.stdout(args)).unwrap();
    let (schema, record) = (json("schema"), json("check gelu:n=8 --device cpu --json -"));
    for field in record["results"][0].as_object().unwrap().keys() {
        assert!(schema["$defs"]["BenchResult"]["properties"][field].is_object(), "{field}");
    }
}
