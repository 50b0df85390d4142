"""Frames of a video, decoded by FFmpeg."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any, NamedTuple

import av
import numpy as np

from textdet_torch.errors import ImageError
from textdet_torch.sources.images import PageShape
from textdet_torch.sources.inputs import File, open_file
from textdet_torch.sources.pixels import check_size

# No playlists: FFmpeg would follow them to other files and hosts.
_OPTIONS = {
    "format_whitelist": "mov,matroska,avi,mpegts,mpeg,flv,ogg,asf",
    "protocol_whitelist": "none",
}
_EARLY = 1e-3  # In seconds. Containers round their times.


class Frame(NamedTuple):
    """Frame ``number`` from 0 is on the screen at ``time`` seconds from the first."""

    number: int
    time: float
    stamp: int | None
    shape: PageShape
    picture: Any

    def read(self) -> np.ndarray:
        """Its pixels, upright."""
        return _upright(self.picture)


def frames_of(source: File, every: float) -> Iterator[Frame]:
    """The frame on the screen every so many seconds or, with 0, each frame."""
    with _opened(source) as (container, stream):
        ticks = (round(number * every, 6) for number in count())
        tick = next(ticks)
        for frame, until in _shown(container, stream):
            if every == 0:
                yield frame
            while every and tick < until - _EARLY:
                yield frame._replace(time=tick)
                tick = next(ticks)


def read_frame(source: File, number: int, stamp: int | None) -> np.ndarray:
    """A frame once more, by its time stamp where the file can seek to that."""
    with _opened(source) as (container, stream):
        if stamp is not None:
            container.seek(stamp, stream=stream)
            picture = next((p for p in container.decode(stream) if (p.pts or 0) >= stamp), None)
            if picture and picture.pts == stamp:
                return _upright(picture)
    for frame in frames_of(source, 0):
        if frame.number == number:
            return frame.read()
    raise ImageError(f"it no longer has a frame {number}")


@contextmanager
def _opened(source: File) -> Iterator[tuple[Any, Any]]:
    with open_file(source) as file:
        try:
            container = av.open(file, "r", options=_OPTIONS)
        except (av.FFmpegError, OSError) as error:
            raise ImageError("the video is empty, damaged or cut off") from error
        with container:
            cover = av.stream.Disposition.attached_pic
            stream = next((s for s in container.streams.video if not s.disposition & cover), None)
            if stream is None or stream.codec_context is None:
                raise ImageError("it holds no video that can be decoded")
            check_size(stream.codec_context.width or 1, stream.codec_context.height or 1)
            stream.codec_context.thread_type = "AUTO"
            yield container, stream


def _shown(container: Any, stream: Any) -> Iterator[tuple[Frame, float]]:
    """Each frame, and when it leaves the screen. A fault is raised after the frames before it."""
    usual = float(1 / (stream.average_rate or stream.guessed_rate or 25))
    wide = float(stream.sample_aspect_ratio or 1)
    start, last, fault = None, None, None
    try:
        for number, picture in enumerate(_pictures(container, stream)):
            start = picture.time if start is None else start
            time = number * usual if picture.time is None else picture.time - start
            across, down = max(1.0, wide), max(1.0, 1 / wide)
            shape = PageShape(
                picture.width,
                picture.height,
                (down, across) if _quarters(picture) % 2 else (across, down),
            )
            if last:
                yield last, time
            last = Frame(number, round(time, 6), picture.pts, shape, picture)
    except (av.FFmpegError, EOFError):
        fault = f"the video is damaged or cut off after {last.time if last else 0:.1f} s"
    if last:
        yield (
            last,
            last.time + max(float(last.picture.duration * stream.time_base) or usual, 2 * _EARLY),
        )
    if fault or not last:
        raise ImageError(fault or "the video has no frames")


def _pictures(container: Any, stream: Any) -> Iterator[Any]:
    """Raises ``EOFError`` if the file holds less than its header promises."""
    end, longest, torn = 0.0, 0.05, False
    for packet in container.demux():
        if packet.pts is not None or packet.dts is not None:
            stamp = packet.dts if packet.pts is None else packet.pts
            end = max(end, float((stamp + (packet.duration or 0)) * packet.time_base))
            longest = max(longest, float((packet.duration or 0) * packet.time_base))
        torn |= packet.is_corrupt
        if packet.stream is stream and not packet.is_corrupt:
            yield from packet.decode()
    if torn or end < (container.duration or 0) / av.time_base - 3 * longest:
        raise EOFError


def _quarters(picture: Any) -> int:
    return round(picture.rotation / 90) % 4


def _upright(picture: Any) -> np.ndarray:
    # A reformatter of its own, since threads may read one frame at the same time.
    rgb = av.video.reformatter.VideoReformatter().reformat(picture, format="rgb24").to_ndarray()
    return np.ascontiguousarray(np.rot90(rgb, _quarters(picture)))
