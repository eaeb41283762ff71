"""Print, as requirements, the lowest version of each dependency that pyproject.toml allows."""

import re
import tomllib
from pathlib import Path

EXTRAS = ("onnxruntime", "litert")  # the others are too large to install twice

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))["project"]
for requirement in project["dependencies"] + [
    each for extra in EXTRAS for each in project["optional-dependencies"][extra]
]:
    name, version = re.split(">=", requirement)
    print(f"{name}=={version}")
