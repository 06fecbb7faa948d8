import os

from emberline.tracker.kernel_cache import drop_stale


def test_an_edit_to_any_file_drops_the_kernels_compiled_before_it(tmp_path):
    (tmp_path / "__pycache__").mkdir()
    times = {"caller.py": 1, "__pycache__/caller.old.nbi": 2, "called.py": 3, "__pycache__/caller.new.nbi": 4}
    for name, time in times.items():
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (time, time))
    drop_stale(tmp_path)
    assert [path.name for path in tmp_path.glob("*/*")] == ["caller.new.nbi"]
