//! Text files as editors, spreadsheets and shells save them.

use std::borrow::Cow;

/// The text as UTF-8 with no byte-order mark. UTF-16 is known by its mark.
pub fn to_utf8(bytes: &[u8]) -> Cow<'_, [u8]> {
    let from_utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<u16> = rest.as_chunks().0.iter().copied().map(unit).collect();
        Cow::Owned(String::from_utf16_lossy(&units).into_bytes())
    };
    match bytes {
        [0xef, 0xbb, 0xbf, rest @ ..] => Cow::Borrowed(rest),
        [0xff, 0xfe, rest @ ..] => from_utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => from_utf16(rest, u16::from_be_bytes),
        _ => Cow::Borrowed(bytes),
    }
}

/// Whether reading `json` gave `error` because the text stops early.
pub fn is_cut_short(json: &[u8], error: &serde_json::Error) -> bool {
    // In a field that it skips, serde_json takes a number that stops at `1.` for a syntax error.
    let mut values = serde_json::Deserializer::from_slice(json).into_iter::<serde_json::Value>();
    error.is_eof()
        || error.is_syntax() && values.find_map(Result::err).is_some_and(|error| error.is_eof())
}
