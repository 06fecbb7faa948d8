import os

import pandas as pd
from support import emberline

from emberline.acquire import Scene, Simulation
from emberline.proto import open_run
from emberline.proto.kernel_cache import drop_stale


def test_an_edit_to_any_file_drops_the_kernels_compiled_before_it(tmp_path):
    (tmp_path / "__pycache__").mkdir()
    times = {"caller.py": 1, "__pycache__/caller.old.nbi": 2, "called.py": 3, "__pycache__/caller.new.nbi": 4}
    for name, time in times.items():
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (time, time))
    drop_stale(tmp_path)
    assert [path.name for path in tmp_path.glob("*/*")] == ["caller.new.nbi"]


def test_the_start_that_compiles_gives_the_same_tables_as_later_ones(tmp_path):
    """They once differed in the last bit."""
    Simulation(Scene(seed=5, particles=60)).write_clip(tmp_path / "clip.avi", 200)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    for name in ("first", "later"):
        emberline("acquire", "--replay", "clip.avi", "--out", name, cwd=tmp_path, env=environment)
    for table in ("tracks", "detections", "estimates"):
        first, later = (getattr(open_run(tmp_path / name), table)() for name in ("first", "later"))
        assert len(first)
        pd.testing.assert_frame_equal(first, later, check_exact=True)
