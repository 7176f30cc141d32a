from .lookup_table import KEYS, TYPES, some_keys


def table(op):
    def scenario(program, draw):
        """In its second run, the table is empty again."""
        program.runs = 2
        key_dtype, value_dtype = draw.choice([TYPES[0], TYPES[2]])
        keys, shape = KEYS[key_dtype], (2,) if "OfTensors" in op else ()
        attrs = {"key_dtype": key_dtype, "value_dtype": value_dtype} | ({"value_shape": shape} if shape else {})
        handle = program.call(op, *([keys[3, ...], keys[4, ...]] if "Dense" in op else []), **attrs)
        program.call("LookupTableSizeV2", handle)
        fill = "LookupTableInsertV2" if "Mutable" in op else "LookupTableImportV2"
        program.call(fill, handle, keys[:2], draw.array(value_dtype, (2, *shape)))
        program.call("LookupTableFindV2", handle, some_keys(draw, key_dtype, 2), draw.array(value_dtype, shape))

    return scenario


FORMS = ["HashTable", "MutableHashTable", "MutableHashTableOfTensors", "MutableDenseHashTable"]
SCENARIOS = {f"Anonymous{form}": table(f"Anonymous{form}") for form in FORMS}
