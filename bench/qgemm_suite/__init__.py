"""Times qgemm beside other libraries. See docs/benchmarks.md."""
