import av
import numpy as np
import pytest

from impasto.data.video import Video


def first_picture(path):
    video = Video(path)
    return np.int16(video.picture(next(video.frames())[1], 1600))


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi"])
def test_metadata_need_not_be_utf8(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    with av.open(path, "w") as container:
        stream = container.add_stream("mpeg4", rate=25, width=32, height=32)
        container.metadata["title"] = stream.metadata["title"] = "by Jos?"
        container.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((32, 32, 3), 90, "u1"))))
        container.mux(stream.encode())
    assert b"by Jos?" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"by Jos?", "by José".encode("latin-1")))
    np.testing.assert_allclose(first_picture(path), 90, atol=3)
