def two_runs(op):
    def scenario(program, draw):
        program.runs = 2
        classes, count = draw.choice([8, 1000]), draw.integer(1, 2)
        attrs = {"num_true": count, "num_sampled": draw.integer(1, 8), "unique": draw.flag(), "range_max": classes}
        program.call(op, draw.rng.integers(0, classes, (3, count)), seed=draw.integer(1, 9), seed2=4, **attrs)

    return scenario


def hits(draw):
    draw.shape_depends_on_data = True
    true_classes = draw.rng.integers(0, 6, draw.shape(2, 2, empty=False))
    sampled = draw.rng.integers(0, 6, draw.integer(0, 4))
    return {"true_classes": true_classes, "sampled_candidates": sampled, "num_true": true_classes.shape[1]}


CASES = {"ComputeAccidentalHits": hits}
SCENARIOS = {op: two_runs(op) for op in ("UniformCandidateSampler", "LogUniformCandidateSampler")}
