"""The executor's overhead for each node, on graphs of scalar constants. Exits 1 if it grows with their number."""

import sys
import timeit

from regraft import Executor
from regraft.testing import parse

COUNTS = (1, 8, 64, 512, 1024)
NODES_PER_TRIAL = 50_000
NOISE = 1.25


def nodes_per_second(count, sequential):
    lines = (f"c{n} = Const({n}.0{f', ^c{n - 1}' if sequential and n else ''})" for n in range(count))
    executor, targets = Executor(parse("\n".join(lines))), tuple(f"c{n}" for n in range(count))
    executor.run(targets=targets)
    runs = NODES_PER_TRIAL // max(count, 8)
    return runs * count / min(timeit.repeat(lambda: executor.run(targets=targets), number=runs, repeat=5))


def main():
    steady = True
    print(f"{'nodes/s':12}" + "".join(f"{count:>12}" for count in COUNTS))
    for form in ("parallel", "sequential"):
        rates = {count: nodes_per_second(count, form == "sequential") for count in COUNTS}
        print(f"{form:12}" + "".join(f"{rate:>12,.0f}" for rate in rates.values()))
        steady = steady and rates[1024] * NOISE >= rates[64]
    return 0 if steady else 1


if __name__ == "__main__":
    sys.exit(main())
