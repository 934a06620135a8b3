# conda env create -f environment.yml
# The libraries come from pip, as pyproject.toml lists them: conda-forge's xgboost would collide with xgboost-cpu.
name: gptools
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11,<3.14
  - pip
  - pip:
      - -e .[test]
