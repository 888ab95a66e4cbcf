"""shannon config"""

from shannon_cli.cli import options
from shannon_cli.cli.command import Command, Group
from shannon_cli.cli.options import Argument
from shannon_cli.cli.output.streams import stdout
from shannon_cli.config.editing import set_config_value
from shannon_cli.config.inspection import describe_settings
from shannon_cli.config.loader import ConfigFile, Settings
from shannon_cli.core import jsonio, redaction
from shannon_cli.core.exit_status import ExitStatus
from shannon_cli.core.jsonio import JsonObject
from shannon_cli.storage.config_file import get_config_path, has_config_file


def show_config(settings: Settings) -> ExitStatus:
    file, flags = settings.file, dict(settings.arguments.values)
    is_json = flags.pop("json", False)  # an option of this command, not a setting to show
    descriptions = describe_settings(settings.arguments._replace(values=flags))
    if is_json:
        names = {"profiles": list(file.profiles), "providers": list(file.providers)}
        text = jsonio.to_text({"file": get_config_path(), **names, "settings": descriptions})
    else:
        text = _format_settings(file, descriptions)
    stdout.write(redaction.redact_message(text) + "\n")
    return ExitStatus.COMPLETE


def set_value(settings: Settings, key: str, value: str) -> ExitStatus:
    set_config_value(key, value)
    return ExitStatus.COMPLETE


def _format_settings(file: ConfigFile, descriptions: dict[str, JsonObject]) -> str:
    lines = [f"# {get_config_path()}" + ("" if has_config_file() else " (does not exist)")]
    if file.profiles:
        lines.append(f"# profiles: {', '.join(file.profiles)}")
    if file.providers:
        lines.append(f"# providers: {', '.join(file.providers)}")
    for key, description in descriptions.items():
        assignment = f"{key} = {jsonio.dumps(description['value']).decode()}"
        lines.append(f"{assignment:46} # {description['from']}")
    return "\n".join(lines)


command = Group(
    "config",
    show_config,
    [
        Command(
            "set",
            set_value,
            arguments=[Argument("key", "KEY", True), Argument("value", "VALUE", True)],
            about="Change one setting in the configuration file, preserving its comments.",
        )
    ],
    examples=[
        "shannon config -p commit",
        "shannon config set model llama3.2@ollama",
        "shannon config set providers.work.base_url https://llm.example.com/v1",
    ],
    about="""Show each effective setting and its origin, or change one.

    A flag overrides a profile named with -p, which overrides the environment, which overrides the
    top level of the configuration file. The API key is never shown.""",
    sections={"Options": [options.JSON, options.MODEL], "Server": options.SERVER_OPTIONS},
)
