# conda env create -f environment.yml
# The libraries come from pip, as pyproject.toml lists them: conda-forge's xgboost would collide with xgboost-cpu.
name: gptools
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14  # Keras needs h5py, which has no build for 3.15 yet.
  - pip
  - pip:
      - -e .[test]
