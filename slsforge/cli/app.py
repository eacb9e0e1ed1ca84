"""The table of commands, and the one place where a user's mistake becomes a message."""

import sys
from collections.abc import Sequence

import typer

from slsforge.cli import catalog, design, diagnose, playground, plot, reproduce, run, study
from slsforge.core.errors import PartError

app = typer.Typer(
    help="Compose, run and study evolution strategies and EDAs.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("reproduce")(reproduce.reproduce)
app.command("list")(catalog.list_catalog)
app.command("show")(catalog.show)
app.command("diff")(catalog.diff)
app.command("run")(run.run)
app.command("plot")(plot.plot)
app.command("diagnose")(diagnose.diagnose)
app.command("study")(study.study)
app.command("design")(design.design)
app.command("playground")(playground.playground)


def main(arguments: Sequence[str] | None = None) -> None:
    try:
        app(arguments, prog_name="slsforge")
    except (ValueError, OSError, ImportError, PartError) as error:
        print(f"slsforge: {error}", *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
        sys.exit(2)
