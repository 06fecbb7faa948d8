"""The accuracy of `emberline infer`: python benchmarks/study_infer.py targets|coverage|video|map"""

import argparse
import time

import numpy as np
from measure import print_table
from study_infer_scenes import closed_cloud, open_window, paper_gradient, windows

from emberline import infer


def targets(seed):
    """400 points a frame at unit density, 5% missed and 5% false, seen through a window."""
    gradient, drift = paper_gradient(400), np.array([2.5, -1.0])
    cases = [
        ("step variance, T = 0.1", open_window(0.1, 100, seed=seed), "step_variance", 0.1),
        ("step variance, T = 0.3", open_window(0.3, 200, seed=seed), "step_variance", 0.3),
        ("step variance, T = 1", open_window(1.0, 200, seed=seed), "step_variance", 1.0),
        ("gradient, T = 0.3", open_window(0.3, 100, gradient=gradient, seed=seed), "gradient", gradient),
        ("drift, T = 0.05", open_window(0.05, 100, drift=drift, seed=seed), "drift", drift),
        ("D, half of T = 0.1 noise", open_window(0.05, 100, noise=0.025, seed=seed), "diffusivity", 0.025),
        ("step variance, 3D, T = 0.2", open_window(0.2, 100, dimensions=3, seed=seed), "step_variance", 0.2),
    ]
    rows = []
    for title, frames, name, truth in cases:
        start = time.process_time()
        estimates = infer.estimate(frames, fps=1)
        found, scale = getattr(estimates, name), {"gradient": 20, "drift": 1}.get(name) or 1 / truth
        error = np.ravel(np.subtract(found.value, truth))
        row = {"case": title, "error": scale * error[np.argmax(abs(error))]}
        row["half interval"] = scale * np.max(np.subtract(found.high, found.low)) / 2
        if name == "step_variance":
            row["best assignment's error"] = estimates.best_assignment / truth - 1
        rows.append(row | {"CPU s": time.process_time() - start})
    print("Errors are relative; of the drift, its worst entry; of the gradient, the worst entry of √N·S.\n")
    print_table(rows)


def _scenes():
    """Each gives the estimates of one repeat from a seed, and has its truth."""
    drift, gradient, still = np.array([0.4, -0.2]), paper_gradient(400), np.zeros((2, 2))

    def whole(*arguments, **options):
        return lambda seed: [infer.estimate(open_window(*arguments, points=100, seed=seed, **options), fps=1)]

    def paper(seed):
        return [infer.estimate(closed_cloud(0.3, gradient=gradient, seed=seed), fps=1, closed=True)]

    def live(variance):
        # Every sixth update, so that the windows which are scored share no frames.
        return lambda seed: windows(open_window(variance, 2460, points=100, seed=seed), fps=200)[10::5]

    return {
        "T = 0.04, half of it noise, with flow": (
            whole(0.02, 60, noise=0.01, drift=drift, gradient=gradient),
            {"step_variance": 0.04, "diffusivity": 0.01, "exponent": 1, "drift": drift, "gradient": gradient},
        ),
        "T = 0.3": (
            whole(0.3, 40),
            {"step_variance": 0.3, "diffusivity": 0.15, "drift": np.zeros(2), "gradient": still},
        ),
        "T = 0.05, 3D, nothing missed": (
            whole(0.05, 20, dimensions=3, missed=0, false=0),
            {"step_variance": 0.05, "diffusivity": 0.025, "drift": np.zeros(3), "gradient": np.zeros((3, 3))},
        ),
        "T = 0.3, closed, one pair": (
            paper,
            {"step_variance": 0.3, "drift": np.zeros(2), "gradient": gradient},
        ),
        **{
            f"T = {variance}, live windows": (
                live(variance),
                {
                    "step_variance": variance,
                    "diffusivity": 100 * variance,
                    "drift": np.zeros(2),
                    "gradient": still,
                },
            )
            for variance in (0.05, 0.3)
        },
    }


def coverage(seed, repeats, only):
    """How often the 95% intervals hold the truth, over the entries of each quantity."""
    rows = []
    for title, (repeat, truths) in _scenes().items():
        if only not in title:
            continue
        found, next_seed = [], 1000 * seed
        while len(found) < repeats:
            found, next_seed = found + repeat(next_seed), next_seed + 1
        row = {"scene": title, "repeats": len(found)}
        for name, truth in truths.items():
            known = [each for estimates in found if (each := getattr(estimates, name)).value is not None]
            held = np.mean([(np.array(each.low) <= truth) & (truth <= np.array(each.high)) for each in known])
            row[name] = f"{held:.1%}" + (f" of {len(known)}" if len(known) < len(found) else "")
        ratios = [each.step_variance.value / truths["step_variance"] for each in found if each.lags]
        rows.append(
            row | {"bias of T": f"{np.mean(ratios) - 1:+.1%} ± {np.std(ratios) / len(ratios) ** 0.5:.1%}"}
        )
    print_table(rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["targets", "coverage"])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=200)
    parser.add_argument("--only", default="", help="of coverage: only the scenes with this in their title")
    options = parser.parse_args()
    if options.study == "coverage":
        coverage(options.seed, options.repeats, options.only)
    else:
        globals()[options.study](options.seed)


if __name__ == "__main__":
    main()
