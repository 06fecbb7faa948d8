"""The peer of `emberline infer`, as a whole process: trackpy's link and MSD. Prints D.

python study_infer_trackpy.py VIDEO FPS SCALE     dark beads, with the settings of trackpy's walkthrough
python study_infer_trackpy.py TABLE FPS REACH     a Parquet table of frame, x, y
"""

import sys

import numpy as np
import pandas as pd
import trackpy


def located(path):
    import av

    with av.open(path) as video:
        pictures = [picture.to_ndarray(format="gray") for picture in video.decode(video=0)]
    return trackpy.batch(pictures, 11, invert=True, minmass=20, characterize=False, engine="numba")


def diffusivity(points, fps, scale, reach, lags):
    tracks = trackpy.link(points, reach, memory=3, adaptive_stop=reach / 4)
    tracks = trackpy.filter_stubs(tracks, lags[-1] + 1).reset_index(drop=True)
    tracks = trackpy.subtract_drift(tracks).reset_index(drop=True)
    msd = trackpy.emsd(tracks, scale, fps, max_lagtime=lags[-1]).iloc[lags[0] - 1 :]
    return np.polyfit(msd.index, msd, 1)[0] / 4


if __name__ == "__main__":
    trackpy.quiet()
    path, fps, length = sys.argv[1], *map(float, sys.argv[2:])
    if path.endswith(".parquet"):
        print(diffusivity(pd.read_parquet(path), fps, 1, length, (1, 4)))
    else:
        print(diffusivity(located(path), fps, length, 5, (3, 24)))
