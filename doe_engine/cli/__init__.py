"""The `doe` command. Each subcommand imports what it needs when it runs, so that the others start quickly."""

import signal
from typing import Any

import click

from doe_engine.cli import answering, exchange, results, running, saving, validating
from doe_engine.errors import DoeError


class _Commands(click.Group):
    """Reports a user's mistake without a traceback."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly, as `doe export | head` should.
        except (DoeError, OSError) as error:
            raise click.ClickException(str(error)) from None
        except KeyboardInterrupt:
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # A further press would break into Python's exit.
            click.echo("Interrupted.", err=True)
            ctx.exit(130)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=_Commands,
    commands=[
        running.init,
        running.check,
        running.run,
        results.status,
        answering.answer,
        results.predict,
        validating.validate,
        results.export,
        exchange.import_runs,
        exchange.queue,
        exchange.ask,
        exchange.tell,
        results.report,
        saving.save,
        results.plugins,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="doe-engine")
def main() -> None:
    """Learn an expensive simulator from as few runs as possible.

    FILE is a campaign file. STORE is a campaign's .zarr folder, or its campaign file.
    """
