//! A wrong output, drawn so that a bad edge or tile shows.

use std::fmt::Write;

use kernelmark::record::ErrorMap;

use super::markup::{Html, html};

/// The class of each shade, the signs of the cells that get it, and what it means.
const SHADES: [(&str, &str, &str); 4] = [
    ("all", "9", "all or nearly all wrong"),
    ("many", "345678", "many wrong"),
    ("few", "12", "a few wrong"),
    ("unseen", "?", "not compared"),
];
/// A record that was edited may hold any number.
const MOST_CELLS: usize = 256;

pub fn figure(map: &ErrorMap) -> Html {
    let rows: Vec<&[u8]> = map
        .cells
        .iter()
        .take(MOST_CELLS)
        .map(|row| &row.as_bytes()[..row.len().min(MOST_CELLS)])
        .collect();
    let (down, across) =
        (rows.len().max(1), rows.iter().map(|row| row.len()).max().unwrap_or(0).max(1));
    let (mut paths, mut legend) = (Html::default(), html!("<li><i class='right'></i>right</li>"));
    for (class, signs, meaning) in SHADES {
        let outline = outline(&rows, signs.as_bytes());
        if !outline.is_empty() {
            paths.push(html!("<path class='{}' d='{}'/>", class, outline));
            legend.push(html!("<li><i class='{}'></i>{}</li>", class, meaning));
        }
    }
    let ([height, width], [cell_height, cell_width]) = (map.size, map.cell);
    let cell =
        (map.cell != [1, 1]).then(|| format!("; a cell is {cell_height} × {cell_width} values"));
    let last = |side: usize, noun: &str| {
        (side > 1).then(|| html!("<span>{} 0</span><span>{}</span>", noun, side - 1))
    };
    // A long thin output keeps its direction, but stays thick enough to see.
    let ratio = (width as f64 / height.max(1) as f64).clamp(0.6, 10.0);
    html!(
        "<figure class='error-map'><figcaption>Where <code>{}</code> is wrong <span>{} × {}{}</span></figcaption>\
         <div class='chart'><small class='across'>{}</small><small class='down'>{}</small>\
         <svg viewBox='0 0 {} {}' preserveAspectRatio='none' style='aspect-ratio:{}' role='img' \
         aria-label='A map of the wrong values, which the text above describes'>{}</svg></div>\
         <ul class='legend'>{}</ul></figure>",
        map.tensor,
        height,
        width,
        cell,
        last(width, if height > 1 { "column" } else { "element" }),
        last(height, "row"),
        across,
        down,
        ratio,
        paths,
        legend
    )
}

/// A rectangle for each run of cells that have one of these signs.
fn outline(rows: &[&[u8]], signs: &[u8]) -> String {
    let mut path = String::new();
    for (y, row) in rows.iter().enumerate() {
        let mut x = 0;
        for run in row.chunk_by(|a, b| signs.contains(a) == signs.contains(b)) {
            if signs.contains(&run[0]) {
                _ = write!(path, "M{x} {y}h{0}v1h-{0}z", run.len());
            }
            x += run.len();
        }
    }
    path
}
