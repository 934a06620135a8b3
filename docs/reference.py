"""Write the reference of every public function and class from the docstrings: python docs/reference.py [FOLDER]"""

import sys
from pathlib import Path
from types import ModuleType

import pdoc

import gptools

topics = [f"gptools.{name}" for name in dir(gptools) if isinstance(getattr(gptools, name), ModuleType)]
topics.remove("gptools.parallel")  # It is listed with the package's own names.
folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).with_name("reference")
pdoc.render.configure(docformat="numpy", show_source=False)
pdoc.pdoc("gptools", *topics, "gptools.mixed.reml", output_directory=folder)
print(f"Open {folder / 'index.html'}")
