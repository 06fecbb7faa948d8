import os

# As the commands do: spinning BLAS threads would starve the pipelines under test.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Without this, pylon would search the network for cameras.
os.environ["PYLON_CAMEMU"] = "1"

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def flame():
    """A simulated flame that no other test looks at closely."""
    from emberline.acquire.simulator import Scene, Simulation

    return Simulation(Scene(seed=2027))


@pytest.fixture(scope="session")
def flame_clip(flame, tmp_path_factory):
    """Five seconds of it, as a camera would save them."""
    path = tmp_path_factory.mktemp("flame") / "clip.avi"
    flame.write_clip(path, 1050)
    return path


@pytest.fixture(scope="session")
def flame_run(flame, flame_clip):
    """The run of that clip. Tests must leave it as it is."""
    from support import emberline

    run = flame_clip.with_name("run")
    emberline("acquire", "--replay", flame_clip, "--scale", f"{flame.scale.value}mm/px", "--out", run)
    return run
