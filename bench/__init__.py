"""Upwell's benchmarks; docs/benchmarks.md has their method."""
