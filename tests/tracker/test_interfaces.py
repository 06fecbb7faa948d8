"""The Python call beside the command, and options that meet a rig."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from support import emberline

from emberline.acquire import open_replay
from emberline.proto.errors import EmberlineError
from emberline.proto.run import open_run
from emberline.tracker import Tracker, track


def test_track_returns_the_table_that_the_command_stores(flame, flame_clip, flame_run):
    table = track(open_replay(flame_clip).frames(), fps=210, scale=flame.scale)
    assert table["particle"].nunique() == 15
    pd.testing.assert_frame_equal(table, open_run(flame_run).tracks(), check_exact=True)


def test_a_scale_gives_a_rig_its_unit_or_its_size(flame):
    clip, lengths = list(flame.clip(20)), ["x", "y", "z", "vz", "size"]
    millimetres = track(clip, fps=210, rig=flame.rig)[lengths].to_numpy()
    assert len(millimetres) > 250
    for rig, scale, factor in (
        (flame.rig, "221um/px", 1000),
        (flame.rig.changed(unit="px"), "0.44um/px", 2),
    ):
        table = track(clip, fps=210, rig=rig, scale=scale)
        assert table.attrs["unit"] == "um"
        assert table[lengths].to_numpy() == pytest.approx(factor * millimetres, rel=1e-4, abs=1e-3 * factor)


def test_a_scale_that_contradicts_the_rig_is_refused(flame, flame_clip, tmp_path):
    flame.rig.save(rig := tmp_path / "rig.toml")
    options = "--rig", rig, "--scale", "0.3mm/px", "--out", tmp_path / "run"
    done = emberline("acquire", "--replay", flame_clip, *options, succeeds=False)
    assert "scale of 0.22mm/px, not 0.3mm/px" in " ".join(done.stderr.split())


def test_no_other_option_yields_to_a_rig_in_silence(flame, caplog):
    Tracker(fps=210, rig=flame.rig, mirror_angle=40)
    assert "mirror angle of 45.0, not 40" in caplog.text
    with pytest.raises(EmberlineError, match="ask for one of them"):
        Tracker(fps=210, rig=flame.rig, single_view=True)


def test_no_kernel_uses_memory_that_it_has_freed(flame, tmp_path):
    """Scratch records outlived their arrays, which crashed wherever the allocator gave memory back."""
    np.save(tmp_path / "clip.npy", pictures := [frame.pixels for frame in flame.clip(100)])
    table = track(pictures, fps=210)
    script = (
        "import numpy, emberline.tracker as t; t.track(numpy.load('clip.npy'), fps=210).to_parquet('out')"
    )
    unforgiving = os.environ | {"MALLOC_PERTURB_": "165", "MALLOC_MMAP_THRESHOLD_": "0"}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=unforgiving, check=True)
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out"), table, check_exact=True)
