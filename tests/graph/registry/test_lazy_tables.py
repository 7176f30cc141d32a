from pathlib import Path

from regraft.graph.ops import builtin_registry, families
from regraft.graph.proto import schema


def test_each_op_def_is_found_by_its_name():
    listed = schema.message("OpList").FromString(Path(schema.__file__).with_name("ops.binpb").read_bytes()).op
    assert dict(schema.op_defs()) == {op.name: op for op in listed}


def test_the_index_leads_to_each_op_info():
    assert dict(builtin_registry().modelled) == {info.name: info for infos in families().values() for info in infos}
