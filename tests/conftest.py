import os

# As the commands do: spinning BLAS threads would starve the pipelines under test.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Without this, pylon would search the network for cameras.
os.environ["PYLON_CAMEMU"] = "1"

from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
