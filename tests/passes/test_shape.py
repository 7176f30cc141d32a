import pytest

from regraft.testing import assert_rewrites

X = "x = Placeholder() : f32[?,4,6]\n"
SIZES = X + "s = Shape(x)\nb = StridedSlice(s, [0], [1], [1], shrink_axis_mask=1)\n"
BRANCH = X + "p = Placeholder() : bool[]\ns = Switch(x, p)\npivot = Identity(s:1)\n"


def test_a_known_dimension_beside_an_unknown_one_is_a_constant():
    assert_rewrites(
        "shape", X + "s = Shape(x)\ny = StridedSlice(s, [1], [3], [1])\nreturn y", X + "y = Const([4,6])\nreturn y"
    )
    assert_rewrites("shape", X + "s = Shape(x)\ny = StridedSlice(s, [0], [2], [1])\nreturn y")


def test_unpacked_dimensions_likewise():
    source = X + "s = Shape(x)\nu = Unpack(s, num=3)\ny = Fill([2], {})\nreturn y"
    assert_rewrites("shape", source.format("u:2"), X + "y = Fill([2], 6)\nreturn y")
    assert_rewrites("shape", source.format("u"))


def test_a_dynamic_batch_becomes_minus_one():
    assert_rewrites(
        "shape", SIZES + "p = Pack(b, 24)\ny = Reshape(x, p)\nreturn y", X + "y = Reshape(x, [-1,24])\nreturn y"
    )


@pytest.mark.parametrize(
    "source",
    [
        SIZES + "z = Placeholder() : f32[?,24]\np = Pack(b, 24)\ny = Reshape(z, p)\nreturn y",
        SIZES.replace("4,6", "0,6") + "p = Pack(b, 0)\ny = Reshape(x, p)\nreturn y",
    ],
)
def test_not_if_the_batch_is_anothers_or_minus_one_could_not_tell_it(source):
    assert_rewrites("shape", source)


def test_a_shape_taken_apart_and_packed_again():
    tail = "y = Fill({}, 1.0)\nreturn y"
    assert_rewrites("shape", SIZES + "p = Pack(b, 4, 6)\n" + tail.format("p"), X + "s = Shape(x)\n" + tail.format("s"))
    assert_rewrites("shape", SIZES + "p = Pack(b, 6, 4)\n" + tail.format("p"))


def test_a_size_is_read_once_where_it_first_appears():
    head = "x = Placeholder() : f32[?,?]\na = Neg(x)\nc = Abs(a)\n"
    read = "s{0} = Shape({0})\nn{0} = StridedSlice(s{0}, [1], [2], [1], shrink_axis_mask=1)\n"
    assert_rewrites(
        ["shape", "common_subgraph_elimination"],
        head + read.format("a") + read.format("c") + "y = Pack(na, nc)\nreturn y, c",
        head + read.format("x") + "y = Pack(nx, nx)\nreturn y, c",
    )


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("a = Reshape(x, [-1,24])\ny = Reshape(a, [-1,2,12])", "y = Reshape(x, [-1,2,12])"),
        ("a = ExpandDims(x, 1)\ny = Reshape(a, [-1])", "y = Reshape(x, [-1])"),
        ("a = Reshape(x, [-1,1,24])\ny = Squeeze(a, squeeze_dims=[1])", "y = Reshape(x, [-1,24])"),
        ("a = Reshape(x, [-1,24])\ny = Reshape(a, [-1,4,6])", "y = Identity(x)"),
        ("a = ExpandDims(x, 1)\ny = Squeeze(a, squeeze_dims=[1])", "y = Identity(x)"),
        ("y = Tile(x, [1,1,1])", "y = Identity(x)"),
        ("s = Shape(x)\ny = BroadcastTo(x, s)", "y = Identity(x)"),
        ("y = Pad(x, [[0,0],[0,0],[0,0]])", "y = Identity(x)"),
        ("y = Slice(x, [0,0,0], [-1,4,-1])", "y = Identity(x)"),
        ("y = StridedSlice(x, [5,0], [0,9], [1,1], begin_mask=1, end_mask=1)", "y = Identity(x)"),
        ("y = EnsureShape(x, shape=shape[?,4,?])", "y = Identity(x)"),
        ("a = Sum(x, 0)\ny = ZerosLike(a)", "y = Const(0.0:f32[4,6])"),
        ("a = Neg(x)\ny = Identity(a)", "y = Neg(x)"),
    ],
)
def test_what_does_nothing_goes(before, after):
    assert_rewrites("shape", f"{X}{before}\nreturn y", f"{X}{after}\nreturn y")


@pytest.mark.parametrize(
    "source",
    [
        "y = Reshape(x, [-1,6,4])",
        "y = Reshape(x, [2,4,6])",
        "y = Tile(x, [2,1,1])",
        "y = BroadcastTo(x, [2,4,6])",
        "y = Pad(x, [[0,1],[0,0],[0,0]])",
        "y = Slice(x, [0,0,0], [1,4,6])",
        "y = StridedSlice(x, [0], [0], [-1], begin_mask=1, end_mask=1)",
        "y = StridedSlice(x, [0], [100], [1])",
        "y = EnsureShape(x, shape=shape[2,4,6])",
        "y = ZerosLike(x)",
        "a = Neg(x)\ny = Identity(a)\nreturn a",
        "a = Neg(x)\ny = Identity(a)\nfeed y",
    ],
)
def test_near_misses(source):
    assert_rewrites("shape", f"{X}{source}\nreturn y")


def test_equal_shapes_are_read_once():
    head = "x = Placeholder() : f32[?,?]\na = Neg(x)\nc = Abs(a)\n"
    assert_rewrites(
        ["shape", "common_subgraph_elimination"],
        head + "s = Shape(a)\nt = Shape(c)\ny = Pack(s, t)\nreturn y, c",
        head + "s = Shape(x)\ny = Pack(s, s)\nreturn y, c",
    )


def test_a_gradient_that_was_not_broadcast_is_not_summed():
    source = (
        X + "s = Shape(x)\naxes = BroadcastGradientArgs(s, {})\ntotal = Sum(x, axes)\ny = Reshape(total, s)\nreturn y"
    )
    assert_rewrites("shape", source.format("[6]"), X + "y = Identity(x)\nreturn y")
    assert_rewrites("shape", source.format("[1,1,1,6]"))


def test_a_web_of_noops_comes_down_to_the_last_effect_behind_it():
    head = X + "c = Assert(true, x)\nd = Assert(true, x, ^c)\n"
    web = "m = NoOp(^c, ^d)\nn = NoOp(^c, ^m)\no = NoOp(^m, ^d)\n"
    assert_rewrites("shape", head + web + "y = Abs(x, ^n, ^o)\nreturn y", head + "y = Abs(x, ^d)\nreturn y")


def test_an_edge_from_an_unread_pure_node_goes():
    assert_rewrites("shape", X + "a = Neg(x)\nn = NoOp(^a)\ny = Abs(x, ^n)\nreturn y", X + "y = Abs(x)\nreturn y")


def test_an_edge_that_leads_to_an_effect_stays_unless_an_input_does_too():
    head = "x = Placeholder() : f32[2]\nc = Assert(true, x)\na = Neg(x, ^c)\n"
    assert_rewrites("shape", head + "y = Abs(x, ^a)\nreturn y, a", head + "y = Abs(x, ^c)\nreturn y, a")
    assert_rewrites("shape", head + "e = Exp(x, ^c)\ny = Abs(a, ^e)\nreturn y", head + "y = Abs(a)\nreturn y")


def test_an_edge_into_a_branch_stays_unless_an_input_is_in_that_branch():
    tail = "y = Merge(s, t)\nreturn y, ^pivot"
    assert_rewrites("shape", BRANCH + "t = Neg(x, ^pivot)\n" + tail)
    other = BRANCH + "n = Neg(x)\nr = Switch(n, p)\n"
    assert_rewrites("shape", other + "t = Neg(r:1, ^pivot)\n" + tail, other + "t = Neg(r:1)\n" + tail)
    assert_rewrites("shape", other + "t = Neg(r, ^pivot)\n" + tail)


@pytest.mark.parametrize("controls", ["^first, ^second", "^second, ^first"])
def test_an_edge_goes_that_an_input_and_another_edge_cover_between_them(controls):
    source = (
        X
        + """
        p = Placeholder() : bool[]
        checked = CheckNumerics(x, message="m")
        s = Switch(x, p)
        r = Switch(checked, p)
        first = Identity(r:1)
        second = Assert(p, checked)
        t = Neg(s:1, {})
        y = Merge(s, t)
        return y, ^first
    """
    )
    assert_rewrites("shape", source.format(controls), source.format("^second"))


def test_a_constant_leaves_a_branch_that_its_readers_are_in_anyway():
    source = BRANCH + "k = Const(2.0{})\nt = Mul({}, k)\ny = Merge(s, t)\nreturn y, ^pivot"
    assert_rewrites("shape", source.format(", ^pivot", "s:1"), source.format("", "s:1"))
    assert_rewrites("shape", source.format(", ^pivot", "x"))


def test_a_fill_waits_for_its_branch_so_that_its_constants_need_not():
    source = BRANCH + "n = Const([2,4,6]{0})\nk = Const(2.0{0})\nt = Fill(n, k{1})\ny = Merge(s, t)\nreturn y, ^pivot"
    assert_rewrites("shape", source.format(", ^pivot", ""), source.format("", ", ^pivot"))


def test_an_edge_that_places_a_constant_in_a_loop_stays():
    head = 'x = Placeholder() : f32[]\ne = Enter(x, frame_name="loop", is_constant=true)\n'
    assert_rewrites("shape", head + "k = Const(2.0, ^e)\nm = Mul(e, k)\ny = Exit(m)\nreturn y")


def test_an_edge_from_a_reader_of_a_reference_variable_stays():
    head = "v = VariableV2() : f32[]\ninit = Assign(v, 1.0)\nread = Identity(v)\nold = Neg(read)\n"
    assert_rewrites("shape", head + "w = AssignAdd(v, 1.0, ^old)\nreturn old, ^w, ^init")
