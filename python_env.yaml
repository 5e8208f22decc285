# The environment that `mlflow run .` builds.
python: "3.11"
build_dependencies:
  - pip
dependencies:
  - -c constraints.txt
  - -e .[local]
