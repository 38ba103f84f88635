//! Is my new saxpy right, is it faster than the old one, and how far is it from the limit?

fn old(alpha: f32, x: &[f32], y: &mut [f32]) {
    (0..y.len()).step_by(2).for_each(|i| y[i] += alpha * x[i]);
    (1..y.len()).step_by(2).for_each(|i| y[i] += alpha * x[i]);
}

fn new(alpha: f32, x: &[f32], y: &mut [f32]) {
    y.iter_mut().zip(x).for_each(|(y, x)| *y += alpha * x);
}

fn main() -> std::process::ExitCode {
    let mut bench = kernelmark::Bench::new();
    bench
        .case("saxpy:n={4096,1048576}")
        .kernel("old", |inputs, out| old(2.0, inputs[0], out))
        .kernel("new", |inputs, out| new(2.0, inputs[0], out));
    bench.run()
}
