//! Loops that run the instructions of one [`Arithmetic`] flat out.

use std::hint::black_box;

use super::Arithmetic;
use crate::Engine;
use crate::simd::words::{Words, with_words};

const CHAINS: usize = 12;

impl Engine {
    /// As [`Engine::burn_fma`], with the fastest instructions that [`Engine::linear`] has for this
    /// arithmetic. For bf16 those are the matrix units, if there are any.
    pub fn burn(&mut self, arithmetic: Arithmetic, rounds: u64) -> u64 {
        let (isa, threads) = (self.isa(), self.threads());
        let mut on_every_thread = |burn: &(dyn Fn() + Sync), per_round: u64| {
            self.team.run(threads, |_, _| burn());
            rounds.saturating_mul(per_round * threads as u64)
        };
        #[cfg(target_arch = "x86_64")]
        if arithmetic == Arithmetic::Bf16 && isa == crate::Isa::Avx512 {
            use super::{amx, bf16};
            if amx::is_available() {
                // SAFETY: it is available.
                return on_every_thread(
                    &|| unsafe { amx::burn(rounds) },
                    amx::OPERATIONS_PER_ROUND,
                );
            }
            if bf16::is_available() {
                // SAFETY: it is available.
                return on_every_thread(
                    &|| unsafe { bf16::burn(rounds) },
                    bf16::OPERATIONS_PER_ROUND,
                );
            }
        }
        if arithmetic != Arithmetic::Int8 {
            return self.burn_fma(rounds);
        }
        with_words!(isa, |words| on_every_thread(&|| burn_dots(words, rounds), per_round(words)))
    }
}

fn per_round<W: Words>(_: W) -> u64 {
    (2 * 4 * W::LANES * CHAINS) as u64
}

fn burn_dots<W: Words>(w: W, rounds: u64) {
    w.vectorize(
        #[inline(always)]
        move || {
            let (x, mut chains) = black_box((w.splat(0x0101_0101), [w.splat(0); CHAINS]));
            for _ in 0..rounds {
                // A product of constants would be taken out of the loop.
                for at in 0..CHAINS {
                    chains[at] = w.dot(4, chains[at], chains[(at + 1) % CHAINS], x);
                }
            }
            black_box(chains);
        },
    );
}
