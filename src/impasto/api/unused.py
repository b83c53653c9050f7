"""Notes on options that a command takes, but that can do nothing where they were given."""

from os import PathLike, fspath

from impasto.core.options import ExportOptions, Selection, SpzAxes
from impasto.train.events import Listener, Notice


def note_unused_in_export(
    options: ExportOptions, listener: Listener, *files: object, of_surface: bool = False
) -> None:
    note_unused(options, options.spz_axes, listener, *files)
    if of_surface and options.sh_degree != ExportOptions.sh_degree:
        listener(Notice("--sh-degree does nothing here, since a surface has plain colours."))
    if not of_surface and options.mesh_detail != ExportOptions.mesh_detail:
        listener(Notice("--mesh-detail does nothing without --mesh or --points."))


def note_unused(options: Selection, axes: SpzAxes, listener: Listener, *files: object) -> None:
    """`files` are what the command reads and writes."""
    if options.level != Selection.level and options.wanted is None:
        listener(Notice("--level does nothing without --select, --remove or their -like forms."))
    names = (fspath(file).lower() for file in files if isinstance(file, str | PathLike))
    if axes != ExportOptions.spz_axes and not any(name.endswith(".spz") for name in names):
        listener(Notice("--spz-axes does nothing here, since no file is named as an SPZ."))
