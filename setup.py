"""The C extension. All else about the package is in pyproject.toml."""

import os
import runpy
import sysconfig

import pyarrow
from setuptools import Extension, setup

sources = runpy.run_path("src/maponce/_arrow/codec/sources.py")
files = list(map(os.fspath, sources["source_files"]()))
has_gil = not sysconfig.get_config_var("Py_GIL_DISABLED")  # the C code relies on it

# Not the stable ABI: with a call for each item of a list, tokens took twice as long to convert.
extension = Extension(
    "maponce._arrow.codec._extension",
    sources=[file for file in files if file.endswith(".c")],
    depends=files,
    include_dirs=[pyarrow.get_include()],  # for its copy of xxhash.h
    define_macros=[("SOURCE_DIGEST", sources["source_digest"]())],
    extra_compile_args=[] if os.name == "nt" else ["-O3", "-fno-plt", "-fvisibility=hidden"],
    optional=True,  # without a compiler, the twin in Python is used
)
setup(
    ext_modules=[extension] if has_gil else [],
    options={"build_ext": {"force": True}},  # file times are no proof that a build is current
)
