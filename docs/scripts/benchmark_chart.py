"""Draws docs/benchmarks.svg from the first table of docs/benchmarks.md."""

import math
import re
from html import escape
from pathlib import Path

DOCS = Path(__file__).parents[1]
ROW, LEFT, DECADE = 26, 500, 80


def bar(number, work, peer, ratio):
    top, length = ROW * number + 8, DECADE * math.log10(float(ratio.replace(",", "")))
    return (
        f'<text x="{LEFT - 8}" y="{top + 13}" text-anchor="end">{escape(work)} ({escape(peer)})</text>'
        f'<rect x="{LEFT}" y="{top}" width="{length:.0f}" height="18" fill="#2a6fb0"/>'
        f'<text x="{LEFT + length + 6:.0f}" y="{top + 13}">{ratio}x</text>'
    )


if __name__ == "__main__":
    table = (DOCS / "benchmarks.md").read_text().split("\n## ")[1]
    rows = re.findall(r"^\| (.+?) \| .+? \| (.+?) [\d.]+ \S+ \| ([\d,.]+)x \|", table, re.MULTILINE)
    height = ROW * len(rows) + 36
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 820 {height}" font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        *(bar(number, *row) for number, row in enumerate(rows)),
        f'<text x="{LEFT}" y="{height - 10}" fill="#666">Times faster than the peer, on a log scale from 1x</text>',
        "</svg>\n",
    ]
    (DOCS / "benchmarks.svg").write_text("\n".join(parts))
