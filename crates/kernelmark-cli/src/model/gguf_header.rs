//! The header of a GGUF file: its metadata, and each tensor's shape and type.
//!
//! Every count in it is held to the bytes that are left and to a limit before it is used, so a cut or
//! absurd file is refused at once. `fuzz/` includes this file, so it uses no other of its crate.

use std::collections::BTreeMap;
use std::io::{self, Read};

use kernelmark::{DType, Error, Result};
use serde_json::{Map, Value};

pub const MAGIC: [u8; 4] = *b"GGUF";
/// The largest vocabularies, with their merges, take about 20 MiB.
const MAX_HEADER_BYTES: u64 = 128 << 20;
/// For keys and for tensors. The largest models have a few thousand tensors.
const MAX_ENTRIES: u64 = 1 << 16;
/// A longer text, such as a chat template, is skipped.
const MAX_NAME_BYTES: u64 = 1024;
const MAX_SIDES: u64 = 4;

const STRING: u32 = 8;
const ARRAY: u32 = 9;

pub struct Header {
    /// An array, of which only the length is kept, is a text such as `a list of 32`.
    pub metadata: Map<String, Value>,
    pub tensors: BTreeMap<String, TensorInfo>,
}

pub struct TensorInfo {
    /// Innermost first, which is the reverse of PyTorch's order.
    pub sides: Vec<u64>,
    pub ggml_type: u32,
    offset: u64,
}

impl TensorInfo {
    pub fn dtype(&self) -> Option<DType> {
        DType::ALL.iter().copied().find(|dtype| dtype.format().gguf == Some(self.ggml_type))
    }

    /// Where it ends in the file's data. A tensor of an unknown type has one byte at least.
    fn end(&self) -> Option<u64> {
        let elements = self.sides.iter().try_fold(1u64, |count, side| count.checked_mul(*side))?;
        let bytes = match self.dtype().map(DType::format) {
            Some(format) => {
                (elements / format.block_elements as u64).checked_mul(format.block_bytes as u64)?
            }
            None => elements.min(1),
        };
        self.offset.checked_add(bytes)
    }
}

fn damaged(cause: impl Into<String>) -> Error {
    Error::invalid(cause).with_help("the file is damaged; download or convert it again")
}

fn cut_short(has: u64, needs: u64) -> Error {
    Error::invalid(format!("it is cut short: it has {has} bytes, and needs at least {needs}"))
        .with_help("download or copy it again")
}

struct Reader<R> {
    source: R,
    position: u64,
    len: u64,
}

impl<R: Read> Reader<R> {
    /// Refuses to go `bytes` further if the file or the limit ends before that.
    fn ensure_room(&self, bytes: u64) -> Result<u64> {
        match self.position.saturating_add(bytes) {
            end if end > MAX_HEADER_BYTES => Err(damaged(format!(
                "at byte {}, its header claims to pass the limit of 128 MiB",
                self.position
            ))),
            end if end > self.len => Err(cut_short(self.len, end)),
            end => Ok(end),
        }
    }

    fn fill(&mut self, bytes: &mut [u8]) -> Result<()> {
        self.position = self.ensure_room(bytes.len() as u64)?;
        self.source.read_exact(bytes).map_err(cannot_read)
    }

    fn skip(&mut self, bytes: u64) -> Result<()> {
        self.position = self.ensure_room(bytes)?;
        let mut piece = [0; 256];
        (0..bytes).step_by(piece.len()).try_for_each(|done| {
            let len = (bytes - done).min(piece.len() as u64) as usize;
            self.source.read_exact(&mut piece[..len]).map_err(cannot_read)
        })
    }

    fn take<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.fill(&mut bytes).map(|()| bytes)
    }

    fn u32(&mut self) -> Result<u32> {
        self.take().map(u32::from_le_bytes)
    }

    fn u64(&mut self) -> Result<u64> {
        self.take().map(u64::from_le_bytes)
    }

    /// `None` if it is too long to be a name.
    fn text(&mut self) -> Result<Option<String>> {
        let len = self.u64()?;
        if len > MAX_NAME_BYTES {
            return self.skip(len).map(|()| None);
        }
        let mut bytes = vec![0; len as usize];
        self.fill(&mut bytes)?;
        // Names are printed, where a control character could garble the terminal.
        Ok(Some(String::from_utf8_lossy(&bytes).replace(char::is_control, " ")))
    }

    fn name(&mut self) -> Result<String> {
        let at = self.position;
        self.text()?.ok_or_else(|| {
            damaged(format!("the name at byte {at} is longer than the limit of {MAX_NAME_BYTES}"))
        })
    }

    fn value(&mut self) -> Result<Value> {
        Ok(match self.u32()? {
            0 => self.take().map(u8::from_le_bytes)?.into(),
            1 => self.take().map(i8::from_le_bytes)?.into(),
            2 => self.take().map(u16::from_le_bytes)?.into(),
            3 => self.take().map(i16::from_le_bytes)?.into(),
            4 => self.u32()?.into(),
            5 => self.take().map(i32::from_le_bytes)?.into(),
            // By way of its shortest spelling, so that an epsilon of 1e-5 stays 1e-5.
            6 => self.take().map(f32::from_le_bytes)?.to_string().parse::<f64>().ok().into(),
            7 => (self.take()? != [0]).into(),
            STRING => self.text()?.into(),
            ARRAY => format!("a list of {}", self.skip_array()?).into(),
            10 => self.u64()?.into(),
            11 => self.take().map(i64::from_le_bytes)?.into(),
            12 => self.take().map(f64::from_le_bytes)?.into(),
            kind => return Err(damaged(format!("its value has the unknown type {kind}"))),
        })
    }

    /// Returns its length.
    fn skip_array(&mut self) -> Result<u64> {
        let (kind, len) = (self.u32()?, self.u64()?);
        let bytes = len.saturating_mul(match kind {
            0 | 1 | 7 => 1,
            2 | 3 => 2,
            4..=6 => 4,
            STRING | 10..=12 => 8,
            _ => return Err(damaged(format!("a list cannot hold the type {kind}"))),
        });
        if kind != STRING {
            return self.skip(bytes).map(|()| len);
        }
        self.ensure_room(bytes)?;
        (0..len).try_for_each(|_| self.u64().and_then(|bytes| self.skip(bytes))).map(|()| len)
    }

    fn tensor(&mut self) -> Result<TensorInfo> {
        let count = within(self.u32()?.into(), MAX_SIDES, "sides")?;
        let sides = (0..count).map(|_| self.u64()).collect::<Result<_>>()?;
        Ok(TensorInfo { sides, ggml_type: self.u32()?, offset: self.u64()? })
    }
}

fn cannot_read(error: io::Error) -> Error {
    Error::invalid("cannot read it").because(error)
}

fn within(count: u64, most: u64, what: &str) -> Result<u64> {
    let refuse = || damaged(format!("it claims {count} {what}, and the limit is {most}"));
    (count <= most).then_some(count).ok_or_else(refuse)
}

impl Header {
    /// Reads no further than the header of a file of `len` bytes.
    pub fn read(source: impl Read, len: u64) -> Result<Self> {
        let mut reader = Reader { source, position: 0, len };
        if reader.take()? != MAGIC {
            return Err(Error::invalid("it does not start with `GGUF`")
                .with_help("if it is a Git LFS pointer or a web page, download the model itself"));
        }
        let version = reader.u32()?;
        if !matches!(version, 2 | 3) {
            let found = match version.swap_bytes() {
                1..=3 => "big-endian".to_owned(),
                _ => format!("of GGUF version {version}"),
            };
            return Err(Error::invalid(format!("it is {found}"))
                .with_help("kernelmark reads little-endian files of versions 2 and 3"));
        }
        let tensor_count = within(reader.u64()?, MAX_ENTRIES, "tensors")?;
        let mut header = Self { metadata: Map::new(), tensors: BTreeMap::new() };
        for _ in 0..within(reader.u64()?, MAX_ENTRIES, "keys")? {
            let key = reader.name()?;
            let value = reader.value().map_err(|error| error.at(format!("key `{key}`")))?;
            header.metadata.insert(key, value);
        }
        for _ in 0..tensor_count {
            let name = reader.name()?;
            let tensor = reader.tensor().map_err(|error| error.at(format!("tensor `{name}`")))?;
            if header.tensors.insert(name.clone(), tensor).is_some() {
                return Err(damaged(format!("two tensors are named `{name}`")));
            }
        }
        header.ensure_data_fits(reader.position, len).map(|()| header)
    }

    fn ensure_data_fits(&self, header_bytes: u64, len: u64) -> Result<()> {
        let alignment = self.metadata.get("general.alignment").map_or(Some(32), Value::as_u64);
        let start = alignment.and_then(|bytes| header_bytes.checked_next_multiple_of(bytes));
        let start = start.ok_or_else(|| damaged("`general.alignment` is not a size"))?;
        let mut needed = 0;
        for (name, tensor) in &self.tensors {
            let end = tensor.end().and_then(|end| end.checked_add(start));
            let refuse = || damaged(format!("the size of tensor `{name}` overflows"));
            needed = end.ok_or_else(refuse)?.max(needed);
        }
        if needed > len { Err(cut_short(len, needed)) } else { Ok(()) }
    }
}
