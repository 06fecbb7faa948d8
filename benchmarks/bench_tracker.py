"""The tracker's CPU time, memory and accuracy, beside OpenCV and trackpy pipelines on the same frames.

The peers are given the true cameras; Emberline calibrates itself, and that is part of its time. Decoding and
rendering are left out of all times.
"""

import json
import time
import tracemalloc
from functools import partial

import av
import cv2
import numpy as np
import pandas as pd
import peers
import trackpy
from measure import SAMPLES, print_table
from score_simulated import run_tracker, score_run
from score_tracks import score3d

from emberline.acquire.simulator import Scene, Simulation
from emberline.proto.frames import Frame
from emberline.tracker import Tracker, track, warm_up

FPS = 210
FIGURES = ("rms", "idf1", "followed", "ghosts")
TRACKPY_FRAMES = 300
TRACED_FRAMES = 150


def cpu_ms(work, pictures, repeats=1):
    """The result of `work(pictures)`, and its least CPU time a frame."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        result = work(pictures)
        times.append(time.process_time() - start)
    return result, 1000 * min(times) / len(pictures)


def peak_mb(work, pictures):
    tracemalloc.start()
    work(pictures[:TRACED_FRAMES])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def compare(scene, pictures, paths, cameras, scale):
    opencv = partial(peers.track3d, cameras=cameras, locate=peers.locate_opencv, link=peers.link_scipy)
    pipelines = {
        "Emberline": (partial(track, fps=FPS, scale=scale), len(pictures), 3),
        "OpenCV + scipy": (opencv, len(pictures), 3 if len(paths) < 50 else 1),
        f"trackpy, {TRACKPY_FRAMES} frames": (partial(peers.track3d, cameras=cameras), TRACKPY_FRAMES, 1),
    }
    ours = None
    for name, (work, frames, repeats) in pipelines.items():
        work(pictures[:40])
        table, ms = cpu_ms(work, pictures[:frames], repeats)
        figures, ours = score3d(table, paths[:, :frames]), ours or ms
        row = {"scene": scene, "tracker": name, "CPU ms a frame": ms, "× Emberline": ms / ours}
        memory = {f"MB at {TRACED_FRAMES} frames": None if "trackpy" in name else peak_mb(work, pictures)}
        yield row | memory | {figure: figures[figure] for figure in FIGURES}


def clips():
    """The sample clips if they are there, and otherwise the simulator's like of them."""
    folder = SAMPLES / "mirror_flame"
    for name, particles in (("sparse", 15), ("dense", 100)):
        if not folder.exists():
            simulation = Simulation(Scene(seed=801, particles=particles))
            pictures = np.array([frame.pixels for frame in simulation.clip(1100)])
            yield (
                f"{particles} simulated",
                pictures,
                simulation.paths(1100),
                simulation.rig.cameras,
                simulation.scale,
            )
            continue
        with av.open(folder / f"{name}.avi") as video:
            pictures = np.array([picture.to_ndarray(format="gray") for picture in video.decode(video=0)])
        truth = pd.read_parquet(folder / f"{name}_truth.parquet").sort_values(["particle", "frame"])
        cameras = np.array(list(json.loads((folder / "cameras.json").read_text()).values()))
        yield (
            f"{name}.avi",
            pictures,
            truth[list("xyz")].to_numpy().reshape(particles, -1, 3),
            cameras,
            "0.21875mm/px",
        )


def steps(particles, size, frames):
    """The time of each `step` once the mirror is found, on a seed and a rig that nothing was tuned on."""
    simulation = Simulation(Scene(seed=802, particles=particles, size=size, roll=-3, mirror_angle=43))
    clip: list[Frame] = list(simulation.clip(frames))
    options = {"fps": FPS, "scale": simulation.scale, "mirror_angle": 43}
    tracker, times = Tracker(**options), []
    for frame in clip:
        found, start = tracker.segment.state == "found", time.thread_time()
        tracker.step(frame)
        times += [1000 * (time.thread_time() - start)] * found
    figures = score_run(run_tracker(clip, **options), simulation, clip)
    floor = cpu_ms(lambda clip: [frame.pixels.astype(np.float32).max() for frame in clip], clip)[1]
    return {
        "particles": particles,
        "size": f"{size[0]} × {size[1]}",
        "frames": frames,
        "mean ms": np.mean(times),
        "median ms": np.median(times),
        "p99 ms": np.percentile(times, 99),
        "a pass over the pixels": floor,
    } | {figure: figures[figure] for figure in FIGURES}


def main():
    cv2.setNumThreads(1)
    trackpy.quiet()
    warm_up()
    print_table([row for clip in clips() for row in compare(*clip)])
    cases = (15, (480, 360), 300), (15, (480, 360), 3000), (100, (480, 360), 1100), (500, (1280, 1024), 400)
    print_table([steps(*case) for case in cases])


if __name__ == "__main__":
    main()
