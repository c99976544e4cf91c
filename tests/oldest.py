"""Print a pin for the lowest allowed version of each dependency."""

import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"]
groups = project["dependencies"], extras["audio"], extras["image"], extras["test"]
for requirement in (name for group in groups for name in group if ">=" in name):
    print(requirement.replace(">=", "=="))
