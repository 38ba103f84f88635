//! Records as people and other tools read them. Each format is a function of the merged record.

mod google;
mod html;
mod merge;
mod spreadsheet;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use clap::ValueEnum;
use clap::builder::PossibleValue;
use kernelmark::present::{MARKDOWN_SIGNATURE, markdown};
use kernelmark::record::{Record, replaceable};
use kernelmark::{BenchResult, Error, Result};

pub struct Report {
    pub record: Record,
    /// What a reader must know before trusting it, such as that a part is missing.
    pub notices: Vec<String>,
    pub title: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Html,
    Markdown,
    Csv,
    Record,
    GoogleBenchmark,
}

impl ValueEnum for Format {
    fn value_variants<'a>() -> &'a [Self] {
        &[Self::Html, Self::Markdown, Self::Csv, Self::Record, Self::GoogleBenchmark]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(match self {
            Self::Html => PossibleValue::new("html"),
            Self::Markdown => PossibleValue::new("markdown").alias("md"),
            Self::Csv => PossibleValue::new("csv"),
            Self::Record => PossibleValue::new("record").alias("json"),
            Self::GoogleBenchmark => PossibleValue::new("google-benchmark").alias("gbench"),
        })
    }
}

impl Format {
    /// The format that a file's name asks for.
    pub fn of(path: &Path) -> Result<Self> {
        let name = path.to_string_lossy().to_lowercase();
        let endings = [
            (".html", Self::Html),
            (".htm", Self::Html),
            (".md", Self::Markdown),
            (".csv", Self::Csv),
            (".gbench.json", Self::GoogleBenchmark),
            (".json", Self::Record),
        ];
        let found = endings.iter().find(|(ending, _)| name.ends_with(ending)).map(|it| it.1);
        found.or((name == "-").then_some(Self::Markdown)).ok_or_else(|| {
            Error::invalid(format!("the name {} does not tell a format", path.display()))
                .with_help("end it with .html, .md, .csv, .json or .gbench.json, or give --format")
        })
    }

    /// A report only ever replaces an empty file, or an earlier report of its own format.
    pub fn ensure_replaceable(self, path: &Path) -> Result<()> {
        let (signature, what) = match self {
            Self::Record => return replaceable(path).map(drop),
            Self::Html => (html::SIGNATURE, "page"),
            Self::Markdown => (MARKDOWN_SIGNATURE, "summary"),
            Self::Csv => (spreadsheet::SIGNATURE, "table"),
            Self::GoogleBenchmark => (google::SIGNATURE, "export for Google Benchmark"),
        };
        let mut start = Vec::new();
        let is_ours = path.is_file()
            && File::open(path).and_then(|file| file.take(256).read_to_end(&mut start)).is_ok()
            && (start.is_empty() || start.starts_with(signature.as_bytes()));
        if is_ours || !path.exists() {
            return Ok(());
        }
        Err(Error::invalid(format!("{} exists, and is not a kernelmark {what}", path.display()))
            .with_help("choose another file, or remove it first; `-` means standard output"))
    }

    pub fn render(self, report: &Report) -> Result<String> {
        Ok(match self {
            Self::Html => html::render(report)?,
            Self::Markdown => markdown(&report.record, &report.notices),
            Self::Csv => spreadsheet::render(&report.record),
            Self::Record => report.record.to_json(),
            Self::GoogleBenchmark => google::render(&report.record),
        })
    }
}

/// The keys that a result's case spells out, with their values.
fn keys(result: &BenchResult) -> impl Iterator<Item = (&str, &str)> {
    let keys = result.case.split_once(':').map_or("", |(_, keys)| keys);
    keys.split(',').filter_map(|setting| setting.split_once('='))
}

fn key<'a>(result: &'a BenchResult, name: &str) -> Option<&'a str> {
    keys(result).find(|(key, _)| *key == name).map(|(_, value)| value)
}
