site_name: foldwise
theme: readthedocs
markdown_extensions:
  - admonition
exclude_docs: scripts/
validation:
  omitted_files: warn
  anchors: warn
nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Fit a model:
      - command-line.md
      - notebooks.md
      - files.md
      - default-model.md
      - objectives.md
      - related.md
      - forecasting.md
      - scorecards.md
  - Trust and explain it:
      - report.md
      - leakage.md
      - audit.md
      - evaluation.md
      - explaining.md
  - Build features:
      - auto.md
      - discover.md
      - recipes.md
      - steps.md
      - cleaning.md
      - own-code.md
      - history.md
      - links.md
      - scikit-learn.md
      - step-authors.md
  - Ship and monitor:
      - deployment.md
      - sql.md
      - onnx.md
      - spark.md
      - monitoring.md
  - Reference:
      - glossary.md
      - api.md
      - commands.md
      - support.md
      - file-format.md
      - benchmarks.md
      - data.md
      - architecture.md
