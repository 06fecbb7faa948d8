"""The peers as a user would script them, from a video to a result, so that whole processes can be timed.

python peer_commands.py opencv|trackpy VIDEO CAMERAS.npy OUT.parquet
python peer_commands.py diffusivity VIDEO FPS MICRONS_A_PIXEL
"""

import sys

import av
import numpy as np
import trackpy


def pictures(video):
    with av.open(video) as container:
        return [picture.to_ndarray(format="gray") for picture in container.decode(video=0)]


def track(peer, video, cameras, out):
    import peers

    steps = {"locate": peers.locate_opencv, "link": peers.link_scipy} if peer == "opencv" else {}
    peers.track3d(pictures(video), np.load(cameras), **steps).to_parquet(out)


def diffusivity(video, fps, scale):
    """Locate, link and MSD, with the settings of trackpy's own walkthrough for its film of beads."""
    found = trackpy.batch(pictures(video), 11, minmass=20, invert=True, processes=2, engine="numba")
    tracks = trackpy.filter_stubs(trackpy.link(found, 5, memory=3), 25).reset_index(drop=True)
    tracks = tracks.query("mass > 50 and size < 2.6 and ecc < 0.3")
    tracks = trackpy.subtract_drift(tracks, trackpy.compute_drift(tracks)).reset_index(drop=True)
    msd = trackpy.emsd(tracks, float(scale), float(fps), max_lagtime=24)
    print(np.polyfit(msd.index, msd, 1)[0] / 4)


if __name__ == "__main__":
    trackpy.quiet()
    if sys.argv[1] == "diffusivity":
        diffusivity(*sys.argv[2:])
    else:
        track(*sys.argv[1:])
