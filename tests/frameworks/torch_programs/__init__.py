"""Random PyTorch programs. Each is a function of a `Draw`, and returns one tensor or several."""

from . import arrays, gpu_kernels, layers
from .draw import PROGRAMS, Draw
from .refused import REFUSED

__all__ = ["PROGRAMS", "REFUSED", "Draw", "arrays", "gpu_kernels", "layers"]
