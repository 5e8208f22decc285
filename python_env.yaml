# The environment that `mlflow run .` builds, on the version of Python that runs MLflow.
build_dependencies:
  - pip
dependencies:
  - -c constraints.txt
  - -e .[local]
