"""Real tables, series and river sensors, beside what an analyst would otherwise use: ``python -m benchmarks.field``."""
