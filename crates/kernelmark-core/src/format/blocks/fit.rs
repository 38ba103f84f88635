//! Choosing the scale and the codes of a group of values.

/// The value of the greatest magnitude, with its sign.
pub fn extreme(values: &[f32]) -> f32 {
    let (low, high) = span(values);
    if -low > high { low } else { high }
}

/// The least and the greatest value.
pub fn span(values: &[f32]) -> (f32, f32) {
    let widen = |(low, high): (f32, f32), value: &f32| {
        (if *value < low { *value } else { low }, if *value > high { *value } else { high })
    };
    values.iter().fold((f32::MAX, f32::MIN), widen)
}

/// Finds the nearest codes, from 0 to `most`, where a code stands for `least + code * step`.
pub fn codes(values: &[f32], least: f32, step: f32, most: u8, codes: &mut [u8]) {
    let per_step = if step == 0.0 { 0.0 } else { step.recip() };
    for (code, value) in codes.iter_mut().zip(values) {
        *code = (((value - least) * per_step + 0.5) as u8).min(most);
    }
}

/// The whole number of `unit`s that covers `value`, with its sign.
pub fn covering(value: f32, unit: f32) -> f32 {
    let units = if unit == 0.0 { 0.0 } else { value / unit };
    units.abs().ceil().copysign(units)
}

/// The places in `table` of the entries nearest to `values / scale`.
pub fn from_table(values: &[f32; 32], scale: f32, table: &[i8; 16]) -> [u8; 32] {
    let (mut codes, mut errors) = ([0; 32], [f32::INFINITY; 32]);
    for (place, entry) in (0..).zip(table) {
        for ((code, least), value) in codes.iter_mut().zip(&mut errors).zip(values) {
            let error = (scale * f32::from(*entry) - value).abs();
            (*code, *least) = if error < *least { (place, error) } else { (*code, *least) };
        }
    }
    codes
}
