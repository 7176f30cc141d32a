"""A small model cannot make inference or folding take a great deal of time or memory."""

import subprocess
import sys

import pytest

import regraft
from support.graphs import parse

DOUBLINGS = "\n".join(f"s{step + 1} = StringJoin(s{step}, s{step})" for step in range(40))
HUGE = {
    "list": "l = TensorListReserve(-1, 100000000, element_dtype=f32)\ny = TensorListLength(l)",
    "doubled": f's0 = Const("ab")\n{DOUBLINGS}\ny = StringLength(s40)',
    "wide": "y = AsString([1, 2, 3], width=300000000)",
    "separator": f'y = ReduceJoin("":string[4000000], [0], separator="{"-" * 200}")',
    "padded": """y = StringNGrams(["a"], [0, 1], ngram_widths=[40000], pad_width=-1, separator="-", left_pad="",
        right_pad="", preserve_short_sequences=false)""".replace("\n", ""),
    "empty": 'y = DenseToDenseSetOperation(0:i32[20000000,0], 0:i32[20000000,0], set_operation="union")',
    "splits": "y = RaggedTensorToSparse([0, 50000000]:i64, [1.0])",
    "ranges": "y = RaggedRange(0:i32[5000], 10000, 1)",
    "segments": "y = SegmentSum(1.0:f32[70000], 100000000:i32[70000])",
    "window": """y = Conv2D(1.0:f32[1,1,1,1], 1.0:f32[1,1,1,1], strides=[1,8192,8192,1], padding="EXPLICIT",
        explicit_paddings=[0,0,8192,8192,8192,8192,0,0])""".replace("\n", ""),
    "work": 'y = Conv2D(1.0:f32[1,2048,2048,1], 1.0:f32[1024,1024,1,1], strides=[1,1,1,1], padding="VALID")',
    "distance": """at = Const(0:i64[100000,2])
        y = EditDistance(at, 0:i32[100000], [1, 1]:i64, at, 1:i32[100000], [1, 1]:i64)""",
}
# The peak is checked, since folding takes a failed allocation for any other reason to leave a node.
OPTIMIZE = """
import resource, sys
import regraft
from regraft.graph import text
from regraft.graph.ops import builtin_registry

resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
resource.setrlimit(resource.RLIMIT_DATA, (4 << 30, 4 << 30))
for source in sys.argv[1:]:
    module = text.parse(source + "\\nz = Identity(y)\\nreturn z", builtin_registry())
    [y] = (node for node in module.graph if node.name == "y")
    print(y.outputs[0].type)
    regraft.optimize(module, ["z"])
    with open("/proc/self/status") as status:
        [peak] = (int(line.split()[1]) for line in status if line.startswith("VmHWM"))
    assert peak < 500_000, source[-80:]
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak from /proc")
def test_huge_results_are_left_to_run_time():
    done = subprocess.run([sys.executable, "-c", OPTIMIZE, *HUGE.values()], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert len(done.stdout.splitlines()) == len(HUGE)


def test_modest_text_is_still_folded():
    module = parse('n = AsString([1, 2], width=3)\ny = StringJoin(n, "px", separator=" ")\nreturn y')
    [y] = regraft.optimize(module, ["y"]).module.graph
    assert y.outputs[0].constant.tolist() == [b"  1 px", b"  2 px"]
