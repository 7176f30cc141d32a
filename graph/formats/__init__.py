"""Models in files."""

from .files.detect import Format
from .load import read_model
from .save import Progress, check_output, complete_model, write_completed, write_model

__all__ = ["Format", "Progress", "check_output", "complete_model", "read_model", "write_completed", "write_model"]
