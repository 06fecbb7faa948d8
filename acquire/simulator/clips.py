"""Simulated frames as a video file."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from ...proto.files import replacing
from ...proto.frames import Frame, SourceInfo

EMBER = np.array([1.0, 0.8, 0.45], np.float32)  # red, green and blue
LOSSY = {"mjpeg": ("yuvj420p", {"qmin": "3", "qmax": "3"}), "libx264": ("yuv420p", {"crf": "20"})}


def write_clip(path: Path, frames: Iterable[Frame], info: SourceInfo, codec: str, colour: bool) -> None:
    """`codec` is mjpeg, libx264, or the lossless ffv1, which alone keeps more than 8 bits."""
    rate = Fraction(info.fps).limit_denominator(1001)
    with replacing(path) as temporary, av.open(temporary, "w") as container:
        grey = "gray" if info.bits == 8 else "gray16le"
        pixel_format, options = LOSSY.get(codec, ("bgr0" if colour else grey, {}))
        stream = container.add_stream(codec, rate, options, width=info.width, height=info.height)
        assert isinstance(stream, av.VideoStream)
        stream.cctx.pix_fmt = pixel_format
        padding = 2 ** (-info.bits % 8)  # fills 16 bits from the top
        for frame in frames:
            if colour:
                tinted = frame.pixels[..., None] * (EMBER / 2 ** (info.bits - 8))
                picture = av.VideoFrame.from_ndarray(tinted.astype(np.uint8), "rgb24")
            else:
                picture = av.VideoFrame.from_ndarray(frame.pixels * padding, grey)
            picture.pts, picture.time_base = frame.number, 1 / rate
            container.mux(stream.encode(picture))
        container.mux(stream.encode())
