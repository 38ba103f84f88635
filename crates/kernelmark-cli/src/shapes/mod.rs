//! Tables of shapes, as people and spreadsheets save them.

mod totals;

use std::collections::HashSet;
use std::path::Path;

use csv::{ReaderBuilder, StringRecord, Trim};
use kernelmark::{Case, Error, Result};
use kernelmark_core::input::SHAPES;
use kernelmark_core::patterns::{Kind, MAX_CASES, Pattern, find, parse_cases};
use kernelmark_core::text::to_utf8;

use self::totals::Totals;

const DELIMITERS: [u8; 4] = *b",;\t|";
/// How far down a header is looked for, past titles and notes.
const HEADER_ROWS: usize = 50;
/// Ignoring one of these as an extra column would time the wrong layout.
const ALIASES: [(&str, &[&str]); 3] = [
    ("ta", &["transa", "transposea", "at", "atranspose", "atransposed"]),
    ("tb", &["transb", "transposeb", "bt", "btranspose", "btransposed"]),
    ("batch", &["batchsize", "batchcount", "batches"]),
];

/// The table's rows as cases of each of `texts`: a pattern, with any keys that all rows share.
pub fn read(path: &Path, texts: &[String]) -> Result<Vec<Case>> {
    if texts.is_empty() {
        return Err(Error::invalid("--shapes needs a pattern")
            .with_help(format!("write it as in `run matmul --shapes {}`", path.display())));
    }
    let bytes = SHAPES.read(path)?;
    let table = String::from_utf8_lossy(&to_utf8(&bytes)).replace("\r\n", "\n").replace('\r', "\n");
    let (mut cases, mut seen) = (Vec::new(), HashSet::new());
    for text in texts {
        let (name, shared) = text.split_once(':').unwrap_or((text, ""));
        let rows =
            rows_as_cases(&table, find(name)?, shared).map_err(|error| error.at(path.display()))?;
        cases.extend(rows.into_iter().filter(|case| seen.insert(case.to_string())));
    }
    Ok(cases)
}

/// The rows that hold something, each with its line.
fn rows(table: &str, delimiter: u8) -> impl Iterator<Item = (usize, StringRecord)> {
    let reader = ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .trim(Trim::All)
        .from_reader(table.as_bytes());
    let with_line = move |row: StringRecord| {
        // A row's position is where the one before it ended, so blank lines come after it.
        let position = row.position()?;
        let blank_lines =
            table[position.byte() as usize..].bytes().take_while(|byte| *byte == b'\n').count();
        Some((position.line() as usize + blank_lines, row))
    };
    reader
        .into_records()
        .map_while(Result::ok)
        .filter(|row| row.iter().any(|cell| !cell.is_empty()))
        .filter_map(with_line)
}

fn key_of(heading: &str, pattern: &Pattern) -> Option<&'static str> {
    let letters = |text: &str| text.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    let heading = letters(heading);
    let alias = ALIASES
        .iter()
        .find(|(_, aliases)| aliases.contains(&heading.as_str()))
        .map(|(key, _)| *key);
    pattern.key_names().find(|key| letters(key) == heading || alias == Some(key))
}

fn rows_as_cases(table: &str, pattern: &Pattern, shared: &str) -> Result<Vec<Case>> {
    let is_shared = |key: &str| {
        shared.split(',').any(|setting| setting.split('=').next().map(str::trim) == Some(key))
    };
    let needed: Vec<&str> = pattern
        .keys
        .iter()
        .filter(|key| key.1 == Kind::Size && !is_shared(key.0))
        .map(|key| key.0)
        .collect();
    let as_header = |(line, row): (usize, StringRecord)| {
        let mut keys: Vec<_> = row.iter().map(|heading| key_of(heading, pattern)).collect();
        if needed.iter().all(|key| keys.contains(&Some(key))) {
            // Beside m, n and k, a column called size is something else, such as bytes.
            keys.iter_mut()
                .for_each(|key| _ = key.take_if(|key| *key == "size" && !needed.is_empty()));
        } else if !keys.contains(&Some("size")) {
            return None;
        }
        keys.iter().any(Option::is_some).then_some((line, keys))
    };
    let headers = DELIMITERS.iter().filter_map(|delimiter| {
        Some((*delimiter, rows(table, *delimiter).take(HEADER_ROWS).find_map(as_header)?))
    });
    let (delimiter, (header_line, keys)) = headers
        .min_by_key(|(_, (line, keys))| (*line, usize::MAX - keys.len()))
        .ok_or_else(|| {
            Error::invalid(format!("no row names the columns {}", needed.join(", ")))
                .with_help(format!("start the table with the line `{}`", needed.join(",")))
        })?;
    if let Some(key) = keys
        .iter()
        .enumerate()
        .find_map(|(column, key)| key.filter(|_| keys[..column].contains(key)))
    {
        return Err(Error::invalid(format!("line {header_line}: two columns are called `{key}`"))
            .with_help("rename one"));
    }
    let mut cases = Vec::new();
    let is_data = |(line, row): &(usize, StringRecord)| {
        *line > header_line
            && !is_remark(&row[0], keys[0].is_some())
            && as_header((*line, row.clone())).is_none()
    };
    let mut totals = Totals::new(keys.iter().map(Option::is_some).collect());
    for (line, row) in
        rows(table, delimiter).filter(is_data).filter(|(_, row)| !totals.is_summary(row))
    {
        if row.iter().skip(keys.len()).any(|cell| !cell.is_empty()) {
            return Err(Error::invalid(format!(
                "line {line} has {} cells, and the header {}",
                row.len(),
                keys.len()
            ))
            .with_help("put a number such as 4,096 in quotes"));
        }
        let mut text = format!("{}:{shared}", pattern.name);
        for (column, key) in
            keys.iter().enumerate().filter_map(|(column, key)| Some((column, (*key)?)))
        {
            let value = value(row.get(column).unwrap_or_default(), key, pattern);
            text.extend(
                value
                    .map_err(|error| {
                        error.at(format!("line {line}, column {} ({key})", column + 1))
                    })?
                    .map(|value| format!(",{key}={value}")),
            );
        }
        cases.extend(
            parse_cases(&[text.replace(":,", ":")])
                .map_err(|error| error.at(format!("line {line}")))?,
        );
        if cases.len() > MAX_CASES {
            return Err(Error::invalid(format!("line {line}: the limit is {MAX_CASES} cases"))
                .with_help("split the table"));
        }
    }
    if cases.is_empty() {
        return Err(Error::invalid(format!("no shapes follow the header on line {header_line}"))
            .with_help("add a row for each"));
    }
    Ok(cases)
}

/// Whether a row that starts with this cell is a comment or a Markdown fence. A spreadsheet's
/// `#DIV/0!` and a label such as `#3` also start with `#`, and their rows must not vanish.
fn is_remark(cell: &str, is_key_column: bool) -> bool {
    let Some(rest) = cell.strip_prefix('#') else { return cell.starts_with("```") };
    let is_error = rest == "N/A"
        || (rest.ends_with(['!', '?']) && !rest.contains(|c: char| c.is_lowercase() || c == ' '));
    !is_error && (is_key_column || rest.parse::<u64>().is_err())
}

/// A cell as the command line spells it, or `None` to take the default.
fn value(cell: &str, key: &str, pattern: &Pattern) -> Result<Option<String>> {
    let cell =
        cell.trim_matches(|c: char| c == '"' || c == '\'' || c.is_whitespace()).to_lowercase();
    let kind = pattern.keys.iter().find(|known| known.0 == key).map_or(Kind::Size, |known| known.1);
    let refuse = |need: &str| Error::invalid(format!("`{cell}` is not {need}"));
    Ok(Some(match kind {
        Kind::Size if cell.is_empty() && key != "dtype" => {
            return Err(Error::invalid("the cell is empty")
                .with_help("fill it in, or start the line with #"));
        }
        _ if cell.is_empty() => return Ok(None),
        Kind::Format => cell,
        _ if key == "dtype" => {
            cell.replace("float", "f").replace("fp", "f").parse::<kernelmark::DType>()?.to_string()
        }
        Kind::Flag => match cell.as_str() {
            "1" | "1.0" | "true" | "t" | "yes" | "y" => "1".to_owned(),
            "0" | "0.0" | "false" | "f" | "no" | "n" => "0".to_owned(),
            _ => {
                return Err(
                    refuse("true or false").with_help("write 1, true or T; or 0, false or N")
                );
            }
        },
        Kind::Number(_) => {
            cell.replace(',', ".").parse::<f64>().map_err(|_| refuse("a number"))?.to_string()
        }
        _ => whole_number(&cell)
            .ok_or_else(|| {
                refuse("plainly a whole number above 0")
                    .with_help("write it with digits only, such as 4096")
            })?
            .to_string(),
    }))
}

/// Reads `4096`, `4096.0`, `4,096`, `4 096` and `4.096e3`. `4.000` could be 4 or 4,000, and is refused.
fn whole_number(cell: &str) -> Option<u64> {
    let (digits, decimals) = match cell.rsplit_once(['.', ',']) {
        _ if cell.contains('e') => {
            return cell
                .replace(',', ".")
                .parse::<f64>()
                .ok()
                .filter(|n| n.fract() == 0.0 && *n >= 1.0)
                .map(|n| n as u64);
        }
        Some((digits, decimals))
            if decimals.len() != 3
                || (digits.len() > 3 && digits.bytes().all(|byte| byte.is_ascii_digit())) =>
        {
            (digits, decimals)
        }
        Some(_) if cell.matches('.').count() == 1 => return None,
        _ => (cell, ""),
    };
    let groups: Vec<&str> =
        digits.split([',', '.', '\'', '’', '_', ' ', '\u{a0}', '\u{202f}']).collect();
    let is_grouped = groups.len() == 1
        || (groups[0].len() <= 3 && groups[1..].iter().all(|group| group.len() == 3));
    groups
        .concat()
        .parse()
        .ok()
        .filter(|number| is_grouped && *number > 0 && decimals.bytes().all(|byte| byte == b'0'))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cases(table: &str, shared: &str) -> Result<Vec<String>> {
        Ok(rows_as_cases(table, find("matmul")?, shared)?.iter().map(ToString::to_string).collect())
    }

    #[test]
    fn ordinary_variants_give_the_same_cases() {
        for table in [
            "m,n,k,ta\n4096,2,3,true\n",
            "```csv\nno.,m,n,k,ta\n#1,4096,2,3,1\n```\n",
            "Our shapes\n\nNote;K;N;M;Trans A\n;;;;\nfirst;3;2;4 096;T\n",
            "m\tn\tk\tta\ttb\n4096.0\t2,00\t3\t1\t\n# old: 1 2 3\n",
            "layer,m,n,k,ta\nsum,4096,2,3,1\n**Total:**,4096,2,3,\nGrand total,,,,\n",
            "m,n,k,ta\n4096,2,3,1\nTOTAL,2,3,1\n",
            "m, n, k, ta, size\n\"4,096\", 2, 3, yes, 12 MB\nm,n,k,ta,size\n",
        ] {
            assert_eq!(cases(table, "").unwrap(), ["matmul:m=4096,n=2,k=3,ta=1"], "{table}");
        }
    }

    #[test]
    fn a_sum_or_a_mean_is_a_shape_only_if_its_numbers_are_its_own() {
        let table =
            "op,m,n,k\ntotal_proj,2,2,2\nmean,4,4,5\nSum,6,6,7\nAverage,3,3,3.5\nsum,9,9,9\n";
        assert_eq!(
            cases(table, "").unwrap(),
            ["matmul:m=2,n=2,k=2", "matmul:m=4,n=4,k=5", "matmul:m=9,n=9,k=9"]
        );
    }

    #[test]
    fn shared_keys_need_no_column() {
        assert_eq!(
            cases("n,k\n2,3\n", "m={1,8}").unwrap(),
            ["matmul:m=1,n=2,k=3", "matmul:m=8,n=2,k=3"]
        );
    }

    #[test]
    fn doubtful_cells_are_refused_with_their_place() {
        for (table, message) in [
            (
                "m,n,k\n\n\n1,4.000,3\n",
                "line 4, column 2 (n): `4.000` is not plainly a whole number above 0",
            ),
            (
                "m,n,k\n1,2.5,3\n",
                "line 2, column 2 (n): `2.5` is not plainly a whole number above 0",
            ),
            ("m,n,k\n1,4,096,3\n", "line 2 has 4 cells, and the header 3"),
            ("m,n,k\n1,2\n", "line 2, column 3 (k): the cell is empty"),
            (
                "m,n,k\n#DIV/0!,2,3\n",
                "line 2, column 1 (m): `#div/0!` is not plainly a whole number above 0",
            ),
            ("m,n,k,M\n", "line 1: two columns are called `m`"),
            ("1,2,3\n", "no row names the columns m, n, k"),
        ] {
            assert_eq!(cases(table, "").unwrap_err().message(), message);
        }
    }
}
