import numpy as np

from sen12builder.store.shards import encode


def test_chunks_are_shuffled_as_their_metadata_says():
    ((chunk, _),) = encode(np.arange(64 * 64, dtype=np.uint16).reshape(64, 64))
    flags, type_size = chunk[2:4]
    assert (flags & 1, type_size) == (1, 2)
