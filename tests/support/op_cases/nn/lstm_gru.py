import numpy as np


def arrays(draw, **shapes):
    return {name: draw.array(np.float32, shape) for name, shape in shapes.items()}


def lstm(timed, has_forget_bias=True):
    def case(draw):
        steps, batch, inputs, cells = draw.shape(4, 4, empty=False)
        state, x = (batch, cells), (steps,) * timed + (batch, inputs)
        arguments = arrays(draw, x=x, cs_prev=state, h_prev=state, w=(inputs + cells + draw.flag(0.05), 4 * cells))
        arguments |= arrays(draw, wci=(cells,), wcf=(cells,), wco=(cells,), b=(4 * cells,))
        arguments |= {"cell_clip": draw.choice([-1.0, 0.0, 0.5]), "use_peephole": draw.flag()}
        if has_forget_bias:
            arguments["forget_bias"] = draw.choice([0.0, 1.0])
        if timed:
            arguments["seq_len_max"] = np.int64(steps)  # past it, TensorFlow leaves stray memory in the gates
        draw.tolerance = 1e-4
        return arguments

    return case


def gru(draw):
    batch, inputs, cells = draw.shape(3, 3, empty=False)
    arguments = arrays(
        draw, x=(batch, inputs), h_prev=(batch + draw.flag(0.05), cells), b_ru=(2 * cells,), b_c=(cells,)
    )
    return arguments | arrays(draw, w_ru=(inputs + cells, 2 * cells), w_c=(inputs + cells, cells))


CASES = {"LSTMBlockCell": lstm(False), "BlockLSTM": lstm(True), "BlockLSTMV2": lstm(True, False), "GRUBlockCell": gru}
