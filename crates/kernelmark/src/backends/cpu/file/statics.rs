//! Whether a built kernel has variables that outlive a call, by its ELF symbol table.

const SYMBOL_TABLE: usize = 2;
const WRITABLE: usize = 1;
/// The types of symbol that are data: plain, and one for each thread.
const DATA: [usize; 2] = [1, 6];
const SECTION_BYTES: usize = 64;
const SYMBOL_BYTES: usize = 24;
/// GCC's start-up code puts this flag in every library.
const OF_THE_COMPILER: &[u8] = b"completed.";

/// Whether a fresh copy of the library is known to behave as one that has been called before.
pub fn is_stateless(image: &[u8]) -> bool {
    has_variables(image) == Some(false)
}

/// `None` unless `image` is a little-endian 64-bit ELF file with its symbols.
fn has_variables(image: &[u8]) -> Option<bool> {
    image.starts_with(b"\x7fELF\x02\x01").then_some(())?;
    let table = image.get(field(image, 0x28, 8)?..)?;
    let sections: Vec<&[u8]> =
        table.chunks_exact(SECTION_BYTES).take(field(image, 0x3c, 2)?).collect();
    let contents =
        |section: &[u8]| image.get(field(section, 24, 8)?..)?.get(..field(section, 32, 8)?);
    let symbols = sections.iter().find(|section| field(section, 4, 4) == Some(SYMBOL_TABLE))?;
    let names = contents(sections.get(field(symbols, 40, 4)?)?)?;
    for symbol in contents(symbols)?.chunks_exact(SYMBOL_BYTES) {
        let flags = sections.get(field(symbol, 6, 2)?).and_then(|section| field(section, 8, 8));
        if DATA.contains(&(field(symbol, 4, 1)? & 15))
            && field(symbol, 16, 8)? > 0
            && flags.is_some_and(|flags| flags & WRITABLE != 0)
            && !names.get(field(symbol, 0, 4)?..)?.starts_with(OF_THE_COMPILER)
        {
            return Some(true);
        }
    }
    Some(false)
}

fn field(bytes: &[u8], offset: usize, size: usize) -> Option<usize> {
    let bytes = bytes.get(offset..offset + size)?;
    bytes.iter().rev().fold(0, |value, byte| value << 8 | u64::from(*byte)).try_into().ok()
}
