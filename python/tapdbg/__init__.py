"""The values of a tapdbg run as NumPy arrays and pandas frames, for notebooks.

run = tapdbg.replay("run", watch=["layer2", "loss"], steps="40:42")
run["layer2"][41], run.scalars()
"""

from tapdbg._program import Error, replay
from tapdbg._stream import Phase, Stream, read

__all__ = ["Error", "Phase", "Stream", "read", "replay"]
