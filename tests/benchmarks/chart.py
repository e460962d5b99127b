"""Draws the ratios in the first table of docs/performance.md, each beside its target."""

import re
from html import escape
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"
ROW = re.compile(
    r"^\| ([^…|][^|]*) \|[^|]*\| (Phoenix|MLflow|Langfuse)[^|]*\| \*\*([\d.]+)\*\* \| (\d+)", re.M
)
LEFT, WIDTH, LINE = 350, 380, 26

rows = ROW.findall((DOCS / "performance.md").read_text("utf-8"))
scale = WIDTH / max(float(value) for row in rows for value in row[2:])
shapes = ['<text x="10" y="22">Times better than the best peer. A tick is the target.</text>']
for number, (work, _, ratio, target) in enumerate(rows):
    y, bar, tick = 40 + number * LINE, float(ratio) * scale, LEFT + int(target) * scale
    colour = "#2f7d4f" if float(ratio) >= int(target) else "#c98a1b"
    shapes += [
        f'<text x="{LEFT - 10}" y="{y + 14}" text-anchor="end">{escape(work)}</text>',
        f'<rect x="{LEFT}" y="{y}" width="{bar:.0f}" height="18" fill="{colour}"/>',
        f'<rect x="{tick:.0f}" y="{y - 2}" width="2" height="22"/>',
        f'<text x="{LEFT + WIDTH + 15}" y="{y + 14}">{ratio}</text>',
    ]
size = f'width="{LEFT + WIDTH + 65}" height="{50 + len(rows) * LINE}"'
(DOCS / "images/ratios.svg").write_text(
    f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">\n'
    f'<rect {size} fill="white"/>\n' + "\n".join(shapes) + "\n</svg>\n",
    encoding="utf-8",
)
