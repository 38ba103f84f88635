//! The shape of an attention call.

use crate::Error;
use crate::error::{expect, product};

/// The sizes and settings of `softmax(scale·Q·Kᵀ)·V`.
///
/// The query and the output are dense `[heads, q_len, dim]`, and the key and the value are dense
/// `[kv_heads, kv_len, dim]`. For a batch, multiply both numbers of heads by its size.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct AttentionOptions {
    /// Query heads.
    pub heads: usize,
    /// Key and value heads, a divisor of `heads`. Consecutive query heads share one.
    pub kv_heads: usize,
    /// Queries in each head.
    pub q_len: usize,
    /// Keys in each head.
    pub kv_len: usize,
    /// Floats in each query, key and value.
    pub dim: usize,
    /// Whether the last query sees every key and each earlier query one key fewer.
    pub causal: bool,
    /// The factor on the scores.
    pub scale: f32,
}

impl AttentionOptions {
    /// Unmasked attention with a key head for each query head, scaled by `1/√dim`.
    pub fn new(heads: usize, q_len: usize, kv_len: usize, dim: usize) -> Self {
        Self {
            heads,
            kv_heads: heads,
            q_len,
            kv_len,
            dim,
            causal: false,
            scale: 1.0 / (dim as f32).sqrt(),
        }
    }

    /// Sets the number of key and value heads.
    #[must_use]
    pub fn kv_heads(self, kv_heads: usize) -> Self {
        Self { kv_heads, ..self }
    }

    /// Sets whether queries are kept from later keys.
    #[must_use]
    pub fn causal(self, causal: bool) -> Self {
        Self { causal, ..self }
    }

    /// Sets the factor on the scores.
    #[must_use]
    pub fn scale(self, scale: f32) -> Self {
        Self { scale, ..self }
    }

    /// An element of the keys and values counts `per_element` in their lengths.
    pub(super) fn check(
        &self,
        [query, key, value, out]: [usize; 4],
        per_element: usize,
    ) -> Result<(), Error> {
        let query_len = product(&[self.heads, self.q_len, self.dim])?;
        let key_len = product(&[self.kv_heads, self.kv_len, self.dim, per_element])?;
        if !self.heads.is_multiple_of(self.kv_heads) {
            return Err(Error::InvalidShape("heads is not a multiple of kv_heads"));
        }
        if self.kv_len == 0 && self.q_len > 0 {
            return Err(Error::InvalidShape("attention needs at least one key"));
        }
        if self.causal && self.q_len > self.kv_len {
            return Err(Error::InvalidShape("causal attention cannot have more queries than keys"));
        }
        expect("the length of query", query, query_len)?;
        expect("the length of key", key, key_len)?;
        expect("the length of value", value, key_len)?;
        expect("the length of out", out, query_len)
    }

    /// How many keys a query sees. `row` counts on through consecutive heads.
    #[inline]
    pub(super) fn visible_keys(&self, row: usize) -> usize {
        if self.causal { self.kv_len - self.q_len + row % self.q_len + 1 } else { self.kv_len }
    }
}
