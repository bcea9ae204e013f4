site_name: jaxcorrl
strict: true
theme: readthedocs
validation:
  anchors: warn
  omitted_files: warn
nav:
  - Concepts: index.md
  - Using it:
      - command-line.md
      - python.md
      - models.md
      - choosing.md
      - attacks.md
      - sweeps.md
      - reading.md
      - tuning.md
      - accelerators.md
      - extending.md
  - Methods:
      - algorithms.md
      - rivals.md
      - engines.md
  - Measurements:
      - claims/report.md
      - claims/published.md
      - results.md
      - performance.md
  - Reference:
      - formats.md
      - api.md
      - references.md
      - architecture.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_source: false
            show_if_no_docstring: true
            docstring_options:
              warnings: false # It cannot see that the fields of a Pytree are its arguments.
