//! Copying weights, once, into the order that the microkernels read them in.

use super::gguf::{Block, WeightFormat};
use super::layout::Layout;
use super::method::{PANELS, Scheme};
use crate::half::to_f16;

#[derive(Clone, Copy)]
pub(super) enum Packing {
    /// Each lane holds so many bytes of consecutive terms.
    Floats { lane_bytes: usize },
    /// With the code of a weight of zero.
    Codes(Layout, u8),
}

/// Packs `rows` of `row_bytes`, which are at most a tile's width, into a `tile` of zeros. Outputs
/// that are left out have scales of zero.
pub(super) fn pack_tile(
    scheme: &Scheme,
    format: WeightFormat,
    rows: &[u8],
    row_bytes: usize,
    tile: &mut [u8],
) {
    let (lanes, panel_bytes) = (scheme.lanes, scheme.unit_bytes / PANELS);
    let mut block = Block::EMPTY;
    for (output, row) in rows.chunks(row_bytes).enumerate() {
        let panels = tile.chunks_mut(panel_bytes).skip(output / lanes).step_by(PANELS);
        let mut places = panels.map(|panel| Lane { panel, lanes, lane: output % lanes });
        match scheme.packing {
            Packing::Floats { lane_bytes } => {
                let size = format.block_bytes();
                for (unit, mut place) in row.chunks(scheme.terms * size).zip(places) {
                    place.put_floats(unit, size, lane_bytes);
                }
            }
            Packing::Codes(layout, zero) => {
                for bytes in row.chunks(format.block_bytes()) {
                    block.read(format, bytes);
                    for (first, mut place) in
                        (0..format.block_len()).step_by(layout.terms).zip(&mut places)
                    {
                        place.put_codes(layout, zero, &block.values[first..][..layout.terms]);
                        place.put_factors(layout, 0, block.scale, &block.scales[first / 16..]);
                        if layout.has_depths {
                            place.put_factors(layout, 1, block.depth, &block.depths[first / 16..]);
                        }
                    }
                }
            }
        }
    }
}

/// One output's share of one unit of a panel.
struct Lane<'a> {
    panel: &'a mut [u8],
    lanes: usize,
    lane: usize,
}

impl Lane<'_> {
    /// Writes this lane of the vector that starts `offset` bytes into each lane.
    #[inline]
    fn put<const N: usize>(&mut self, offset: usize, bytes: [u8; N]) {
        self.panel[offset * self.lanes + self.lane * N..][..N].copy_from_slice(&bytes);
    }

    fn put_floats(&mut self, unit: &[u8], size: usize, lane_bytes: usize) {
        for (offset, bytes) in (0..).step_by(lane_bytes).zip(unit.chunks(lane_bytes)) {
            match *bytes {
                [a, b, c, d] => self.put(offset, u32::from_le_bytes([a, b, c, d]).to_ne_bytes()),
                // The last of an odd number of terms, in a lane of two.
                [a, b] if lane_bytes > size => {
                    self.put(offset, u32::from_le_bytes([a, b, 0, 0]).to_ne_bytes());
                }
                _ => self.put(offset, u16::from_le_bytes([bytes[0], bytes[1]]).to_ne_bytes()),
            }
        }
    }

    fn put_codes(&mut self, layout: Layout, zero: u8, values: &[i8]) {
        let vectors = layout.vectors_for_16();
        for (sixteen, values) in values.as_chunks::<16>().0.iter().enumerate() {
            let codes = values.map(|value| value.cast_unsigned().wrapping_add(zero));
            let [a, b, c, d] =
                std::array::from_fn(|at| u32::from_ne_bytes(codes.as_chunks().0[at]));
            let top = |shift: u32| d << shift & 0xc0c0_c0c0;
            let words = match vectors {
                2 => [a | b << 4, c | d << 4, 0, 0],
                3 => [a | top(6), b | top(4), c | top(2), 0],
                _ => [a, b, c, d],
            };
            for (vector, word) in words[..vectors].iter().enumerate() {
                self.put(4 * (sixteen * vectors + vector), word.to_ne_bytes());
            }
        }
    }

    /// `multiples` has one for each 16 terms.
    fn put_factors(&mut self, layout: Layout, which: usize, shared: f32, multiples: &[i8]) {
        let start = layout.factors(which);
        if layout.is_compact {
            // It came from an f16, so this is exact.
            self.put(start, to_f16(shared).to_ne_bytes());
        }
        for group in 0..layout.groups() {
            let multiple = multiples[group * layout.group / 16];
            match (layout.is_compact, layout.groups()) {
                (false, _) => {
                    self.put(start + 4 * group, (shared * f32::from(multiple)).to_ne_bytes())
                }
                (true, 1) => {}
                (true, _) => self.put(start + 2 + group, multiple.to_ne_bytes()),
            }
        }
    }
}
