import pytest

from regraft import Error
from regraft.optimizer.config.parse import parse_shape, parse_size


@pytest.mark.parametrize(
    ("text", "shape"),
    [
        *(
            (text, (1, 224, 224, 3))
            for text in ["1,224,224,3", "1x224x224x3", "1X224X224X3", "(1, 224, 224, 3)", " 1 224 224 3 "]
        ),
        *((text, (None, 128)) for text in ["?,128", "[None, 128]", "-1,128", "?x128", "[null,128]"]),
        *((text, (5,)) for text in ["5", "(5,)", "[5]"]),
        *((text, ()) for text in ["[]", "()"]),
    ],
)
def test_shapes(text, shape):
    assert parse_shape(text) == shape


@pytest.mark.parametrize("text", ["", "1,,2", "1.5", "-2", "batch,3", "9" * 30])
def test_what_is_no_shape(text):
    with pytest.raises(Error, match="is not a shape"):
        parse_shape(text)


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("512MB", 512_000_000),
        ("0.5GiB", 2**29),
        ("512 mib", 2**29),
        ("2G", 2 * 10**9),
        ("100", 100),
        ("1.5e9", 15 * 10**8),
        ("7B", 7),
    ],
)
def test_sizes(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize("text", ["", "lots", "-1MB", "1,5GB", "1e400"])
def test_what_is_no_size(text):
    with pytest.raises(Error, match="is not a size"):
        parse_size(text)
