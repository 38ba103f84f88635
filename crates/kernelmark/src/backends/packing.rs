//! A kernel file's scalars as the bytes of the structure that its shader declares.

use kernelmark_core::units::count;

use crate::files::Scalar;

/// One scalar of the structure.
#[derive(Clone, Debug)]
pub struct Field {
    pub name: String,
    pub offset: usize,
    /// Its type, as the shader's language spells it.
    pub spelling: String,
    pub is_real: bool,
    pub width: usize,
}

/// Fields that are named as padding may be left out. The error goes on from the structure's name.
pub fn pack(scalars: &[&Scalar], fields: &[Field], size: usize) -> Result<Vec<u8>, String> {
    let is_padding = |field: &&Field| {
        field.name.starts_with('_')
            || ["pad", "padding", "unused"].contains(&field.name.trim_end_matches(char::is_numeric))
    };
    let fields: Vec<&Field> =
        fields.iter().filter(|field| scalars.len() == fields.len() || !is_padding(field)).collect();
    if fields.len() != scalars.len() {
        return Err(format!("which holds {}", count(fields.len(), "scalar")));
    }
    let end = fields.iter().map(|field| field.offset + field.width).fold(size, usize::max);
    let mut contents = vec![0; end.next_multiple_of(16)];
    for (given, Field { name, offset, spelling, is_real, width }) in scalars.iter().zip(fields) {
        if (given.kind.is_real(), given.kind.size()) != (*is_real, *width) {
            let (kind, text) = (given.kind.name(), &given.text);
            return Err(format!("where `{name}` is {spelling} and is given the {kind} `{text}`"));
        }
        contents[*offset..][..*width].copy_from_slice(&given.bits.to_le_bytes()[..*width]);
    }
    Ok(contents)
}
