"""Draws the ratios in the table of peers in docs/performance.md."""

import re
from html import escape
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"
ROW = re.compile(
    r"^\| ([^…|][^|]*) \|[^|]*\| (?:Phoenix|MLflow|Langfuse)[^|]*\| \*\*([\d.]+)\*\*", re.M
)
LEFT, WIDTH, LINE = 350, 380, 26

rows = ROW.findall((DOCS / "performance.md").read_text("utf-8"))
scale = WIDTH / max(float(ratio) for _, ratio in rows)
shapes = ['<text x="10" y="22">Times better than the best peer.</text>']
for number, (work, ratio) in enumerate(rows):
    y, bar = 40 + number * LINE, float(ratio) * scale
    shapes += [
        f'<text x="{LEFT - 10}" y="{y + 14}" text-anchor="end">{escape(work)}</text>',
        f'<rect x="{LEFT}" y="{y}" width="{bar:.0f}" height="18" fill="#2f7d4f"/>',
        f'<text x="{LEFT + WIDTH + 15}" y="{y + 14}">{ratio}</text>',
    ]
size = f'width="{LEFT + WIDTH + 65}" height="{50 + len(rows) * LINE}"'
(DOCS / "images/ratios.svg").write_text(
    f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">\n'
    f'<rect {size} fill="white"/>\n' + "\n".join(shapes) + "\n</svg>\n",
    encoding="utf-8",
)
