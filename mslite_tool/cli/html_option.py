"""`--html`, which several commands have."""

from pathlib import Path
from typing import Annotated

from typer import Option

from mslite_tool.errors import InputError

HtmlOption = Annotated[
    Path | None, Option("--html", metavar="FILE", help="Write the report as one self-contained page, to share.")
]


def check_html(html: Path | None, *others: Path | None) -> None:
    """`others` are the command's other outputs."""
    if html and (str(html) == "-" or html.resolve() in (each.resolve() for each in others if each)):
        raise InputError("--html needs a file of its own")
