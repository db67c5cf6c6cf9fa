"""From a fitted distance field to a trimmed, coloured mesh."""
