from regraft.testing import assert_rewrites

CALL = """
    v = VarHandleOp(shared_name="v") : f32[]
    init = AssignVariableOp(v, 0.0)
    y = StatefulPartitionedCall(v, ^init, f=@f)
    return y
"""


def test_unneeded_nodes_and_functions_go():
    assert_rewrites(
        "pruning",
        """
        def f(a: f32) {
            return a
        }
        x = Placeholder() : f32[2]
        unused = f(x)
        y = Neg(x)
        return y
        """,
        "x = Placeholder() : f32[2]\n y = Neg(x)\n return y",
    )


def test_other_implementations_of_a_called_interface_stay():
    assert_rewrites(
        "pruning",
        """
        def cpu(a: f32, api_implements="lstm") {
            return a
        }
        def gpu(a: f32, api_implements="lstm") {
            return a
        }
        y = PartitionedCall(1.0, f=@cpu)
        return y
        """,
    )


def test_a_body_keeps_its_writes_but_not_its_unread_draws():
    body = "def f(h: resource) {{\n add = AssignAddVariableOp(h, 1.0)\n {}\n return 1.0\n }}"
    assert_rewrites("pruning", body.format("draw = RandomUniform([2], dtype=f32)") + CALL, body.format("") + CALL)


def test_an_idle_control_result_gives_way_to_the_effect_behind_it():
    assert_rewrites(
        "pruning",
        """
        def f(h: resource) {
            add = AssignAddVariableOp(h, 1.0)
            unread = ReadVariableOp(h, ^add, dtype=f32)
            done = NoOp(^unread)
            return 1.0, ^done
        }
        """
        + CALL,
        "def f(h: resource) {\n add = AssignAddVariableOp(h, 1.0)\n return 1.0, ^add\n }" + CALL,
    )


def test_a_read_that_is_used_stays_a_control_result():
    assert_rewrites("pruning", "def f(h: resource) {\n r = ReadVariableOp(h, dtype=f32)\n return r, ^r\n }" + CALL)
