//! Charts in SVG. Every place is a percentage, so a chart fits any width and its text keeps its size.

use kernelmark::BenchResult;
use kernelmark_core::units::time;

use super::axis::Axis;
use super::markup::{Html, dotted, html, list};

/// Six shapes, solid and then hollow, so that no series is known by its colour alone.
const SHAPES: [&str; 6] = [
    "M-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0",
    "M-3.6-3.6h7.2v7.2h-7.2z",
    "M0-4.8l4.6 8.2h-9.2z",
    "M0-5l5 5-5 5-5-5z",
    "M0 4.8l4.6-8.2h-9.2z",
    "M-1.5-4.5h3v3h3v3h-3v3h-3v-3h-3v-3h3z",
];
const STYLES: usize = 2 * SHAPES.len();
/// Past this many, marks are drawn small and faint.
const CROWD: usize = 150;

/// The shapes that the page's marks refer to.
pub fn definitions() -> Html {
    let shapes = SHAPES.iter().enumerate().map(|(index, path)| {
        html!(
            "<path id='m{}' d='{}'/><path id='n{}' d='{}' transform='scale(.55)'/>",
            index,
            path,
            index,
            path
        )
    });
    html!(
        "<svg class='definitions' aria-hidden='true'><defs>{}</defs></svg>",
        shapes.collect::<Html>()
    )
}

fn style_class(style: usize) -> String {
    let is_hollow = style % STYLES >= SHAPES.len();
    // A hollow shape takes another colour than its solid twin.
    let colour = (style + 3 * usize::from(is_hollow)) % SHAPES.len();
    format!("s{colour}{}", if is_hollow { " hollow" } else { "" })
}

pub struct Series<'a> {
    /// An empty one is left out of the legend.
    pub name: String,
    /// Which shape and colour. A name keeps its own on every chart.
    pub style: usize,
    pub points: Vec<(f64, f64, &'a BenchResult)>,
    pub is_joined: bool,
}

pub struct Plot {
    pub x: Axis,
    pub y: Axis,
    under: Html,
    notes: Html,
    marks: Html,
    legend: Vec<Html>,
}

impl Plot {
    pub fn new(x: Axis, y: Axis) -> Self {
        Self {
            x,
            y,
            under: Html::default(),
            notes: Html::default(),
            marks: Html::default(),
            legend: Vec::new(),
        }
    }

    /// Across and down.
    pub fn place(&self, x: f64, y: f64) -> (f64, f64) {
        (self.x.at(x), 100.0 - self.y.at(y))
    }

    pub fn line(&mut self, class: &str, from: (f64, f64), to: (f64, f64)) {
        let ((x1, y1), (x2, y2)) = (self.place(from.0, from.1), self.place(to.0, to.1));
        self.under.push(html!(
            "<line class='{}' x1='{}%' y1='{}%' x2='{}%' y2='{}%'/>",
            class,
            x1,
            y1,
            x2,
            y2
        ));
    }

    /// `content` with its origin at a point.
    pub fn note(&mut self, (x, y): (f64, f64), content: Html) {
        let (x, y) = self.place(x, y);
        self.notes.push(html!("<svg x='{}%' y='{}%'>{}</svg>", x, y, content));
    }

    pub fn draw(&mut self, mut all: Vec<Series>) {
        let is_crowded = all.iter().map(|series| series.points.len()).sum::<usize>() > CROWD;
        let has_too_many = all.len() > STYLES;
        if has_too_many || all.iter().any(|series| series.style >= STYLES) {
            let rest = all.split_off(if has_too_many { STYLES - 1 } else { all.len() });
            all.extend(has_too_many.then(|| Series {
                name: format!("{} others", rest.len()),
                points: rest.into_iter().flat_map(|series| series.points).collect(),
                style: 0,
                is_joined: false,
            }));
            all.iter_mut().enumerate().for_each(|(style, series)| series.style = style);
        }
        for series in all.iter().filter(|series| !series.points.is_empty()) {
            let (class, shape) = (style_class(series.style), series.style % SHAPES.len());
            for pair in series.points.windows(2).filter(|_| series.is_joined && !is_crowded) {
                self.line(&format!("join {class}"), (pair[0].0, pair[0].1), (pair[1].0, pair[1].1));
            }
            let marks = series.points.iter().map(|&(x, y, result)| {
                let (x, y) = self.place(x, y);
                let facts = [result.median_ns.map(time), result.rate(), result.share_of_ceiling()];
                html!(
                    "<a href='#{}' tabindex='-1'><use href='#{}{}' x='{}%' y='{}%'/><title>{}\n{}</title></a>",
                    result.id,
                    if is_crowded { "n" } else { "m" },
                    shape,
                    x,
                    y,
                    format!("{} {}", result.case, result.kernel),
                    dotted(facts)
                )
            });
            let crowd = is_crowded.then_some(" crowd");
            let marks =
                html!("<g class='marks {}{}'>{}</g>", class, crowd, marks.collect::<Html>());
            self.marks.push(marks);
            if series.name.is_empty() {
                continue;
            }
            self.legend.push(html!(
                "<svg class='marks {}' aria-hidden='true'><use href='#m{}' x='6' y='6'/></svg>{}",
                class,
                shape,
                series.name
            ));
        }
    }

    pub fn figure(self, class: &str, caption: Html, [x_title, y_title]: [&str; 2]) -> Html {
        let across = self.x.ticks().into_iter().map(|(x, label)| {
            html!("<line class='grid' x1='{}%' x2='{}%' y2='100%'/><text class='across' x='{}%' y='100%' dy='17'>{}</text>", x, x, x, label)
        });
        let up = self.y.ticks().into_iter().map(|(y, label)| {
            let y = 100.0 - y;
            html!("<line class='grid' x2='100%' y1='{}%' y2='{}%'/><text class='up' x='-7' y='{}%' dy='4'>{}</text>", y, y, y, label)
        });
        html!(
            "<figure class='{}'><figcaption>{}</figcaption><div class='y-title'>{}</div>\
             <div class='frame'><svg role='img' aria-label='{} against {}'>{}\
             <line class='base' x2='100%' y1='100%' y2='100%'/>{}{}{}</svg></div>\
             <div class='x-title'>{}</div>{}</figure>",
            class,
            caption,
            y_title,
            y_title,
            x_title,
            across.chain(up).collect::<Html>(),
            self.under,
            self.notes,
            self.marks,
            x_title,
            list("legend", self.legend)
        )
    }
}

/// An axis that the rows of a table share: its labels go in the heading, and its grid in each row.
pub struct Track {
    pub axis: Axis,
    grid: Html,
}

impl Track {
    pub fn new(axis: Axis) -> Self {
        let lines = axis.ticks().into_iter().map(|(x, _)| html!("M{} 0v1", x));
        let grid = html!(
            "<svg viewBox='0 0 100 1' preserveAspectRatio='none'><path class='grid' d='{}'/></svg>",
            lines.collect::<Html>()
        );
        Self { axis, grid }
    }

    pub fn heading(&self) -> Html {
        let labels =
            self.axis.ticks().into_iter().map(|(x, label)| {
                html!("<text class='across' x='{}%' y='70%'>{}</text>", x, label)
            });
        html!("<th class='track'><svg aria-hidden='true'>{}</svg></th>", labels.collect::<Html>())
    }

    /// A cell with a mark at `value`, on a bar from `low` to `high`, over `under`.
    pub fn cell(&self, class: &str, figures: Option<[f64; 3]>, shape: usize, under: &Html) -> Html {
        let mark = figures.map(|figures| {
            let [low, value, high] = figures.map(|figure| self.axis.at(figure));
            html!(
                "<g class='marks {}'><line class='range' x1='{}%' x2='{}%' y1='50%' y2='50%'/>\
                 <use href='#m{}' x='{}%' y='50%'/></g>",
                class,
                low,
                high,
                shape,
                value
            )
        });
        html!("<td class='track'><svg aria-hidden='true'>{}{}{}</svg></td>", self.grid, under, mark)
    }

    /// A line down a cell at `value`.
    pub fn rule(&self, value: f64) -> Html {
        let x = self.axis.at(value);
        html!("<line class='rule' x1='{}%' x2='{}%' y2='100%'/>", x, x)
    }
}

/// A result's lower quartile, median and upper quartile.
pub fn quartiles(result: &BenchResult) -> Option<[f64; 3]> {
    Some(result.measurement()?.quantiles_ns([0.25, 0.5, 0.75]))
}
