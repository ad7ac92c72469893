"""Runs every benchmark, or the named ones, each in a process of its own. The output is Markdown."""

import subprocess
import sys

BENCHMARKS = [
    "core", "tables", "steps", "history", "evaluate", "cli", "stream", "sql", "spark", "trees", "onnx_graphs", "audit",
    "related", "quality", "forecast", "default_model", "large_fit", "quality_ebm", "decisions", "monitoring",
    "scorecard", "small_tables",
]  # fmt: skip

for name in sys.argv[1:] or BENCHMARKS:
    if name not in BENCHMARKS:
        sys.exit(f"There is no benchmark {name!r}. Choose from {', '.join(BENCHMARKS)}.")
    print(f"## {name}\n", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
