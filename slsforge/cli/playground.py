"""`slsforge playground`."""

from contextlib import suppress
from typing import Annotated

import typer

from slsforge.cli.common import Plugins, load_plugins


def playground(
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The port on 127.0.0.1; 0 takes any free one.")
    ] = 8010,
    browser: Annotated[bool, typer.Option(help="Open the page in the default browser.")] = True,
    plugin: Plugins = None,
) -> None:
    """Open a page on which to change an answer and watch what happens."""
    import threading
    import webbrowser

    from slsforge.teach.playground.server import Playground

    load_plugins(plugin)
    try:
        server = Playground(port)
    except OSError as error:
        raise OSError(
            f"Port {port} cannot be used: {error.strerror}. Choose another with --port, or any "
            "free one with --port 0."
        ) from None
    with server, suppress(KeyboardInterrupt):
        print(f"The playground is at {server.url} (Ctrl+C ends it)", flush=True)
        if browser:
            # Some browsers keep `open` waiting until they are closed.
            threading.Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
        server.serve_forever()
