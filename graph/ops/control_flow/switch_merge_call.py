"""Control flow and calls. The runtime runs these itself, and inference knows the rules of Merge, Exit and the calls."""

from ...registry.op import Effects, Exactness, Op
from ...tensors.dtypes import DType
from ...tensors.tensor_type import TensorType
from ..array.const_identity import no_types, same_type


def switch_types(data: TensorType, _predicate: TensorType) -> list[TensorType]:
    return [data, data]


def switch_n_types(data: TensorType, _index: TensorType, *, num_outs: int) -> list[TensorType]:
    return [data] * num_outs


def fake_type(*, dtype: DType) -> TensorType:
    """It stands in for a value that one branch lacks, and the tensor it gives need not have the declared shape."""
    return TensorType(dtype)


OPS = [
    *(
        Op(name, Effects.CONTROL, infer=switch_types, aliases=0, exactness=Exactness.REARRANGES)
        for name in ("Switch", "RefSwitch")
    ),
    Op("_SwitchN", Effects.CONTROL, infer=switch_n_types, aliases=0),
    *(Op(name, Effects.CONTROL, aliases=0) for name in ("Merge", "RefMerge", "_XlaMerge")),
    *(
        Op(prefix + name, Effects.CONTROL, infer=same_type, aliases=0, exactness=exactness)
        for name, exactness in (
            ("Enter", Exactness.REARRANGES),
            ("Exit", Exactness.REARRANGES),
            ("NextIteration", Exactness.COPIES),
        )
        for prefix in ("", "Ref")
    ),
    Op("LoopCond", Effects.CONTROL, infer=TensorType.plain, aliases=0),
    Op("ControlTrigger", Effects.CONTROL, infer=no_types),
    Op("FakeParam", Effects.INPUT, infer=fake_type),
    Op("_Arg", Effects.INPUT),
    Op("_Retval", Effects.WRITES, infer=no_types),
    *(Op(name, Effects.CALLS) for name in ("PartitionedCall", "StatefulPartitionedCall")),
    *(Op(prefix + name, Effects.CALLS) for name in ("If", "Case", "While") for prefix in ("", "Stateless")),
]
