"""Benchmarks. Each module is one `surefoot bench` command."""
