"""A record as HTML for a notebook. Its text has the page's colour, so it suits dark themes."""

import math
from html import escape
from typing import Any

from . import _native

_GOOD, _BAD, _UNSURE = "#2a9d55", "#e5484d", "#b7860b"
_COLOURS = {
    **dict.fromkeys(("ok", "faster"), _GOOD),
    **dict.fromkeys(("unverified", "skipped", "inconclusive", "none"), _UNSURE),
    "equivalent": "inherit",
}
_LEFT = 'style="text-align:left;vertical-align:top"'


def _stressed(word: str, text: str) -> str:
    return f'<b style="color:{_COLOURS.get(word, _BAD)}">{escape(text)}</b>'


def _bar(median_ns: float | None, longest_ns: float) -> str:
    width = 120 * median_ns / longest_ns if median_ns else 0
    return f'<div style="width:{width:.0f}px;height:.8em;margin-top:.3em;background:#5b8def"></div>'


def _row(result: Any, cells: list[str], longest_ns: float) -> str:
    median, rate, ceiling, check, facts = cells
    remedy = f"help: {result['help']}" if result.get("help") else None
    lines = filter(None, (result["reason"], remedy, facts, *result.get("warnings", ())))
    shown = [escape(result["kernel"]), _stressed(result["status"], check), escape(median)]
    shown += [_bar(result["median_ns"], longest_ns), escape(rate), escape(ceiling)]
    row = "".join(f"<td {_LEFT}>{cell}</td>" for cell in shown)
    notes = escape("\n".join(lines))
    below = f'<td colspan="6" {_LEFT}><pre style="white-space:pre-wrap;margin:0">{notes}</pre></td>'
    return f"<tr>{row}</tr>" + (f"<tr>{below}</tr>" if notes else "")


def _interval(low: float, high: float) -> str:
    """The interval on a logarithmic axis, with a tick where the two kernels are equal."""
    reach = 1.2 * max(abs(math.log(low)), abs(math.log(high)), 0.01)
    left, right = (100 + 100 * math.log(bound) / reach for bound in (low, high))
    return (
        '<svg width="200" height="16" role="img" aria-label="the interval of the speed-up">'
        '<path d="M0 8H200M100 0V16" stroke="currentColor" opacity=".5"/>'
        f'<rect x="{left:.1f}" y="4" width="{max(right - left, 2):.1f}" height="8" '
        'fill="#5b8def"/></svg>'
    )


def draw(fields: Any, record: _native.Record) -> str:
    results = fields["results"]
    longest_ns = max(result["median_ns"] or 0 for result in results)
    titles = ("kernel", "check", *(("median", "", "rate", "ceiling") if longest_ns else ()))
    parts = [
        f"<div><code>{escape(results[0]['case'])}</code>",
        f" on {escape(results[0]['adapter'] or '')}<table>",
    ]
    parts.append(f"<tr>{''.join(f'<th {_LEFT}>{title}</th>' for title in titles)}</tr>")
    parts += [_row(*pair, longest_ns) for pair in zip(results, record.cells(), strict=True)]
    parts.append("</table>")
    for finding, (text, outlook) in zip(fields["comparisons"], record.findings(), strict=True):
        picture = _interval(*finding["interval"]) if finding["interval"] else ""
        parts.append(f"<p>{_stressed(finding['verdict'], text)} {picture}</p>")
        parts += [f"<p>{escape(it)}</p>" for it in (outlook, *finding.get("warnings", ())) if it]
    return "".join([*parts, "</div>"])
