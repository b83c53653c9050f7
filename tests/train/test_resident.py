"""Photos reach the second device ahead of their steps, in an order that a GPU would need."""

import threading
from contextlib import closing

import numpy as np
import pytest
import torch

from impasto import ImpastoError
from impasto.core.view import SeedPoints, View
from impasto.train.prefetch import PrefetchedViews
from impasto.train.read_ahead import ReadAheadViews
from support.device.device_runtime import RUNTIME
from support.device.second_device import DEVICE, OnDevice, SecondDevice
from support.parts import started
from support.scenes import lens_for, noise

BYTES = 4 * 16 * 12  # of a photo and its mask


class Numbered:
    """Each photo is filled with its index."""

    def __init__(self):
        self.cameras, self.decoded = [lens_for(16, 12).camera] * 5, []

    def view(self, index, downscale=1.0):
        self.decoded.append((index, threading.current_thread()))
        camera = self.cameras[index].downscaled(downscale)
        pixels = torch.full((3, camera.height, camera.width), index, dtype=torch.uint8)
        return View(str(index), camera, pixels, pixels[0] >= 0)

    def seed_points(self):
        return SeedPoints(noise(0, 20, 3).double().numpy() / 9, np.zeros((20, 3), np.uint8))


class NotingCopies(SecondDevice):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = super().__torch_dispatch__(func, types, args, kwargs)
        if func is torch.ops.aten._to_copy.default and isinstance(result, OnDevice):
            RUNTIME.note("copy", RUNTIME.current, (args[0].data_ptr(), result.data_ptr()))
        return result


def test_a_photo_is_pinned_on_a_thread_copied_on_a_stream_and_awaited_only_when_used():
    photos, main = Numbered(), RUNTIME.default
    RUNTIME.calls.clear()
    with NotingCopies() as device, closing(PrefetchedViews(photos, DEVICE, room=0)) as views:
        views.prefetch([(3, 1.0)])
        early = len(RUNTIME.calls)
        view = views.view(3)
        assert not device.waits and (view.pixels.cpu() == 3).all()
    calls = list(RUNTIME.calls)
    assert [call.name for call in calls[:early]] == [
        "set_device", "pin_memory", "pin_memory", "copy", "copy", "record_event"
    ]  # fmt: skip
    assert [call.name for call in calls[early:]] == ["wait_event", "record_stream", "record_stream"]
    pins, copies, recorded, awaited, marks = calls[1:3], calls[3:5], calls[5], calls[6], calls[7:]
    loader = {call.thread for call in calls[:3]} | {thread for _, thread in photos.decoded}
    assert len(loader) == 1 and loader != {threading.current_thread()}
    assert {copy.stream for copy in copies} == {recorded.stream} != {main}
    assert awaited.subject is recorded.subject and {call.stream for call in calls[early:]} == {main}
    arrived = [view.pixels.data_ptr(), view.mask.data_ptr()]
    assert [copy.subject for copy in copies] == [
        *zip((p.subject for p in pins), arrived, strict=True)
    ]
    assert [mark.subject for mark in marks] == arrived


def test_those_that_fit_stay_at_their_largest_size_until_memory_is_short():
    with SecondDevice() as device, closing(PrefetchedViews(Numbered(), DEVICE, 2 * BYTES)) as views:

        def sent(downscale):
            before = sum(device.transfers)
            for index in range(5):
                views.prefetch([(index, downscale)])
                assert views.view(index, downscale).pixels.shape[2] == 16 / downscale
            return (sum(device.transfers) - before) * downscale**2 / BYTES

        assert [sent(downscale) for downscale in (2, 2, 1, 1, 2, 1)] == [5, 0, 5, 3, 5, 3]
        views.give_up_memory()
        assert sent(1) == sent(1) == 5


def test_a_wrong_guess_is_dropped_and_a_photo_that_fails_says_so_to_the_loop():
    def gone(index, downscale):
        raise ImpastoError("The photo has gone.")

    with SecondDevice(), closing(PrefetchedViews(photos := Numbered(), DEVICE)) as views:
        views.prefetch([(0, 2.0), (1, 2.0)])
        assert views.view(0).pixels.shape == (3, 12, 16)
        views.prefetch([])
        assert not views._sent and not views._loading
        photos.view = gone
        with pytest.raises(ImpastoError, match="has gone"):
            views.view(4)


@pytest.mark.exhaustive
@pytest.mark.parametrize("batch", [1, 2])
def test_training_asks_for_every_view_ahead_even_across_epochs(emulated_gpu, batch):
    photos, ready = Numbered(), []
    method = started(photos, DEVICE, batch_size=batch, max_gaussians=40)

    class Checked(PrefetchedViews):
        def view(self, index, downscale=1.0):
            ready.append((index, downscale) in self._sent)
            return super().view(index, downscale)

    photos.decoded.clear()
    with closing(Checked(photos, DEVICE, room=0)) as views:
        for _ in range(16 // batch):
            method.step(views, 0.9, None)
    assert ready == [False] + 15 * [True]
    assert len(photos.decoded) <= 16 + 3


def test_on_the_cpu_a_thread_loads_each_photo_once_and_before_it_is_wanted():
    with closing(ReadAheadViews(photos := Numbered())) as views:
        views.prefetch([(3, 1.0), (1, 2.0), (3, 1.0)])
        views.view(4)  # the loader takes its requests in order
        assert [index for index, _ in photos.decoded] == [3, 1, 4]
        assert (views.view(3).pixels == 3).all() and views.view(1, 2.0).camera.width == 8
    assert len(photos.decoded) == 3
    assert threading.current_thread() not in {thread for _, thread in photos.decoded}
