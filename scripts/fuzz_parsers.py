"""Fuzz one parser. Any input must give a result or a regraft.Error, in bounded time and memory.

Prints each other kind of exception once, keeps its input, and then exits 1. Given FILES, runs just those.
"""

import os
import random
import re
import shutil
import sys
import tempfile
import time
import traceback
import zlib
from contextlib import suppress
from pathlib import Path

import atheris
import click
import cramjam
import google_crc32c

ROOT = Path(__file__).resolve().parent.parent
# Only the code that reads and writes guides the search: tracing the rest too would make it crawl.
TRACED = {"attributes", "dtypes", "formats", "signature", "tensor", "text", "wire"}
UNTRACED = [f"regraft.graph.{path.stem}" for path in (ROOT / "graph").iterdir() if path.stem not in TRACED]
with atheris.instrument_imports(include=["regraft"], exclude=UNTRACED):
    import regraft
    from regraft.graph import text
    from regraft.graph.formats.checkpoint import reader, sstable
    from regraft.graph.formats.checkpoint.tensor_bundle import BundleWriter, read_bundle, shard_suffix
    from regraft.graph.formats.files.folder import Folder
    from regraft.graph.formats.graph_def.graph_def import write_graph_def
    from regraft.graph.ir import graph as graph_module
    from regraft.graph.ops import builtin_registry
    from regraft.graph.proto import text_format, wire
    from regraft.graph.proto.file_range import FileRange
    from regraft.graph.proto.messages import parsed, serialized
    from regraft.graph.registry import op_def
    from regraft.graph.tensors import dtypes

SEEDS = ROOT / "fixtures" / "parsers"
MAX_SECONDS, MAX_MEGABYTES, MAX_INPUT_BYTES = 30, 2048, 20_000  # for one input
NUMBERS = [*range(35), 64, 101, 255, 2**16, 2**31 - 1, 2**31, 2**32, 2**62, 2**63 - 1, -(2**63), -2, -1]
REGISTRY = builtin_registry()
OPS = [name.encode() for name in [*REGISTRY.modelled, "_Arg", "_Retval", "Unknown"]]
WORDS = rb"""
    string resource variant bool qint8 i4 f16 c64 u64 float8_e5m2 T N dtype value index _class branches
    Merge _Arg _Retval def return feed random true nan 1j 1e99 99999999999999999999 [] [[]] [1,"a"]
    "" "\xff" "a,(" %"" %"a:0" %"^a" shape[*] @f Const(1)
""".split()
# A checkpoint is fuzzed as one message of these. Its table is given as a file, or else as rows.
VERSION_1, TABLE, ROW, SHARD = map(wire.tag, range(1, 5))
KEY, VALUE = wire.tag(1), wire.tag(2)


def use_module(module, **options):
    """Reading is lazy, so a fault may show only when a part is used."""
    bodies = []
    for function in module.functions.values():
        with suppress(regraft.Error):
            dict(function.attrs)
            bodies.append(function.body or ())
    for node in (node for graph in [module.graph, *bodies] for node in graph):
        with suppress(regraft.Error):
            dict(node.attrs)
            [value.type for value in node.outputs]
    with suppress(regraft.Error):
        text.render(module)
    with suppress(regraft.Error):
        module = regraft.optimize(module, **options).module
    for name in ("out.pb", "out.pbtxt", "out.meta", "out") if len(module.graph) % 4 == 0 else ("out.pb",):
        with suppress(regraft.Error):
            regraft.save(module, name)


def try_wire(data):
    module = regraft.load(data)
    if module.saver:
        with suppress(regraft.Error):
            module = regraft.load(data, checkpoint=SEEDS / "model")
    use_module(module, freeze=len(data) % 2 == 0)


def try_text(data):
    use_module(text.parse(data.decode(errors="surrogateescape"), REGISTRY))


def try_checkpoint(data):
    fields = list(wire.fields(data))
    parts, rows = dict(fields), [dict(wire.fields(row)) for key, row in fields if key == ROW]
    index = parts.get(TABLE) or sstable.write_table({row.get(KEY, b""): row.get(VALUE, b"") for row in rows})
    prefix = Path("old" if VERSION_1 in parts else "new").resolve()
    Path("old" if VERSION_1 in parts else "new.index").write_bytes(index)
    Path("new" + shard_suffix(0, 1)).write_bytes(parts.get(SHARD, b""))
    tensors = reader.read_checkpoint(Folder(prefix), prefix)
    for tensor in tensors.values():
        with suppress(regraft.Error):
            array = tensor.array()
            assert (array.dtype, array.shape) == (tensor.dtype, tensor.shape)
            assert len(wire.join(tensor.encoded())) == wire.size(tensor.encoded())
    if zlib.crc32(data) % 64 == 0:  # it takes a hundred times as long as the rest
        with suppress(regraft.Error):
            use_module(regraft.load(SEEDS / "model.meta", checkpoint=prefix), freeze=True)
    writer = BundleWriter(tensors)
    shard = FileRange.of(b"".join(writer.shard()))
    copies = read_bundle(FileRange.of(b"".join(writer.index())), lambda suffix: (shard, suffix))
    for key, tensor in tensors.items():
        ours, theirs = copies[key].array(), tensor.array()
        assert ours.tolist() == theirs.tolist() if tensor.dtype == dtypes.STRING else ours.tobytes() == theirs.tobytes()


def text_graphs():
    return sorted((ROOT / "fixtures").glob("**/*.pbtxt"))


def small_texts():
    """The smaller the graph, the more inputs are tried in a second."""
    return (SEEDS / "small_graphs.txt").read_bytes().split(b"\n\n")


def wire_seeds():
    seeds = [serialized(text_format.parse(path.read_bytes(), "GraphDef")) for path in text_graphs()]
    small = [wire.join(write_graph_def(text.parse(source.decode(), REGISTRY))) for source in small_texts()]
    seeds += [*small, *(text_format.render(graph, "GraphDef") for graph in small[:3])]
    return [*seeds, (SEEDS / "model.meta").read_bytes(), (SEEDS / "functions.pb").read_bytes()]


def text_seeds():
    seeds = [text.render(regraft.load(path.read_bytes())).encode() for path in [*text_graphs(), SEEDS / "functions.pb"]]
    return seeds + small_texts()


def checkpoint_seeds():
    """From here on every checksum is that of nothing, so that a mutated file gets past them."""
    old, new = (
        dict(sstable.Table(FileRange.of((SEEDS / n).read_bytes())).items()) for n in ("version_1.ckpt", "model.index")
    )
    google_crc32c.extend = lambda so_far, data: 0
    for key in new.keys() - {b""}:
        entry = parsed("BundleEntryProto", new[key])
        entry.crc32c = sstable.masked(0)
        new[key] = serialized(entry)
    shard = wire.field(SHARD, (SEEDS / f"model{shard_suffix(0, 1)}").read_bytes())
    seeds = []
    for rows, rest in [(old, wire.field(VERSION_1, b"")), (new, shard)]:
        listed = b"".join(wire.field(ROW, wire.field(KEY, key) + wire.field(VALUE, row)) for key, row in rows.items())
        seeds += [
            listed + rest,
            *(wire.field(TABLE, file) + rest for file in (sstable.write_table(rows), snappy(rows))),
        ]
    return seeds


def snappy(rows):
    """A table of one compressed block, which regraft reads and never writes."""
    block = bytes(cramjam.snappy.compress_raw(sstable._block_of(sorted(rows.items()))))
    index = sstable._block_of([(b"\xff", wire.varint(0) + wire.varint(len(block)))])
    body = block + sstable._trailer(block, 1)
    handle = wire.varint(len(body)) + wire.varint(len(index))
    return body + index + sstable._trailer(index, 0) + (handle + handle).ljust(40, b"\0") + sstable.MAGIC


def mutate_message(data, max_size, seed):
    """Change one field at any depth, and mend the lengths around it. Blind changes seldom get past the framing."""
    chance = random.Random(seed)
    by_tag = {}
    pending = [data]
    while pending:
        for key, payload in fields_of(pending.pop()):
            by_tag.setdefault(key, []).append(payload)
            pending += [payload] if key & 7 == wire.DELIMITED else []

    def mutated(message):
        fields = fields_of(message)
        if not fields or chance.random() < 0.04:
            return atheris.Mutate(message, len(message) + 16)
        at = chance.randrange(len(fields))
        key, payload = fields[at]
        roll = chance.random()
        if roll < 0.04:
            del fields[at]
        elif roll < 0.08:
            other = chance.choice([key, chance.choice(list(by_tag))])
            fields.insert(at, (other, chance.choice(by_tag.get(other, [payload]))))
        elif roll < 0.11:
            fields[at] = wire.tag(chance.randrange(1, 19), key & 7), payload
        elif key & 7 == wire.VARINT:
            fields[at] = key, wire.varint(chance.choice(NUMBERS))
        elif key & 7 != wire.DELIMITED:
            fields[at] = key, chance.randbytes(len(payload))
        elif roll < (0.15 if fields_of(payload) else 0.7):
            fields[at] = key, chance.choice(OPS if payload in OPS and chance.random() < 0.5 else by_tag[key])
        else:
            fields[at] = key, mutated(payload)
        return b"".join(wire.field(*field) for field in fields)

    return mutated(data)[:max_size]


def fields_of(data):
    try:
        return list(wire.fields(data))
    except regraft.Error:
        return []


def mutate_text(data, max_size, seed):
    """Mostly, put another word or number in the place of one."""
    chance, words = random.Random(seed), re.split(rb'(%?"[^"]*"|[\w/.-]+)', data)
    if len(words) == 1 or chance.random() < 0.3:
        return atheris.Mutate(data, max_size)
    at = chance.randrange(1, len(words), 2)
    alike = OPS if words[at] in OPS else [b"%d" % n for n in NUMBERS] if words[at][:1].isdigit() else words[1::2]
    words[at] = chance.choice(chance.choice([alike, WORDS]))
    return b"".join(words)[:max_size]


PARSERS = {
    "wire": (try_wire, wire_seeds, mutate_message),
    "checkpoint": (try_checkpoint, checkpoint_seeds, mutate_message),
    "text": (try_text, text_seeds, mutate_text),
}


def shrink_limits():
    """So that small inputs fall on both sides of each. tests/test_limits.py tries the real ones."""
    wire.LARGE_BYTES, wire.MESSAGE_LIMIT = 128, 1 << 22
    op_def.MAX_LIST_LENGTH = graph_module.MAX_UNKNOWN_OUTPUTS = 1000


class Campaign:
    def __init__(self, attempt, folder, seconds):
        self.attempt, self.folder = attempt, folder
        self.deadline = time.monotonic() + seconds
        self.tried, self.faults = 0, set()
        self.scratch = tempfile.mkdtemp()
        os.chdir(self.scratch)

    def run_one(self, data):
        if time.monotonic() > self.deadline:
            self.finish()
        self.tried += 1
        try:
            self.attempt(data)
        except regraft.Error:
            pass
        except Exception as error:
            self.record(error, data)

    def record(self, error, data):
        place = [frame for frame in traceback.extract_tb(error.__traceback__) if "site-packages" not in frame.filename]
        kind = f"{type(error).__name__}-{Path(place[-1].filename).stem}-{place[-1].lineno}"
        if kind not in self.faults:
            self.faults.add(kind)
            (self.folder / kind).write_bytes(data)
            click.echo(f"{''.join(traceback.format_exception(error, limit=-8))}The input is {self.folder / kind}\n")

    def finish(self):
        click.echo(f"{len(self.faults)} kinds of fault in {self.tried} inputs.")
        shutil.rmtree(self.scratch)
        os._exit(1 if self.faults else 0)  # libFuzzer never returns, and takes any other exit for a crash


@click.command(help=__doc__)
@click.argument("parser", type=click.Choice(list(PARSERS)))
@click.argument("files", nargs=-1, type=click.File("rb"))
@click.option("--seconds", type=click.IntRange(1), default=600, show_default=True, help="How long to go on.")
def main(parser, files, seconds):
    attempt, seeds, mutate = PARSERS[parser]
    folder = ROOT / "build" / "fuzz" / parser
    (folder / "corpus").mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds()):
        (folder / "corpus" / f"seed-{number}").write_bytes(seed)
    shrink_limits()
    campaign = Campaign(attempt, folder, seconds)
    if files:
        for file in files:
            campaign.run_one(file.read())
        campaign.finish()
    limits = [f"-timeout={MAX_SECONDS}", f"-rss_limit_mb={MAX_MEGABYTES}", f"-max_len={MAX_INPUT_BYTES}"]
    options = [f"-artifact_prefix={folder}/", "-verbosity=0", "-entropic_scale_per_exec_time=1"]
    arguments = [sys.argv[0], str(folder / "corpus"), *options, *limits]
    atheris.Setup(arguments, campaign.run_one, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
