//! TOML values that know their line.

use kernelmark_core::suggest::unknown;
use kernelmark_core::{Error, Result};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::files::expression::{Expression, Value};

/// TOML whose lines are those of the user's file.
pub(super) struct Document<'a> {
    pub file: &'a str,
    pub text: &'a str,
}

impl Document<'_> {
    pub fn place(&self, offset: usize) -> String {
        let before = &self.text.as_bytes()[..offset.min(self.text.trim_end().len())];
        format!("{}:{}", self.file, 1 + before.iter().filter(|byte| **byte == b'\n').count())
    }
}

#[derive(Clone, Copy)]
pub(super) struct Item<'a> {
    document: &'a Document<'a>,
    pub key: &'a str,
    offset: usize,
    value: &'a DeValue<'a>,
}

impl<'a> Item<'a> {
    pub fn root(document: &'a Document<'a>, value: &'a DeValue<'a>) -> Self {
        Self { document, key: "kernelmark", offset: 0, value }
    }

    pub fn place(self) -> String {
        self.document.place(self.offset)
    }

    /// Puts the file and line before an error's message.
    pub fn blame(self, error: Error) -> Error {
        error.at(self.place())
    }

    pub fn refuse(self, cause: impl Into<String>, help: impl Into<String>) -> Error {
        self.blame(Error::invalid(cause).with_help(help))
    }

    fn is_not(self, wanted: &str) -> Error {
        let cause = format!("`{}` cannot hold this {}", self.key, self.value.type_str());
        self.refuse(cause, format!("write {wanted}"))
    }

    pub fn string(self) -> Result<&'a str> {
        self.value.as_str().ok_or_else(|| self.is_not("a string, in quotes"))
    }

    pub fn is_list(self) -> bool {
        self.value.is_array()
    }

    /// The items of a list, or this alone.
    pub fn list(self) -> Vec<Self> {
        let item = |value: &'a Spanned<DeValue<'a>>| Self {
            offset: value.span().start,
            value: value.get_ref(),
            ..self
        };
        self.value.as_array().map_or(vec![self], |list| list.iter().map(item).collect())
    }

    /// A table's items, in the order written.
    pub fn entries(self) -> Result<Vec<Self>> {
        let table: &'a DeTable = self
            .value
            .as_table()
            .ok_or_else(|| self.is_not(&format!("keys under it, as in {}.NAME = …", self.key)))?;
        let mut entries: Vec<Self> = table
            .iter()
            .map(|(key, value)| Self {
                key: key.get_ref(),
                offset: key.span().start,
                value: value.get_ref(),
                ..self
            })
            .collect();
        entries.sort_by_key(|entry| entry.offset);
        Ok(entries)
    }

    /// A table that may have only these keys.
    pub fn table(self, keys: &[&str]) -> Result<Table<'a>> {
        let entries = self.entries()?;
        match entries.iter().find(|entry| !keys.contains(&entry.key)) {
            Some(stray) => Err(stray.blame(unknown("key", stray.key, keys))),
            None => Ok(Table { itself: self, entries }),
        }
    }

    /// A number, a boolean or a string.
    pub fn value(self) -> Result<Value> {
        let out_of_range =
            || self.refuse("this number is out of range", "use a finite one that fits 64 bits");
        match self.value {
            DeValue::Integer(whole) => i64::from_str_radix(whole.as_str(), whole.radix())
                .map(Value::Whole)
                .map_err(|_| out_of_range()),
            DeValue::Float(real) => {
                let real = real.as_str().parse().ok().filter(|real: &f64| real.is_finite());
                real.map(Value::Real).ok_or_else(out_of_range)
            }
            DeValue::Boolean(truth) => Ok(Value::Whole((*truth).into())),
            DeValue::String(text) => Ok(Value::Word(text.to_string())),
            _ => Err(self.is_not("a number, or a string in quotes")),
        }
    }

    pub fn expression(self) -> Result<Expression> {
        Expression::parse(&self.value()?.to_string(), &self.place())
    }

    pub fn expressions(self) -> Result<Vec<Expression>> {
        self.list().into_iter().map(Self::expression).collect()
    }

    pub fn parsed<T: std::str::FromStr<Err = Error>>(self) -> Result<T> {
        self.value()?.to_string().parse().map_err(|error| self.blame(error))
    }
}

pub(super) struct Table<'a> {
    pub itself: Item<'a>,
    entries: Vec<Item<'a>>,
}

impl<'a> Table<'a> {
    pub fn get(&self, key: &str) -> Option<Item<'a>> {
        self.entries.iter().find(|entry| entry.key == key).copied()
    }

    pub fn optional<T>(
        &self,
        key: &str,
        read: impl FnOnce(Item<'a>) -> Result<T>,
    ) -> Result<Option<T>> {
        self.get(key).map(read).transpose()
    }

    pub fn missing(&self, key: &str, example: &str) -> Error {
        self.itself
            .refuse(format!("`{key}` is missing"), format!("add it, as in {key} = {example}"))
    }
}
