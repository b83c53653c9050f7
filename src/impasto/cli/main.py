"""Picks the command, and turns errors into messages."""

import gc
import sys
from collections.abc import Callable, Sequence
from io import TextIOWrapper

import tyro

from impasto.cli import (
    WORDS,
    cache,
    compare,
    demo,
    doctor,
    embed,
    evaluate,
    export,
    prepare,
    query,
    render,
    studio,
    train,
    view,
)
from impasto.cli.console import INTERRUPTED, say
from impasto.core.errors import ImpastoError
from impasto.core.system.out_of_memory import is_out_of_memory
from impasto.core.system.process import tune_process

COMMANDS: dict[str, Callable[..., int]] = {
    "studio": studio.main,
    "demo": demo.main,
    "prepare": prepare.main,
    "train": train.main,
    "eval": evaluate.main,
    "compare": compare.main,
    "view": view.main,
    "export": export.main,
    "render": render.main,
    "embed": embed.main,
    "query": query.main,
    "doctor": doctor.main,
    "cache": cache.main,
}


def run(arguments: Sequence[str] | None = None) -> int:
    WORDS.set(tuple(sys.argv[1:] if arguments is None else arguments))
    try:
        status: int = tyro.extras.subcommand_cli_from_dict(
            COMMANDS,
            prog="impasto",
            description="Train Gaussian splats and radiance fields from photos or video.",
            args=list(train.with_one_setting_each(WORDS.get())),
            config=(tyro.conf.OmitArgPrefixes,),
        )
    except ImpastoError as error:
        say(f"Error: {error}", style="red")
        return 1
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        remedy = "Close other programs, choose another --device, or lower --resolution."
        say(f"Error: out of memory. {remedy}", style="red")
        return 1
    except KeyboardInterrupt:
        say("Interrupted.")
        return INTERRUPTED
    return status


def main() -> None:
    tune_process()
    if isinstance(sys.stdout, TextIOWrapper):  # on Windows, a pipe's code page lacks most letters
        sys.stdout.reconfigure(errors="backslashreplace")
    status = run()
    gc.freeze()  # or the interpreter, as it exits, searches all of torch for garbage
    sys.exit(status)
