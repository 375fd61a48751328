site_name: polars-imb
site_description: Judge classifiers on imbalanced data, inside Polars.
use_directory_urls: false # so that the built site also opens from disk

nav:
  - Start: index.md
  - How good is the model?:
      - labels.md
      - probabilities.md
      - uncertainty.md
  - Which rows should I flag?:
      - thresholds.md
      - capacity.md
  - Where does it fail?:
      - fairness.md
      - monitoring.md
      - weak-segments.md
  - How do I fit it in?:
      - charts.md
      - scikit-learn.md
      - vdm.md
      - scale.md
      - imbalanced-learn.md
  - What exactly does it compute?:
      - metrics.md
      - rules.md
  - Reference:
      - reference/tables.md
      - reference/expressions.md
      - reference/vdm.md
      - reference/plot.md
      - reference/sklearn.md
      - reference/arrays.md
      - reference/dask.md
  - How is it built?:
      - performance.md
      - architecture.md

exclude_docs: |
  *.py
  __pycache__/

validation:
  anchors: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

watch: [polars_imb]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [docs/reference/completed.py]
            docstring_style: numpy
            docstring_options:
              warn_missing_types: false
            docstring_section_style: list
            filters: public
            members_order: source
            separate_signature: true
            line_length: 80
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
