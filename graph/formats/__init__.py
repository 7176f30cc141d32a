"""Models in files."""

from .forms import Form
from .reading import read_model
from .writing import Progress, check_output, write_model

__all__ = ["Form", "Progress", "check_output", "read_model", "write_model"]
