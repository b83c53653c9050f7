"""The server, asked as its page asks, and as no page should."""

import io
import json
import shutil
import zipfile
from contextlib import closing
from urllib.parse import urlsplit

import pytest
from common.studio_client import RunningStudio
from PIL import Image
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from impasto.cli.main import run as command
from impasto.run.folder import Run, exclusive
from support.processes import listening_addresses, wait_for

pytestmark = pytest.mark.exhaustive


@pytest.fixture(scope="module")
def studio(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outside") / "projects"
    (folder.parent / "private").mkdir()
    Image.new("RGB", (64, 48)).save(folder.parent / "private/secret.png")
    with closing(RunningStudio(folder)) as running:
        yield running
    assert running.process.returncode == 0


def declare(studio, *names, size=1, **more):
    files = [{"name": name, "size": size} for name in names]
    return studio.ask("POST", "projects", {"title": "a", "seconds": 1, "files": files} | more)


def failure_of(studio, name):
    return wait_for(lambda: studio.projects()[name]["error"])


def test_only_its_own_page_on_this_machine_gets_in(studio):
    host = urlsplit(studio.address).netloc
    assert [address.is_loopback for address in listening_addresses(studio.process.pid)] == [True]
    response, page = studio.request("GET", "", headers={"Origin": f"http://{host}"})
    assert b"impasto studio" in page and response.headers["X-Frame-Options"] == "DENY"
    assert response.headers["Cross-Origin-Resource-Policy"] == "same-origin"
    new = json.dumps({"title": "unwanted", "seconds": 1, "path": ""}).encode()
    for headers in ({"Host": "other.test"}, {"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}):
        assert studio.request("POST", "projects", new, headers)[0].status == 403
    assert studio.request("GET", "projects/a/viewer?playbackPath=x")[0].status == 403
    assert "unwanted" not in studio.projects()


def test_beyond_loopback_everything_needs_the_secret(tmp_path):
    with closing(RunningStudio(tmp_path, "--host", "0.0.0.0")) as studio:
        for path in ("", "main.js", "projects"):
            assert [studio.request("GET", p)[0].status for p in (path, f"/{path}")] == [200, 403]


@pytest.mark.parametrize(
    "name", ["../a.jpg", "/a.jpg", "a/../../b.jpg", "a//b", "", "..\\a.jpg", "a\0", "é" * 200]
)
def test_a_files_name_cannot_leave_its_project(studio, name):
    before = studio.projects().keys()
    assert "cannot be used" in declare(studio, name)["error"]
    assert studio.projects().keys() == before


@pytest.mark.parametrize(
    ("names", "size", "said"),
    [
        (["a.mp4"], 10**11 + 1, "up to 100 GB"),
        (range(100_001), 0, "up to 100,000 files"),
        (["a", "a"], 1, "one name"),
        (["a", "a/b"], 1, "one name"),
        ([], 1, "no files"),
        (["a"], -1, "size"),
    ],
)
def test_an_upload_past_a_limit_is_refused_before_it_is_sent(studio, names, size, said):
    assert said in declare(studio, *map(str, names), size=size)["error"]


@pytest.mark.parametrize("sent", [b"1234", b"123456"])
def test_a_file_of_another_size_than_was_declared_is_never_trained_on(studio, sent):
    name = declare(studio, "a.mp4", size=5)["name"]
    assert b"changed in size" in studio.request("PUT", f"projects/{name}/files/0", sent)[1]
    assert (studio.folder / ".studio" / name / "upload/a.mp4").stat().st_size <= 5
    assert "changed in size" in studio.projects()[name]["error"]
    assert "arrived" in studio.ask("POST", f"projects/{name}/start")["error"]


def test_a_title_is_kept_as_it_was_typed_and_names_a_plain_folder(studio):
    titles = ["../<b>Été</b> $(x)", "../<b>Été</b> $(x)", "…"]
    names = [declare(studio, "a.jpg", title=title)["name"] for title in titles]
    assert names == ["b-été-b-x", "b-été-b-x-2", "scene"]
    assert [studio.projects()[name]["title"] for name in names] == titles


def test_only_what_is_listed_can_be_chosen(studio):
    (studio.folder / "trips/rome").mkdir(parents=True)
    (studio.folder / "trips/link").symlink_to(studio.folder.parent / "private")
    for name in ("clip\u202f1.MOV", "a.jpg", "notes.txt", "not utf-8 \udcff.mp4"):
        (studio.folder / "trips" / name).touch()
    listing = studio.ask("POST", "folders", "trips")
    assert [entry["name"] for entry in listing["entries"]] == ["clip\u202f1.MOV", "rome"]
    assert listing["photos"] == 1
    outside = str(studio.folder.parent / "private")
    for path in ("..", "../private", "trips/../..", "trips/link", ".studio", outside):
        assert "not in the studio's folder" in studio.ask("POST", "folders", path)["error"]
        assert "not in the studio's folder" in declare(studio, path=path)["error"]
    for path in ("projects/%2E%2E", "projects/.studio", "projects/trips"):
        assert studio.request("DELETE", path)[0].status == 404
    assert studio.request("GET", "%2E%2E/server.py")[0].status == 404


def test_a_zip_that_swells_is_refused_and_the_queue_moves_on(studio):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.png", bytes(101_000_000))
    first = studio.upload("Swollen", {"big.zip": packed.getvalue()})
    second, third = (studio.upload("Next", {"a.mp4": b"no video"}) for _ in range(2))
    studio.ask("POST", f"projects/{third}/stop")
    assert failure_of(studio, first).startswith("big.zip has more than 100,000,000 bytes")
    assert failure_of(studio, second).startswith("a.mp4 is not a video")
    assert studio.projects()[third]["state"] == "stopped"


def test_a_pose_file_cannot_name_a_photo_outside(studio):
    secret = str(studio.folder.parent / "private/secret.png")
    pose = [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 3], [0, 0, 0, 1]]
    fields = {"camera_angle_x": 1, "frames": [{"file_path": secret, "transform_matrix": pose}]}
    name = studio.upload("Prying", {"transforms.json": json.dumps(fields).encode()})
    assert "outside the studio's folder" in failure_of(studio, name)
    assert not (studio.folder / name).exists()


def test_a_run_of_the_command_line_is_a_project(studio, run):
    own = shutil.copytree(run, studio.folder / "My run #1")
    (own / "letter.txt").write_text("mine")
    shown = studio.projects()[own.name]
    assert (shown["state"], shown["photos"]) == ("done", len(Run.open(run).manifest.train))

    def poster():
        content = studio.request("GET", "projects/My%20run%20%231/poster/0")[1]
        return Image.open(io.BytesIO(content))

    assert poster().width <= 160
    studio.ask("POST", f"projects/{own.name}/open")
    wait_for(lambda: studio.projects()[own.name]["viewer"])
    assert poster().width > 160
    socket = f"{studio.address.replace('http', 'ws')}projects/My%20run%20%231/viewer"
    connect(socket, proxy=None).close()
    with pytest.raises(InvalidStatus, match="403"):
        connect(socket, origin="http://127.0.0.1:1", proxy=None)
    with exclusive(own):
        said = studio.ask("DELETE", f"projects/{own.name}")["error"]
    assert said == "Another process is training My run #1. Wait for it to finish."
    assert Run.open(own).position().finished
    (own / "run.json").write_bytes((run / "run.json").read_bytes()[:200])
    assert "Cannot read My run #1/run.json" in studio.projects()[own.name]["error"]
    studio.ask("DELETE", f"projects/{own.name}")
    assert own.name not in studio.projects()
    assert [path.name for path in own.iterdir()] == ["letter.txt"]


def test_another_programs_run_is_no_project(studio):
    (studio.folder / "theirs").mkdir()
    (studio.folder / "theirs/run.json").write_text('{"format": "other"}')
    assert studio.request("DELETE", "projects/theirs")[0].status == 404


def test_the_upload_of_a_deleted_project_does_not_start_its_namesake(studio):
    def body():
        yield b"1"
        wait_for((studio.folder / ".studio/twice/upload/a.mp4").exists)
        studio.ask("DELETE", "projects/twice")
        declare(studio, "a.mp4", size=2, title="twice")
        yield b"2"

    declare(studio, "a.mp4", size=2, title="twice")
    assert studio.request("PUT", "projects/twice/files/0", body())[0].status == 200
    assert studio.projects()["twice"]["state"] == "uploading"


def test_the_queue_outlives_a_shutdown(tmp_path):
    with closing(RunningStudio(tmp_path)) as studio:
        names = [studio.upload(title, {"a.mp4": b"no video"}) for title in "ba"]
        studio.process.terminate()
        studio.process.wait()
    with closing(RunningStudio(tmp_path)) as studio:
        assert [studio.projects()[name]["state"] for name in names] == ["posing", "queued"]


def test_a_folder_has_one_studio_and_a_run_has_none(studio, run, capsys):
    for folder, said in ((studio.folder, "Another studio"), (run, "is a run")):
        assert command(["studio", str(folder), "--port", "0"]) == 1
        assert said in capsys.readouterr().err
