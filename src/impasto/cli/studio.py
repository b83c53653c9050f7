import sys
from pathlib import Path

from tyro.conf import Positional

from impasto.cli.console import report, say
from impasto.core.options import ServerOptions
from impasto.core.system.children import block_termination
from impasto.core.system.libraries import require
from impasto.core.system.process import tune_process


def main(server: ServerOptions, folder: Positional[Path] = Path("runs")) -> int:
    """Do the whole job in a browser: drop in photos or a video, train, edit and download.

    Args:
        folder: Holds the projects, each of which is a run folder. It is made if need be.
    """
    require("starlette", "uvicorn", "viser", "websockets")
    from impasto.studio.server import serve

    serve(
        folder,
        server,
        on_ready=lambda address: report(f"The studio is at {address} until Ctrl-C."),
        notify=lambda text: say(f"Note: {text}", style="yellow"),
    )
    return 0


if __name__ == "__main__":  # the studio's children: train|view FOLDER NAME
    # A shutdown sends it to every process. The server must be the one to say when to stop, or it
    # would take the job for one that the user had ended.
    block_termination()
    tune_process()  # before torch is imported
    from impasto.studio import projects, worker

    worker.main(sys.argv[1], projects.Project(Path(sys.argv[2]), sys.argv[3]))
