from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from tests.videos import SIZE, cut, number_of, packet_spans, picture, write_video
from tfdet import Error
from tfdet.core.records import Clip, Record
from tfdet.core.video import clip_frames, open_record, probe_video, read_frames

KINDS = [
    ("a.mp4", {"audio": True}),
    ("a.mkv", {"audio": True}),
    ("a.ts", {"audio": True}),
    ("a.flv", {}),
    ("a.avi", {}),
    ("a.avi", {"codec": "mpeg4"}),
    ("a.h264", {}),
    ("a.webm", {"codec": "libvpx"}),
    ("a.mov", {"codec": "mjpeg"}),
    ("a.mp4", {"size": (97, 63)}),
]


def numbers(path):
    return [number_of(frame.pixels) for frame in read_frames(path)]


def until_error(path, message):
    frames = []
    with pytest.raises(Error, match=f"{path.name} .*{message}"):
        frames.extend(read_frames(path))
    return frames


@pytest.mark.parametrize(("name", "options"), KINDS)
def test_frames_come_in_order_with_their_times_and_any_one_can_be_opened(tmp_path, name, options):
    path = write_video(tmp_path / name, 20, **options)
    size = options.get("size", SIZE)
    assert numbers(path) == list(range(20))
    assert [frame.time for frame in read_frames(path)] == pytest.approx(np.arange(20) / 10)
    assert (probe_video(path).picture.size, np.diff(probe_video(path).times)) == (size, pytest.approx([0.1] * 19))
    opened = [open_record(Record("a", size, None, path, frame=number)) for number in range(20)]
    assert [image.tobytes() for image in opened] == [frame.pixels.tobytes() for frame in read_frames(path)]
    assert [number_of(pixels) for pixels in clip_frames(Clip(path, range(8, 15)))] == list(range(8, 15))


def test_one_frame_is_a_video(tmp_path):
    path = write_video(tmp_path / "a.mp4", 1)
    assert (numbers(path), probe_video(path).length) == ([0], 1)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_times_follow_a_variable_rate_and_begin_at_zero(tmp_path, name):
    path = write_video(tmp_path / name, stamps=[5000, 5040, 5100, 7000, 7010])
    assert [frame.time for frame in read_frames(path)] == pytest.approx([0, 0.04, 0.1, 2, 2.01])


@pytest.mark.parametrize(("audio", "times"), [(False, [0, 0.1]), (True, [0.5, 0.6])])
def test_a_player_shows_the_first_frame_late_if_the_sound_begins_before_it(tmp_path, audio, times):
    path = write_video(tmp_path / "a.mp4", stamps=[500, 600], audio=audio)
    assert list(probe_video(path).times) == pytest.approx(times)


def test_recordings_joined_end_to_end_keep_the_first_size_and_a_rising_time(tmp_path):
    parts = [write_video(tmp_path / f"{size[0]}.ts", 6, size=size).read_bytes() for size in (SIZE, (192, 128))]
    (tmp_path / "both.ts").write_bytes(b"".join(parts))
    frames = list(read_frames(tmp_path / "both.ts"))
    assert [frame.pixels.shape for frame in frames] == [(64, 96, 3)] * 12
    assert (np.diff([frame.time for frame in frames]) > 0).all()


def test_sound_may_begin_long_after_the_start(tmp_path):
    silent = write_video(tmp_path / "silent.ts", stamps=range(0, 30_000, 1000)).read_bytes()
    sounding = write_video(tmp_path / "sounding.ts", 6, audio=True).read_bytes()
    padding = b"\x47\x1f\xff\x10".ljust(188) * 2000  # FFmpeg looks for tracks at both ends of the file.
    (tmp_path / "a.ts").write_bytes(silent + sounding + padding + silent)
    with av.open(tmp_path / "a.ts") as container:
        assert not container.streams.audio
    assert numbers(tmp_path / "a.ts") == [*range(30), *range(6), *range(30)]


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
def test_a_phones_video_is_turned_upright(tmp_path, degrees, mirrored):
    path = write_video(tmp_path / "a.mov", 2, turn=(degrees, mirrored))
    expected = np.rot90(picture(1), degrees // 90)[:, :: -1 if mirrored else 1]
    for pixels in (list(read_frames(path))[1].pixels, open_record(Record("a", SIZE, None, path, frame=1))):
        np.testing.assert_array_equal(np.asarray(pixels) > 128, expected > 128)
    assert probe_video(path).picture.size == expected.shape[1::-1]


@pytest.mark.parametrize("name", ["12:30.mp4", "pipe:0", "100%d.mp4", "a?b#c.mp4", "-猫\udce9.mp4"])
def test_a_name_is_only_a_name(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "a.mp4", 2).rename(name)
    assert numbers(Path(name)) == [0, 1]


@pytest.mark.parametrize("short", [0, 3], ids=["between packets", "inside a packet"])
@pytest.mark.parametrize(("name", "options"), [("a.mp4", {"movflags": "faststart"}), ("a.mkv", {}), ("a.avi", {})])
def test_a_cut_file_gives_its_first_frames_and_then_an_error(tmp_path, name, options, short):
    path = write_video(tmp_path / name, 20, **options)
    cut(path, packet_spans(path)[12][1 if short else 0] - short)
    assert [number_of(frame.pixels) for frame in until_error(path, "cut short")][:12] == list(range(12))
    with pytest.raises(Error, match="cut short"):
        probe_video(path)


def test_damage_in_the_middle_costs_only_the_frames_there(tmp_path):
    path = write_video(tmp_path / "a.mov", 6, codec="mjpeg")
    (start, end), content = packet_spans(path)[2], path.read_bytes()
    path.write_bytes(content[:start] + bytes(end - start) + content[end:])
    frames = until_error(path, "damaged")
    assert [(number_of(frame.pixels), frame.time) for frame in frames] == [(n, n / 10) for n in (0, 1, 3, 4, 5)]


def test_a_recording_may_begin_between_key_frames(tmp_path):
    path = write_video(tmp_path / "a.h264", 18)
    path.write_bytes(path.read_bytes()[packet_spans(path)[2][0] :])
    assert numbers(path) == list(range(6, 18))


def test_a_file_trimmed_by_an_edit_list_is_whole(tmp_path):
    path = write_video(tmp_path / "a.mp4", stamps=range(-800, 1200, 100))
    assert (numbers(path), probe_video(path).length) == (list(range(8, 20)), 12)


def test_what_is_no_video_is_named(tmp_path):
    cut(write_video(tmp_path / "no-index.mp4"), 1500)
    (tmp_path / "empty.mp4").touch()
    write_video(tmp_path / "other.mp4")
    (tmp_path / "playlist.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    with av.open(tmp_path / "sound.mp4", "w") as container:
        stream, samples = container.add_stream("aac", rate=8000), av.AudioFrame("s16", "mono", 1024)
        samples.sample_rate = 8000
        container.mux(stream.encode(samples) + stream.encode())
    reasons = {"no-index": "cut short", "empty": "not a video", "playlist": "not a video", "sound": "holds no video"}
    for name, reason in (reasons | {"absent": "No such file"}).items():
        assert until_error(tmp_path / f"{name}.mp4", reason) == []
        with pytest.raises(Error, match=reason):
            probe_video(tmp_path / f"{name}.mp4")


@pytest.mark.parametrize("kind", [str, Path])
def test_an_address_is_refused_without_its_password(kind):
    with pytest.raises(Error, match="must be a file") as raised:
        next(read_frames(kind("rtsp://me:secret@127.0.0.1/live")))
    assert "secret" not in str(raised.value)


def test_a_replaced_file_is_measured_again(tmp_path):
    assert [probe_video(write_video(tmp_path / "a.mp4", count)).length for count in (3, 9)] == [3, 9]


def test_a_frame_past_the_end_is_an_error(tmp_path):
    with pytest.raises(Error, match="a.mp4 has no frame 3"):
        list(clip_frames(Clip(write_video(tmp_path / "a.mp4", 3), range(1, 5))))


def test_a_folders_frames_are_its_files(tmp_path):
    files = [tmp_path / f"{number}.png" for number in range(4)]
    Image.fromarray(picture(2)).save(files[2])
    clip = Clip(tmp_path, range(1, 3), files)
    assert list(clip_frames(clip)) == files[1:3]
    assert number_of(open_record(Record("a", SIZE, None, files[2], "v", 2, clip=clip))) == 2
