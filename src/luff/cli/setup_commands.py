"""The flags of the commands that set Luff up. Each command imports what it needs when it runs."""

from typing import Any

import click

from luff.cli.options import format_option


@click.group(invoke_without_command=True)
@click.pass_context
def mcp(context: click.Context) -> int:
    """Add, list and remove MCP servers, and log in to them."""
    return 0 if context.invoked_subcommand else int(context.invoke(listing))


@mcp.command()
@click.argument("name")
@click.argument("target", nargs=-1, required=True, metavar="URL | -- COMMAND [ARGUMENT]...")
@click.option("-e", "--env", "variables", metavar="NAME=VALUE", multiple=True, help="For a command.")
@click.option("-H", "--header", "headers", metavar="'NAME: VALUE'", multiple=True, help="For a URL.")
@click.option("--project", is_flag=True, help="Put it in this project's .mcp.json, and not in your own settings.")
def add(**flags: Any) -> int:
    """Add a server, and try it. Write a secret as '${VARIABLE}', so that it is not stored."""
    from luff.cli import mcp as command
    from luff.cli import remote

    return remote.run(command.add, **flags)


@mcp.command("list")
@click.option("--trust", is_flag=True, help="Trust this project's .luff/settings.json and .mcp.json as they are.")
@format_option
def listing(**flags: Any) -> int:
    """Start this project's servers, and show how each is and what tools it has."""
    from luff.cli import mcp as command
    from luff.cli import remote

    return remote.run(command.show, **flags)


@mcp.command()
@click.argument("name")
def remove(name: str) -> int:
    """Take a server out of this project's files, or else out of your own settings."""
    from luff.cli import mcp as command

    return command.remove(name)


@mcp.command()
@click.argument("name")
@click.option("--scope", "scopes", multiple=True, help="Ask for this scope too, besides those that the server names.")
def login(**flags: Any) -> int:
    """Log in to a server with OAuth, in your browser."""
    from luff.cli import mcp as command
    from luff.cli import remote

    return remote.run(command.log_in, **flags)


@mcp.command()
@click.argument("name", metavar="NAME | URL")
def logout(name: str) -> int:
    """Delete a server's tokens, and have them revoked."""
    from luff import suspension
    from luff.cli import mcp as command

    return suspension.run(command.log_out(name))


@click.command()
@format_option
@click.option("--online", is_flag=True, help="Also send one small request to each model, which may cost money.")
def doctor(output_format: str, online: bool) -> int:
    """Check the settings, keys, store, sandbox, local model, MCP servers and skills, and say how to fix each."""
    from luff.cli import doctor as command

    return command.run(output_format, online=online)


@click.command()
def schema() -> int:
    """Print the JSON Schema of the settings."""
    import json

    from luff.settings.schema import json_schema

    click.echo(json.dumps(json_schema(), indent=2))
    return 0
