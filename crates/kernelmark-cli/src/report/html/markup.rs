//! HTML in which whatever is not already markup is escaped, so that names stay text.

use std::borrow::Cow;
use std::fmt::{self, Write};

use kernelmark::present::plain;

#[derive(Clone, Default)]
pub struct Html(String);

/// As `format!`, with each argument escaped unless it is [`Html`].
macro_rules! html {
    ($template:literal $(, $argument:expr)* $(,)?) => {
        // Through `concat!`, a template cannot capture a variable, which would go unescaped.
        $crate::report::html::markup::Html::trusted(format!(
            concat!($template) $(, $crate::report::html::markup::Markup::markup(&$argument))*
        ))
    };
}
pub(super) use html;

impl Html {
    /// Only for the project's own text.
    pub fn trusted(markup: impl Into<String>) -> Self {
        Self(markup.into())
    }

    pub fn push(&mut self, more: impl Markup) {
        self.0 += &more.markup();
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn into_string(self) -> String {
        self.0
    }
}

impl FromIterator<Html> for Html {
    fn from_iter<T: IntoIterator<Item = Html>>(parts: T) -> Self {
        Self(parts.into_iter().map(|part| part.0).collect())
    }
}

pub trait Markup {
    fn markup(&self) -> Cow<'_, str>;
}

impl Markup for Html {
    fn markup(&self) -> Cow<'_, str> {
        Cow::Borrowed(&self.0)
    }
}

impl Markup for str {
    fn markup(&self) -> Cow<'_, str> {
        let mut escaped = String::with_capacity(self.len());
        for c in plain(self).chars() {
            match c {
                '<' | '>' | '&' | '"' | '\'' => _ = write!(escaped, "&#{};", u32::from(c)),
                _ => escaped.push(c),
            }
        }
        escaped.into()
    }
}

impl Markup for String {
    fn markup(&self) -> Cow<'_, str> {
        self.as_str().markup()
    }
}

impl Markup for usize {
    fn markup(&self) -> Cow<'_, str> {
        self.to_string().into()
    }
}

/// A coordinate. A browser reports an attribute that is not a number as an error.
impl Markup for f64 {
    fn markup(&self) -> Cow<'_, str> {
        let value = if self.is_nan() { 0.0 } else { self.clamp(-1e4, 1e4) };
        ((value * 100.0).round() / 100.0).to_string().into()
    }
}

impl<T: Markup + ?Sized> Markup for &T {
    fn markup(&self) -> Cow<'_, str> {
        (**self).markup()
    }
}

impl<T: Markup> Markup for Option<T> {
    fn markup(&self) -> Cow<'_, str> {
        self.as_ref().map(T::markup).unwrap_or_default()
    }
}

/// A case or kernel, which may break after its punctuation.
pub fn name(text: &str) -> Html {
    let parts: Vec<_> = text.split_inclusive([',', ':', '/']).map(str::markup).collect();
    html!("<code>{}</code>", Html(parts.join("<wbr>")))
}

/// A message of the terminal's as a sentence.
pub fn sentence(message: &str) -> Html {
    let first = message.split(' ').next().unwrap_or_default();
    // A file's or a kernel's name keeps its spelling.
    let is_word = !first.is_empty() && first.bytes().all(|byte| byte.is_ascii_lowercase());
    let (start, rest) = message.split_at(usize::from(is_word));
    let text = format!("{}{}.", start.to_uppercase(), rest.trim_end_matches('.'));
    let spans = text.split('`').enumerate().map(|(index, span)| match index % 2 {
        0 => html!("{}", span),
        _ => html!("<code>{}</code>", span),
    });
    spans.collect()
}

pub fn list<T: Markup>(class: &str, items: impl IntoIterator<Item = T>) -> Html {
    let items: Html = items.into_iter().map(|item| html!("<li>{}</li>", item)).collect();
    if items.is_empty() { items } else { html!("<ul class='{}'>{}</ul>", class, items) }
}

/// A table whose script shows only the first `shown` rows until asked for the rest. Each row is its
/// `<tr>`.
pub fn table(class: &str, heading: Html, rows: Vec<Html>, shown: usize) -> Html {
    streamed_table(class, heading, rows.into_iter(), shown)
}

/// The same, one row at a time. Holding tens of thousands of rows at once slows the allocator.
pub fn streamed_table(
    class: &str,
    heading: Html,
    rows: impl ExactSizeIterator<Item = Html>,
    shown: usize,
) -> Html {
    let is_long = rows.len() > shown + shown / 4;
    let fold = is_long.then(|| html!(" data-shown='{}'", shown));
    let start =
        html!("<table class='{}'{}><thead><tr>{}</tr></thead><tbody>", class, fold, heading);
    [start].into_iter().chain(rows).chain([html!("</tbody></table>")]).collect()
}

/// Each term that has a value, with that value.
pub fn facts<'a>(facts: impl IntoIterator<Item = (&'a str, Option<String>)>) -> Html {
    let known = facts.into_iter().filter_map(|(term, value)| {
        Some(html!("<dt>{}</dt><dd>{}</dd>", term, value.filter(|value| !value.is_empty())?))
    });
    html!("<dl>{}</dl>", known.collect::<Html>())
}

/// The parts of a line that are there, set apart by dots.
pub fn dotted<T: fmt::Display>(parts: impl IntoIterator<Item = Option<T>>) -> String {
    parts.into_iter().flatten().map(|part| part.to_string()).collect::<Vec<_>>().join(" · ")
}

#[cfg(test)]
mod tests {
    #[test]
    fn text_is_escaped_and_markup_is_not() {
        let inner = html!("<b title='{}'>{}</b>", "'\"", "<i>&\x1b");
        assert_eq!(
            html!("<p>{}{}</p>", inner, f64::NAN).into_string(),
            "<p><b title='&#39;&#34;'>&#60;i&#62;&#38;\u{fffd}</b>0</p>"
        );
    }
}
