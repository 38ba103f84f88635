//! One result's samples, as a distribution and in the order taken.

use std::fmt::Write;

use kernelmark::{BenchResult, Measurement};
use kernelmark_core::units::{count, time};

use super::markup::{Html, html};

/// The drawings' own units. CSS stretches them.
const WIDTH: usize = 96;
const HEIGHT: f64 = 30.0;

/// The times that the drawings span. One stall would squeeze all the rest into a single bar, so
/// samples far past the others are drawn at the edge.
struct Span {
    low: f64,
    high: f64,
}

impl Span {
    fn of(samples: &Measurement) -> Self {
        let [low, most, max] = samples.quantiles_ns([0.0, 0.9, 1.0]);
        Self { low, high: max.min(most + (2.0 * (most - low)).max(0.02 * low)) }
    }

    /// From 0 to 1.
    fn at(&self, ns: f64) -> f64 {
        if self.high > self.low {
            ((ns - self.low) / (self.high - self.low)).clamp(0.0, 1.0)
        } else {
            0.5
        }
    }
}

/// The two cells.
pub fn cells(result: &BenchResult, samples: &Measurement) -> Html {
    let span = Span::of(samples);
    let median = span.at(samples.median_ns());
    let beyond = (samples.max_ns() > span.high).then_some("≥ ");
    let throttled = result.gpu_peak.iter().flat_map(|peak| &peak.throttled_samples);
    let total = samples.samples_ns().len();
    let mut ticks: Vec<usize> =
        throttled.map(|index| (*index).min(total) * WIDTH / total).collect();
    ticks.dedup();
    let ticks: Html = ticks.into_iter().map(|x| html!("M{} 30v4", x)).collect();
    html!(
        "<td class='spark'><svg viewBox='0 0 96 30' preserveAspectRatio='none'><path class='bins' d='{}'/>\
         <path class='rule' d='M{} -2v34'/></svg><small><span>{}</span><span>{}{}</span></small></td>\
         <td class='spark'><svg viewBox='0 0 96 30' preserveAspectRatio='none'><path class='rule' d='M0 {}h96'/>\
         {}{}</svg><small><span>{}</span><span>max {}</span></small></td>",
        histogram(samples.samples_ns(), &span),
        median * WIDTH as f64,
        time(span.low),
        beyond,
        time(span.high),
        HEIGHT * (1.0 - median),
        trace(samples.samples_ns(), &span),
        (!ticks.is_empty()).then(|| html!("<path class='throttled' d='{}'/>", ticks)),
        count(total, "sample"),
        time(samples.max_ns())
    )
}

fn histogram(samples: &[f64], span: &Span) -> String {
    let mut bins = vec![0_usize; if samples.len() < 60 { 12 } else { 24 }];
    let (last, width) = (bins.len() - 1, WIDTH / bins.len());
    samples
        .iter()
        .for_each(|ns| bins[((span.at(*ns) * (last + 1) as f64) as usize).min(last)] += 1);
    let tallest = bins.iter().copied().max().unwrap_or(1) as f64;
    let mut path = "M0 30".to_owned();
    for count in bins {
        _ = write!(path, "V{}h{width}", (HEIGHT - (HEIGHT * count as f64 / tallest).ceil()) as i32);
    }
    path + "V30z"
}

/// A line through the samples. A long run is cut into stretches: the line then follows their
/// medians, over a band from the least of each to the greatest, which keeps every spike.
fn trace(samples: &[f64], span: &Span) -> Html {
    let (length, mut sorted) = (samples.len().div_ceil(WIDTH / 2), samples.to_vec());
    sorted.chunks_mut(length).for_each(|stretch| stretch.sort_unstable_by(f64::total_cmp));
    let stretches = sorted.chunks(length).enumerate();
    let step = WIDTH as f64 / (stretches.len().max(2) - 1) as f64;
    let add = |mut path: String, (index, ns): (usize, f64)| {
        let (x, y) = (index as f64 * step, HEIGHT * (1.0 - span.at(ns)));
        _ = write!(path, " {} {}", x.round() as i32, y.round() as i32);
        path
    };
    let greatest = stretches.clone().map(|(index, it)| (index, it[it.len() - 1]));
    let least = stretches.clone().map(|(index, it)| (index, it[0]));
    let medians =
        stretches.map(|(index, it)| (index, it[(it.len() - 1) / 2].midpoint(it[it.len() / 2])));
    let band = (length > 1).then(|| greatest.chain(least.rev()).fold(String::new(), add));
    html!(
        "{}<path class='trace' d='M{}h0'/>",
        band.map(|band| html!("<path class='band' d='M{}z'/>", band)),
        medians.fold(String::new(), add)
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_stall_in_a_long_run_shows_and_hides_nothing_else() {
        let mut times: Vec<f64> = (0..1000).map(|index| 100.0 + f64::from(index % 10)).collect();
        times[500] = 1e6;
        let span = Span::of(&Measurement::new(times.clone()).unwrap());
        assert!(span.low == 100.0 && span.high < 130.0);
        let drawing = trace(&times, &span).into_string();
        let (band, line) = drawing.split_once("trace").unwrap();
        assert!(band.contains(" 47 0 ") && !line.contains(" 47 0 "), "{drawing}");
        assert!(histogram(&times, &span).ends_with("V29h4V30z"));
    }
}
