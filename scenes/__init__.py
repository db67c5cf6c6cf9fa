"""Generated scans and solids whose true surface is known, for the demo, the tests and the benchmarks."""
