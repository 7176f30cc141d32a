import numpy as np

from .. import BFLOAT16
from .conv import element_type

MIXED = [np.float32, np.float16, BFLOAT16]


def image_and_vectors(draw, dtypes, count, empty=False):
    """The last vector is a variance."""
    data_format = draw.choice(["NHWC", "NCHW", "NDHWC", "NCDHW"][: 2 if len(dtypes) == 1 else 4])
    shape = (
        0 if empty and len(data_format) == 4 and draw.flag(0.1) else draw.integer(1, 3),
        *draw.shape(*[len(data_format) - 1] * 2, False),
    )
    channels = shape[data_format.index("C")]
    vectors = [draw.array(np.float32, (channels + draw.flag(0.02),)) for _ in range(count)]
    attrs = {"data_format": data_format, "epsilon": draw.choice([1e-3, 0.1]), "is_training": draw.flag()}
    draw.tolerance = 2e-4
    return draw.array(draw.choice(dtypes), shape), [*vectors[:-1], np.abs(vectors[-1])], attrs


def batch_norm(dtypes):
    """Training only. In inference TensorFlow never sets the reserve spaces, so test_normalization.py has that."""

    def case(draw):
        x, (scale, offset, mean, variance), attrs = image_and_vectors(draw, dtypes, 4)
        attrs |= {"is_training": True, "exponential_avg_factor": draw.choice([1.0, 0.25])}
        if attrs["exponential_avg_factor"] == 1:
            mean = variance = np.zeros(0, np.float32)
        return {"x": x, "scale": scale, "offset": offset, "mean": mean, "variance": variance, **attrs}

    return case


def batch_norm_gradient(dtypes, **more):
    def case(draw):
        x, (scale, mean, variance), attrs = image_and_vectors(draw, dtypes, 3, empty=True)
        attrs["is_training"] |= attrs["data_format"][1] == "C"  # all that the CPU kernel takes
        saved = {"reserve_space_1": mean, "reserve_space_2": variance, **more}
        return {"y_backprop": draw.array(x.dtype, x.shape), "x": x, "scale": scale, **saved, **attrs}

    return case


def lrn(*names):
    def case(draw):
        dtype, shape = element_type(draw, [np.float16]), (*draw.shape(3, 3), draw.integer(1, 8))
        attrs = {"depth_radius": draw.integer(0, 5), "bias": draw.choice([1.0, 2.0]), "alpha": draw.choice([1e-4, 0.5])}
        images = {name: draw.array(dtype, shape[draw.flag(0.04) :]) for name in names}
        return {**images, **attrs, "beta": draw.choice([0.5, 0.75, 1.0])}

    return case


CASES = {
    "FusedBatchNorm": batch_norm([np.float32]),
    "FusedBatchNormV2": batch_norm(MIXED),
    "FusedBatchNormV3": batch_norm(MIXED),
    "FusedBatchNormGrad": batch_norm_gradient([np.float32]),
    "FusedBatchNormGradV2": batch_norm_gradient(MIXED),
    "FusedBatchNormGradV3": batch_norm_gradient(MIXED, reserve_space_3=np.float32(0)),
    "LRN": lrn("input"),
    "LRNGrad": lrn("input_grads", "input_image", "output_image"),
}
SCENARIOS = {"BatchNormWithGlobalNormalization"}
