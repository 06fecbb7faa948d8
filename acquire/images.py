"""Folders of numbered pictures."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Generator, Iterator
from pathlib import Path

import av
import numpy as np

from ..proto.errors import EmberlineError
from ..proto.frames import MAX_PIXELS
from . import grey
from .footage import Footage, Shot, TornError
from .source import check_size
from .stacks import TIFF_SUFFIXES, pages

logger = logging.getLogger(__name__)

IMAGE_CODECS = {".png": "png", ".jpg": "mjpeg", ".jpeg": "mjpeg", ".bmp": "bmp", ".pgm": "pgm", ".ppm": "ppm"}

_DIGITS = re.compile(r"\d+")


def read_folder(folder: Path) -> Footage:
    files, numbers = _in_order(folder, _sequence(folder))
    # Every tenth frame of a film is a film too, so the usual step counts as one frame.
    step = np.quantile(np.diff(numbers), 0.5, method="lower") if len(files) > 1 else 1
    return Footage(_shots(files, (numbers - numbers[0]) / step), len(files))


def _sequence(folder: Path) -> list[Path]:
    """The largest set of pictures whose names differ only in their numbers; all else is stray."""
    families: dict[str, list[Path]] = defaultdict(list)
    for path in sorted(folder.iterdir()):
        pattern = _DIGITS.sub("#", path.stem).casefold() + path.suffix.lower()
        picture = path.suffix.lower() in (*IMAGE_CODECS, *TIFF_SUFFIXES) and not path.name.startswith(".")
        if picture and _DIGITS.search(path.stem) and path.is_file():
            families[pattern].append(path)
    if not families:
        raise EmberlineError(f"{folder} holds no numbered pictures, such as frame_1.png. Name a recording.")
    largest, *others = sorted(families.values(), key=len, reverse=True)
    if others and 2 * len(others[0]) > len(largest):
        raise _several_series(folder, largest[0], others[0][0])
    if strays := [path.name for family in others for path in family]:
        logger.warning(f"{folder}: ignoring {len(strays)} pictures outside the series, such as {strays[0]}.")
    return largest


def _several_series(folder: Path, one: Path, other: Path) -> EmberlineError:
    return EmberlineError(
        f"{folder} holds more than one series of pictures, such as {one.name} and {other.name}. "
        "Give each a folder of its own, numbered in one place in the name."
    )


def _in_order(folder: Path, files: list[Path]) -> tuple[list[Path], np.ndarray]:
    """The files sorted by their frame numbers, and those numbers."""
    fields = list(
        zip(*([int(digits) for digits in _DIGITS.findall(path.stem)] for path in files), strict=True)
    )
    counters = [field for field in fields if len(set(field)) == len(files)]
    if not counters:
        varied = max(fields, key=lambda field: len(set(field)))
        repeated = Counter(varied).most_common(1)[0][0]
        first = varied.index(repeated)
        raise _several_series(folder, files[first], files[varied.index(repeated, first + 1)])
    # Beside a timestamp, the frame number is the one that advances least.
    counter = min(counters, key=lambda field: max(field) - min(field))
    order = sorted(range(len(files)), key=counter.__getitem__)
    return [files[index] for index in order], np.array(
        [counter[index] - counter[order[0]] for index in order], float
    )


def _shots(files: list[Path], positions: np.ndarray) -> Generator[Shot]:
    unreadable: list[str] = []
    further_pages = 0  # a long stack may have been split over numbered files
    model = None
    try:
        for path, position in zip(files, positions.tolist(), strict=True):
            try:
                for index, shot in enumerate(_pictures(path)):
                    model = model or (shot.pixels.shape, shot.bits)
                    if (shot.pixels.shape, shot.bits) != model:
                        raise TornError
                    further_pages += index > 0
                    yield shot._replace(position=position + further_pages)
            except TornError:
                unreadable.append(path.name)
    finally:
        if unreadable:
            logger.warning(
                f"{files[0].parent}: {len(unreadable)} pictures are damaged or of another size, the first being "
                f"{unreadable[0]}. They count as dropped."
            )


def _pictures(path: Path) -> Iterator[Shot]:
    if path.suffix.lower() in TIFF_SUFFIXES:
        yield from pages(path)
        return
    decoder = av.CodecContext.create(IMAGE_CODECS[path.suffix.lower()], "r")
    assert isinstance(decoder, av.VideoCodecContext)
    # Rows are padded before FFmpeg applies its limit, so the exact check follows.
    decoder.options = {"max_pixels": str(2 * MAX_PIXELS), "err_detect": "crccheck+explode"}
    decoder.thread_count = 1
    try:
        frame = decoder.decode(av.Packet(path.read_bytes()))[0]
    except (av.FFmpegError, IndexError) as error:
        raise TornError from error
    check_size(path, frame.width, frame.height)
    pixels, bits = grey.from_decoded(frame)
    yield Shot(None, np.rot90(pixels, round(frame.rotation / 90)), bits)
