"""The `fabopt` command. It imports a subcommand only to run it, so that help is instant."""

from importlib import import_module
from typing import Any

import click

from fabopt.cli.options import EXIT_INTERRUPTED
from fabopt.errors import InputError
from fabopt.inputs import sparing_inputs
from fabopt.interrupts import safely_interrupted
from fabopt.startup import collect_seldom

# Each name has a module in `commands`, whose click command or group is called `command`.
COMMANDS = {
    "solve": "Design the fabric of an instance, and prove the design.",
    "expand": "Grow an installed cluster: what to buy, and which cables move.",
    "compare": "Show two or more solutions side by side.",
    "study": "Solve an instance for many values of its fields: a row for each case.",
    "frontier": "Find the frontier of network cost against step time.",
    "place": "Place jobs on the free nodes of a built cluster, or repair a placement.",
    "audit": "Check the cabling of a built fabric, and rank the repairs by step time.",
    "fleet": "Show the job sizes in an sacct export, and the spans that the jobs had.",
    "verify": "Recheck a solution with no solver.",
    "predict": "Predict step times, memory or collectives for the rows of a table.",
    "calibrate": "Fit the time model to your own nccl-tests output or step times.",
    "export": "Write a solution as a list, a workbook or another tool's input.",
    "report": "Write a solution, a study or a frontier as one HTML page.",
    "catalog": "List the parts and model presets.",
    "init": "Write a starter instance.",
    "schema": "Print the JSON Schema of an instance file.",
}


class BadInput(click.ClickException):
    """Shown as a message, without a traceback."""

    exit_code = 2


class LazyGroup(click.Group):
    """The subcommands of `COMMANDS`."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"fabopt.cli.commands.{cmd_name}_command").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        collect_seldom()
        try:
            with sparing_inputs(), safely_interrupted():
                return super().invoke(ctx)
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(EXIT_INTERRUPTED)  # click's own code, 1, would mean a failed verification.
        except BrokenPipeError:
            raise  # click ends quietly when a reader such as `head` has had enough.
        except (InputError, OSError) as error:
            raise BadInput(str(error)) from None


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="fabopt")
def main() -> None:
    """Design the network of a GPU training cluster, and prove the design.

    Exit codes: 0 done, 1 failed verification, 2 bad input, 3 infeasible, 4 no design in time.
    """
