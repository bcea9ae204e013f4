site_name: jaxcorrl
strict: true
theme:
  name: readthedocs
  highlightjs: false # It would be fetched from the network. Pygments colours the code instead.
  navigation_depth: 2
extra_css: [style.css, code.css]
hooks: [docs/hooks.py]
exclude_docs: |
  hooks.py
  __pycache__
validation:
  anchors: warn
  omitted_files: warn
nav:
  - index.md
  - tutorial.md
  - Guides:
      - guides/models.md
      - guides/choosing.md
      - guides/attacks.md
      - guides/audit.md
      - guides/sweeps.md
      - guides/reading.md
      - guides/tuning.md
      - guides/extending.md
      - guides/features.md
      - guides/debugging.md
      - guides/python.md
      - guides/recipes.md
  - Reference:
      - reference/protocol.md
      - reference/models.md
      - reference/learners.md
      - reference/plain-learners.md
      - reference/robust-learners.md
      - reference/bandit-learners.md
      - reference/linear-learners.md
      - reference/estimators.md
      - reference/attacks.md
      - reference/audit.md
      - reference/sweeps.md
      - reference/statistics.md
      - reference/contracts.md
      - reference/engines.md
      - reference/devices.md
      - reference/command-line.md
      - reference/formats.md
      - reference/api.md
      - reference/references.md
  - Measurements:
      - claims/report.md
      - claims/published.md
      - measurements/defaults.md
      - measurements/robustness.md
      - measurements/intervals.md
      - measurements/speed.md
  - Contributing:
      - contributing.md
markdown_extensions:
  - pymdownx.arithmatex:
      generic: true
  - pymdownx.highlight
  - pymdownx.superfences:
      custom_fences: # A block marked "math" is a formula, as it is on GitHub.
        - name: math
          class: arithmatex
          format: !!python/object/apply:pymdownx.arithmatex.arithmatex_fenced_format
            kwds: { mode: generic }
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_source: false
            show_labels: false
            show_attribute_values: false
            show_if_no_docstring: true
            docstring_options:
              warnings: false # It cannot see that the fields of a Pytree are its arguments.
