//! The record's published schema, which a test keeps true to the types.

/// The JSON Schema of a [`Record`](super::Record), which `kernelmark schema` prints.
pub const SCHEMA: &str = include_str!("../../record.schema.json");

#[cfg(test)]
mod tests {
    #[test]
    fn the_published_schema_matches_the_types() {
        let mut schema = schemars::schema_for!(crate::record::Record);
        schema.insert("title".to_owned(), "kernelmark record".into());
        let text = serde_json::to_string_pretty(&schema).unwrap() + "\n";
        if std::env::var_os("KERNELMARK_UPDATE").is_some() {
            let path = concat!(env!("CARGO_MANIFEST_DIR"), "/record.schema.json");
            return std::fs::write(path, text).unwrap();
        }
        assert!(
            // Git may have given the file Windows line endings.
            text.lines().eq(super::SCHEMA.lines()),
            "record.schema.json is out of date; run\n  \
             KERNELMARK_UPDATE=1 cargo test -p kernelmark-core --lib schema"
        );
    }
}
