use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn scope() -> Scope {
    [("n", "47"), ("TILE", "16"), ("eps", "1e-5"), ("dtype", "f16"), ("zero", "0")]
        .map(|(name, text)| (name.to_owned(), Value::of_text(text)))
        .into()
}

fn whole(text: &str) -> Result<i64> {
    Expression::parse(text, "k.c:3")?.whole(&scope())
}

#[test]
fn operators_bind_as_in_c() {
    for (text, value) in [
        ("ceil_div(n, TILE)", 3),
        ("ceil_div(-7, 2)", -3),
        ("2 + 3 * 4 - -1", 15),
        ("n - 7 - 10", 30),
        ("1 << 2 + 1", 8),
        ("1 < 2 << 1", 1),
        ("n / TILE * TILE + n % TILE", 47),
        ("min(n, TILE, 20) + max(1, 2)", 18),
        ("zero != 0 && n / zero > 1 || !zero", 1),
        ("dtype == 'f16' && eps < 1e-3", 1),
        (" 65_535 ", 65535),
    ] {
        assert_eq!(whole(text), Ok(value), "{text}");
    }
}

#[test]
fn a_real_is_divided_exactly() {
    let real = |text| Expression::parse(text, "").unwrap().real(&scope()).unwrap();
    assert_eq!([real("1 / TILE"), real("1 / sqrt(TILE)"), real("2 * eps")], [0.0625, 0.25, 2e-5]);
}

#[test]
fn mistakes_name_their_place_and_cause() {
    let (deep, long) = ("(".repeat(40) + "1", "1+".repeat(600) + "1");
    for (text, words) in [
        ("n / zero", "division by zero"),
        ("ceil_div(n, 0)", "division by zero"),
        ("1 << 63", "overflows"),
        ("9223372036854775807 + 1", "overflows"),
        ("99999999999999999999", "overflows"),
        ("TIEL", "did you mean `TILE`"),
        ("cdiv(n, 2)", "ceil_div"),
        ("min(n)", "give it 2"),
        ("eps", "f32:eps"),
        ("16u", "no suffix"),
        ("n = 2", "expected an operator"),
        ("dtype + 1", "not a number"),
        ("", "found the end"),
        (&deep, "limit of 32"),
        (&long, "limit of 1000"),
    ] {
        let error = whole(text).unwrap_err().to_string();
        assert!(error.starts_with("k.c:3: in `") && error.contains(words), "{error}");
    }
}

/// Text, with its value in 128 bits unless some step leaves 64 or divides by zero.
fn arithmetic() -> impl Strategy<Value = (String, Option<i128>)> {
    let leaf = prop_oneof![0..20i64, 0..i64::MAX].prop_map(|n| (n.to_string(), Some(n.into())));
    leaf.prop_recursive(5, 24, 2, |inner| {
        (inner.clone(), 0..6usize, inner).prop_map(|((left, a), operator, (right, b))| {
            let value = a.zip(b).and_then(|(a, b): (i128, i128)| {
                let ceiling = || (b != 0).then(|| -(-a * b.signum()).div_euclid(b.abs()));
                [
                    Some(a + b),
                    Some(a - b),
                    Some(a * b),
                    a.checked_div(b),
                    a.checked_rem(b),
                    ceiling(),
                ][operator]
            });
            let text = match "+-*/%".chars().nth(operator) {
                Some(operator) => format!("({left} {operator} {right})"),
                None => format!("ceil_div({left},{right})"),
            };
            (text, value.filter(|value| i64::try_from(*value).is_ok()))
        })
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_value_is_exact_or_an_error((text, value) in arithmetic()) {
        prop_assert_eq!(whole(&text).ok().map(i128::from), value);
    }

    #[test]
    fn any_text_is_read_or_refused_with_its_place(text in "([-+*/%<>=!&|(),' .é0-9]|n|min|1e){0,24}") {
        prop_assert!(whole(&text).err().is_none_or(|error| error.message().starts_with("k.c:3")));
    }
}
