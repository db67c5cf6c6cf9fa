"""LZF decompression, for PCD files."""

import numpy as np

from mfn3d.backend.kernels import kernel


@kernel
def decompress_lzf(compressed: np.ndarray, output: np.ndarray) -> int:
    """Decompress into `output` (uint8). Return the byte count, or -1 if the data is invalid or too long."""
    read_position = write_position = np.int64(0)
    while read_position < len(compressed):
        control = np.int64(compressed[read_position])
        read_position += 1
        if control < 32:  # a literal run
            length = control + 1
            if read_position + length > len(compressed) or write_position + length > len(output):
                return -1
            for index in range(length):
                output[write_position + index] = compressed[read_position + index]
            read_position += length
        else:  # a back-reference, which may overlap its own output
            length = (control >> 5) + 2
            if length == 9 and read_position < len(compressed):
                length += np.int64(compressed[read_position])
                read_position += 1
            if read_position >= len(compressed):
                return -1
            start = write_position - ((control & 31) << 8) - np.int64(compressed[read_position]) - 1
            read_position += 1
            if start < 0 or write_position + length > len(output):
                return -1
            for index in range(length):
                output[write_position + index] = output[start + index]
        write_position += length
    return int(write_position)
