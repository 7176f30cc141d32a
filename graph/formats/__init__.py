"""Models in files."""

from .forms import Form
from .reading import read_model
from .writing import write_model

__all__ = ["Form", "read_model", "write_model"]
