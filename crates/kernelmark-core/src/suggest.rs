//! Errors for misspelt names.

use crate::Error;

/// The error for a `what` called `name` that is not among `known`, with the nearest that is.
pub fn unknown<S: AsRef<str>>(what: &str, name: &str, known: impl IntoIterator<Item = S>) -> Error {
    let known: Vec<S> = known.into_iter().collect();
    let known: Vec<&str> = known.iter().map(AsRef::as_ref).collect();
    let choices = known.join(", ");
    Error::invalid(format!("unknown {what} `{name}`")).with_help(match nearest(name, &known) {
        Some(near) => format!("did you mean `{near}`? The choices are: {choices}"),
        None => format!("the choices are: {choices}"),
    })
}

fn nearest<'a>(name: &str, known: &[&'a str]) -> Option<&'a str> {
    let name = name.to_lowercase();
    let (distance, best) =
        known.iter().map(|k| (edit_distance(&name, &k.to_lowercase()), *k)).min_by_key(|k| k.0)?;
    let is_near = distance < name.len() && distance <= (name.len() / 2).clamp(1, 3);
    let longer = || known.iter().copied().find(|k| name.len() > 1 && k.starts_with(&name));
    is_near.then_some(best).or_else(longer)
}

fn edit_distance(left: &str, right: &str) -> usize {
    let mut row: Vec<usize> = (0..=right.chars().count()).collect();
    for (i, l) in left.chars().enumerate() {
        let mut diagonal = std::mem::replace(&mut row[0], i + 1);
        for (j, r) in right.chars().enumerate() {
            let best = (diagonal + usize::from(l != r)).min(row[j] + 1).min(row[j + 1] + 1);
            diagonal = std::mem::replace(&mut row[j + 1], best);
        }
    }
    row[row.len() - 1]
}

#[cfg(test)]
mod tests {
    use super::nearest;

    #[test]
    fn suggests_only_what_is_near() {
        let known = ["matmul", "attention", "rows", "m"];
        assert_eq!(nearest("matmull", &known), Some("matmul"));
        assert_eq!(nearest("M", &known), Some("m"));
        assert_eq!(nearest("att", &known), Some("attention"));
        assert_eq!(nearest("conv2d", &known), None);
        assert_eq!(nearest("z", &known), None);
    }
}
