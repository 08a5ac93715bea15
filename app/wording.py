"""Figures in words, the same on a terminal and in the console."""

from surefoot.journal import Distribution, Rate


def percent(rate: Rate) -> str:
    if rate.rate is None:
        return "n/a"
    # Rounding must not turn a rare failure into none at all.
    shown = min(max(rate.rate, 0.001), 0.999) if 0 < rate.rate < 1 else rate.rate
    return f"{shown:.1%}".replace(".0%", "%")


def bucket_labels(distribution: Distribution, unit: str) -> list[str]:
    bounds = [bucket.up_to for bucket in distribution.buckets[:-1]]
    return [*(f"≤ {unit}{bound:g}" for bound in bounds), f"> {unit}{bounds[-1]:g}"]
