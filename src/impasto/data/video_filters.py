"""What FFmpeg's filters do to decoded frames."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby

import av
from av.filter import Graph
from av.sidedata.sidedata import Type

Timed = tuple[float, av.VideoFrame]

_SIDE_DATA_TYPES = 64  # FFmpeg has about half as many
_LEAST_SIDE = 8  # pixels; bwdif refuses planes of fewer than four rows


def deinterlaced(frames: Iterable[Timed]) -> Iterator[Timed]:
    """One frame for each. Those that are not interlaced pass untouched."""

    def layout(timed: Timed) -> tuple[object, ...] | None:
        frame = timed[1]
        interlaced = frame.interlaced_frame and min(frame.width, frame.height) >= _LEAST_SIDE
        return (frame.width, frame.height, frame.format.name) if interlaced else None

    for interlaced, run in groupby(frames, layout):
        yield from (_deinterlaced_run if interlaced else iter)(run)


def _deinterlaced_run(frames: Iterator[Timed]) -> Iterator[Timed]:
    """bwdif looks one frame ahead, so each comes out when the next goes in."""
    (time, first), second = next(frames), next(frames, None)
    # With no neighbour bwdif sees no movement, and leaves the fields woven. estdif needs none.
    method = ("estdif", "mode=frame") if second is None else ("bwdif", "mode=send_frame")
    graph = _graph(first, [method])
    graph.vpush(first)
    for next_time, frame in chain([second] if second else [], frames):
        graph.vpush(frame)
        yield time, graph.vpull()
        time = next_time
    graph.vpush(None)
    yield time, graph.vpull()


def side_data(frame: av.VideoFrame, *kinds: Type) -> list[bytes | None]:
    """PyAV 18.0 fails on a frame with a type that it has no name for, so those go first."""
    unnamed = sorted(set(range(_SIDE_DATA_TYPES)) - {kind.value for kind in Type})
    graph = _graph(frame, [("sidedata", f"mode=delete:type={kind}") for kind in unnamed])
    graph.vpush(frame)
    found = map(graph.vpull().side_data.get, kinds)
    return [None if data is None else bytes(data) for data in found]


def _graph(like: av.VideoFrame, filters: Sequence[tuple[str, str]]) -> Graph:
    graph = Graph()
    source = graph.add(
        "buffer",
        video_size=f"{like.width}x{like.height}",
        pix_fmt=like.format.name,
        time_base=str(like.time_base or 1),
        colorspace=str(like.colorspace),
        range=str(like.color_range),
    )
    steps = [graph.add(name, arguments) for name, arguments in filters]
    graph.link_nodes(source, *steps, graph.add("buffersink")).configure()
    return graph
