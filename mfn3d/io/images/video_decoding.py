"""Decoding video files with OpenCV, which reports damage as the end of the video and so needs checking."""

import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, Self

import numpy as np

from mfn3d.core.errors import warn_about_input
from mfn3d.core.optional import require_module
from mfn3d.io.read_errors import make_corrupt_file_error

VIDEO_FILE_SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi")
MP4_BOX_TYPES = (b"ftyp", b"moov", b"mdat", b"moof", b"free", b"skip", b"wide", b"uuid", b"meta", b"sidx")
MATROSKA_HEADER_ID, MATROSKA_SEGMENT_ID = b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67"
MAX_ELEMENT_COUNT = 200_000  # top-level elements that are checked: a day of one-second MP4 fragments
RESYNCHRONIZATION_ATTEMPTS = 300  # frames tried after a failure: more than any usual keyframe interval
ZERO_TAIL_BYTES = 4096  # more trailing zeros than any container's padding
MIN_DECODED_FRACTION = 0.9  # of the stated frame count, which a longer audio track inflates a little
FFMPEG_QUIET = "-8"


class VideoDecoder:
    """A context manager for the frames of one video. Errors do not name the file."""

    def __init__(self, path: Path) -> None:
        require_module("cv2", "reading it", "give a .gif")
        os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", FFMPEG_QUIET)  # or it logs every damaged frame
        import cv2

        _check_container_length(path)
        self._path = path
        file_name: Any = os.fsencode(path.resolve())  # OpenCV crashes on a str that is not valid UTF-8
        self._capture = cv2.VideoCapture(file_name, cv2.CAP_FFMPEG)
        self._capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        self.size = (
            int(self._capture.get(cv2.CAP_PROP_FRAME_WIDTH)),
            int(self._capture.get(cv2.CAP_PROP_FRAME_HEIGHT)),
        )
        self.frame_rate = max(0.0, self._capture.get(cv2.CAP_PROP_FPS))
        # Only an estimate: it includes the frames that an edit list trims, and Matroska stores a duration.
        self.frame_count = max(0, int(self._capture.get(cv2.CAP_PROP_FRAME_COUNT)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._capture.release()

    def decode_frames(self) -> Iterator[np.ndarray]:
        """Yield upright uint8 RGB frames [height, width, 3], and raise if the video ends early."""
        decoded_count = 0
        while True:
            is_decoded, bgr_frame = self._capture.read()
            if not is_decoded:
                break
            decoded_count += 1
            yield bgr_frame[..., ::-1]
        if any(self._capture.grab() for _ in range(RESYNCHRONIZATION_ATTEMPTS)):
            raise make_corrupt_file_error(f"frame {decoded_count + 1:,} cannot be decoded")
        if decoded_count < self.frame_count and _has_zero_tail(self._path):
            raise make_corrupt_file_error(f"it has {decoded_count:,} of its {self.frame_count:,} frames")
        if decoded_count < MIN_DECODED_FRACTION * self.frame_count - 1:
            warn_about_input(
                f"{self._path}: {decoded_count:,} frames were decoded, and its header implies "
                f"{self.frame_count:,}. It is trimmed, has a variable frame rate, or is damaged."
            )


def _has_zero_tail(path: Path) -> bool:
    """An interrupted download may leave a file of the full length that ends in zeros."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - ZERO_TAIL_BYTES))
        return not any(file.read())


def _check_container_length(path: Path) -> None:
    """Refuse a file that is shorter than its top-level MP4, AVI or Matroska elements state."""
    file_size, offset = path.stat().st_size, 0
    with path.open("rb") as file:
        for _ in range(MAX_ELEMENT_COUNT):
            file.seek(offset)
            element_size = _read_element_size(file)
            if not element_size:
                return
            offset += element_size
            if offset > file_size:
                raise make_corrupt_file_error(f"it has {file_size:,} of at least {offset:,} bytes")


def _read_element_size(file: BinaryIO) -> int | None:
    """The bytes in the element at the file's position, with its header; None or 0 if they are not stated."""
    header = file.read(16).ljust(16, b"\0")
    if header[4:8] in MP4_BOX_TYPES:
        size, _, extended_size = struct.unpack(">I4sQ", header)
        return extended_size if size == 1 else size
    if header.startswith(b"RIFF"):
        (size,) = struct.unpack_from("<I", header, 4)
        return None if size in (0, 0xFFFFFFFF) else 8 + size  # those two mark a stream of unknown length
    if header[:4] in (MATROSKA_HEADER_ID, MATROSKA_SEGMENT_ID):
        # The leading zeros give the length of the size field, and a size of all ones is unknown.
        field_length = 9 - header[4].bit_length()
        unknown_size = 2 ** (7 * field_length) - 1
        size = int.from_bytes(header[4 : 4 + field_length], "big") & unknown_size
        return None if size == unknown_size else 4 + field_length + size
    return None
