//! Finding the size at which a kernel takes a given time. The time per element grows tenfold as the
//! data leaves the caches, so it has to be measured near that size.

/// A time is scaled from a measured one that is within this factor.
const NEAR: f64 = 2.0;
const MOST_PILOTS: usize = 5;

/// What one kernel has been seen to take on this machine.
#[derive(Default)]
pub struct Sizing {
    /// A call's nanoseconds, and its elements or multiply-adds.
    seen: Vec<(f64, f64)>,
}

impl Sizing {
    pub fn note(&mut self, units: f64, call_ns: f64) {
        self.seen.push((call_ns, units));
    }

    /// The units of work that take about `call_ns`. `pilot` times a call on so many.
    pub fn units(&mut self, call_ns: f64, mut pilot: impl FnMut(f64) -> f64) -> f64 {
        /// Few kernels are slower, so the first pilot is not a long one.
        const FIRST_GUESS_NS: f64 = 1.0;
        let distance = |seen_ns: f64| (seen_ns / call_ns).ln().abs();
        for pilots in 0.. {
            let nearest = self.seen.iter().min_by(|a, b| distance(a.0).total_cmp(&distance(b.0)));
            let units = match nearest {
                Some((ns, units)) if distance(*ns) < NEAR.ln() || pilots == MOST_PILOTS => {
                    return units * call_ns / ns;
                }
                Some((ns, units)) => units * call_ns / ns,
                None => call_ns / FIRST_GUESS_NS,
            };
            self.note(units, pilot(units));
        }
        unreachable!("the pilots are counted")
    }
}
