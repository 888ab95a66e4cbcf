"""Derives structured input from the fuzzer's bytes."""

from copy import deepcopy

EDGE_CASE_VALUES = [
    None,
    True,
    0,
    -1,
    1.5,
    2**70,
    "",
    "x",
    "\ud83d",
    [],
    [None],
    [{}],
    {},
    {"type": "x"},
]
EDGE_CASE_VALUES += [
    float("inf"),
    {"\udc00": ["\ud83d"]},
    "error",
    "length",
    "text",
    "reasoning",
    "a\0b",
]


class FuzzedDataProvider:
    """Each choice consumes one byte of `data`. After the last byte, index 0 is always chosen."""

    def __init__(self, data):
        self._data = data
        self._offset = 0

    @property
    def has_remaining_bytes(self):
        return self._offset < len(self._data)

    def pick_index(self, count):
        byte = self._data[self._offset] if self.has_remaining_bytes else 0
        self._offset += 1
        return byte % count

    def pick_value(self, options):
        return options[self.pick_index(len(options))]

    def consume_remaining_bytes(self):
        remaining_bytes = self._data[self._offset :]
        self._offset = len(self._data)
        return remaining_bytes

    def mutate_value(self, value):
        """Replace one nested item of `value` with one of `EDGE_CASE_VALUES`, or delete it."""
        while True:
            key = self.pick_value(list(value) if isinstance(value, dict) else range(len(value)))
            child = value[key]
            if not (isinstance(child, dict | list) and child and self.pick_index(4)):
                break
            value = child
        if isinstance(value, dict) and self.pick_index(4) == 1:
            del value[key]
        else:
            value[key] = deepcopy(self.pick_value(EDGE_CASE_VALUES))


def split_into_chunks(data, size):
    return [data[start : start + size] for start in range(0, len(data), size)]
