# Other tools' dumps, and the workbook: their layers, tests and benchmarks.
