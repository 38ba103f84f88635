//! A Hugging Face `config.json`.

use std::path::{Path, PathBuf};

use kernelmark::{Error, Result};
use kernelmark_core::input::MODEL_CONFIG;
use kernelmark_core::text::to_utf8;
use serde_json::{Map, Value};

/// Far past any real size, and small enough that the product of three cannot overflow.
pub const MAX_SIZE: u64 = 1 << 21;

pub struct Config(Map<String, Value>);

/// The config that `path` names: itself, or the one in that folder.
pub fn locate(path: &Path) -> PathBuf {
    if path.is_dir() { path.join("config.json") } else { path.to_owned() }
}

/// The file's name or, if that is the usual one, its folder's.
pub fn model_name(file: &Path) -> String {
    let file = std::path::absolute(file).unwrap_or_else(|_| file.to_owned());
    let names = || file.ancestors().filter_map(Path::file_name).map(|name| name.to_string_lossy());
    // The Hub's cache keeps it as models--OWNER--NAME/snapshots/COMMIT/config.json.
    let cached = names().find_map(|name| Some(name.strip_prefix("models--")?.replace("--", "/")));
    // One repository has a GGUF file for each choice of formats.
    let cached = cached.filter(|_| file.extension().is_none_or(|it| it != "gguf"));
    let own = names().find(|name| name != "config.json").unwrap_or_default();
    cached.unwrap_or_else(|| own.trim_end_matches(".json").trim_end_matches(".gguf").to_owned())
}

impl Config {
    pub fn read(file: &Path) -> Result<Self> {
        let remedy = "give a model's config.json, the folder that holds it, or a .gguf file";
        let config = MODEL_CONFIG
            .read(file)
            .and_then(|bytes| Self::parse(&bytes).map_err(|it| it.at(file.display())));
        config.map_err(|error| error.with_help(remedy))
    }

    pub fn of(keys: Map<String, Value>) -> Self {
        Self(keys)
    }

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        serde_json::from_slice(&to_utf8(bytes))
            .map(Self)
            .map_err(|error| Error::invalid("it is not a JSON object").because(error))
    }

    /// A key that is null counts as absent.
    fn get(&self, key: &str) -> Option<&Value> {
        self.0.get(key).filter(|value| !value.is_null())
    }

    pub fn is_null(&self, key: &str) -> bool {
        self.0.get(key).is_some_and(Value::is_null)
    }

    pub fn section(&self, key: &str) -> Option<Self> {
        self.get(key)?.as_object().cloned().map(Self)
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.get(key)?.as_str().map(str::trim)
    }

    pub fn texts(&self, key: &str) -> Option<Vec<&str>> {
        self.get(key)?.as_array()?.iter().map(Value::as_str).collect()
    }

    /// The whole numbers in a list, which may be absent.
    pub fn indices(&self, key: &str) -> Vec<u64> {
        let list = self.get(key).and_then(Value::as_array);
        list.into_iter().flatten().filter_map(Value::as_u64).collect()
    }

    pub fn is_set(&self, key: &str) -> bool {
        self.get(key).is_some_and(|value| *value == true)
    }

    pub fn number(&self, key: &str) -> Result<Option<f64>> {
        let Some(value) = self.get(key) else { return Ok(None) };
        let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok());
        number.filter(|number| number.is_finite() && *number >= 0.0).map(Some).ok_or_else(|| {
            Error::invalid(format!("`{key}` is {value}"))
                .with_help("make it a number, zero or more")
        })
    }

    pub fn optional_size(&self, key: &str) -> Result<Option<u64>> {
        let Some(value) = self.get(key) else { return Ok(None) };
        let is_size = |size: &f64| size.fract() == 0.0 && (1.0..=MAX_SIZE as f64).contains(size);
        let size = self.number(key).ok().flatten().filter(is_size);
        size.map(|size| Some(size as u64)).ok_or_else(|| {
            Error::invalid(format!("`{key}` is {value}"))
                .with_help(format!("make it a whole number from 1 to {MAX_SIZE}"))
        })
    }

    /// The first of `keys` that is there. Transformers lets several spellings stand for one size.
    pub fn size(&self, keys: &[&str]) -> Result<u64> {
        let found = keys.iter().find_map(|key| self.optional_size(key).transpose());
        found.unwrap_or_else(|| {
            Err(Error::invalid(format!("`{}` is missing", keys[0]))
                .with_help("add it, or copy the config from the model again"))
        })
    }

    /// A height and width, given as one number or as two.
    pub fn sides(&self, key: &str, default: u64) -> Result<[u64; 2]> {
        let side =
            |value: &Value| Self(Map::from_iter([(key.to_owned(), value.clone())])).size(&[key]);
        match self.get(key) {
            None => Ok([default; 2]),
            Some(Value::Array(sides)) if sides.len() == 2 => {
                Ok([side(&sides[0])?, side(&sides[1])?])
            }
            Some(value) => side(value).map(|side| [side; 2]),
        }
    }

    /// The outputs of a classifier.
    pub fn labels(&self) -> Result<u64> {
        let named = self.get("id2label").and_then(Value::as_object).map(|names| names.len() as u64);
        Ok(named.filter(|count| *count > 0).or(self.optional_size("num_labels")?).unwrap_or(2))
    }

    /// Fills in the sizes that the file leaves to its architecture's class.
    pub fn with_defaults(mut self, defaults: &[(&str, u64)]) -> Self {
        for (key, value) in defaults {
            self.0.entry(*key).or_insert((*value).into());
        }
        self
    }
}
