"""shannon models"""

from shannon_cli.cli import options
from shannon_cli.cli.command import Command
from shannon_cli.cli.frontend import ConsoleFrontend
from shannon_cli.cli.options import Argument, Option
from shannon_cli.cli.output.streams import stdout
from shannon_cli.config.loader import Settings
from shannon_cli.core import jsonio
from shannon_cli.core.exit_status import ExitStatus


def list_models(settings: Settings, provider: str | None) -> ExitStatus:
    from shannon_cli.client.models import fetch_models

    with ConsoleFrontend(settings).create_client().open_session() as session:
        models = fetch_models(session, provider)
    if settings.console.json:
        stdout.write(jsonio.dump_line(list(models.values())))
    else:
        stdout.write("".join(f"{name}\n" for name in models))
    return ExitStatus.COMPLETE


command = Command(
    "models",
    list_models,
    arguments=[Argument("provider", "[PROVIDER]")],
    examples=["shannon models", "shannon models ollama", "shannon models --json | jq '.[].id'"],
    about="""List the models of a provider, or of the effective server.

    The exit status is 5 if the server has no list.""",
    sections={
        "Options": [Option("--json", "Print the server's entries as a JSON array.")],
        "Server": options.SERVER_OPTIONS,
    },
)
