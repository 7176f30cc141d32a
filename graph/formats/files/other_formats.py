"""Files that people mistake for a TensorFlow model, and what to tell them."""

import re

from ...proto.text_format import decoded, is_text

_UNPACK = "Unpack it, and give the model inside."
_EXPORT = "Load it with Keras, call model.export(FOLDER), and give that folder."
_ORIGINAL = "Give the TensorFlow model that it was converted from."
_BINARY = [
    (rb"\x1f\x8b", "a gzip archive", _UNPACK),
    (rb"PK\x03\x04.{26}(metadata\.json|config\.json|model\.weights\.h5)", "a Keras model", _EXPORT),
    (rb"PK\x03\x04", "a zip archive", _UNPACK),
    (rb".{257}ustar", "a tar archive", _UNPACK),
    (rb"\x89HDF\r\n", "an HDF5 file, as Keras writes them", _EXPORT),
    (rb".{4}TFL3", "a TFLite model", _ORIGINAL),
    (rb"\x08[\x03-\x20](\x12.{1,2}[\w.-]{2}|\x12\x00|[\x1a\x22\x28\x32\x3a])", "an ONNX model", _ORIGINAL),
    (rb"\x80[\x02-\x05]", "a Python pickle", "regraft never unpickles. Save the model with TensorFlow."),
]
_TEXT = [
    (r"version https://git-lfs", "a Git LFS pointer", "Run `git lfs pull` to fetch the model itself."),
    (r"\s*<(!doctype|html|head|\?xml)", "a web page", "Download the raw file, not the page that shows it."),
    (r"\s*[{\[]", "JSON", "Give a GraphDef, a .meta file or a SavedModel folder."),
    (r"\s*\Z", "empty", "It may not have been written or downloaded in full."),
]


def complaint(head: bytes) -> str | None:
    """What a file that starts like this is, and what to do next; None if it may be one of TensorFlow's."""
    for magic, kind, advice in _BINARY:
        if re.match(magic, head, re.DOTALL) and not (head[:1] == b"\n" or is_text(head)):
            return f"is {kind}. {advice}"
    if is_text(head):
        for start, kind, advice in _TEXT:
            if re.match(start, decoded(head, "replace"), re.IGNORECASE):
                return f"is {kind}. {advice}"
    return None
