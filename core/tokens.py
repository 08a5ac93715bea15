"""Counting tokens without a vocabulary, so that nothing is downloaded."""

import string

_PROSE = (string.ascii_lowercase + " ").encode()
_ASCII = bytes(range(128))
_SAMPLED_OVER, _SAMPLES, _SAMPLE_LENGTH = 500_000, 500, 200


def count_tokens(text: str) -> int:
    """Four lower-case letters make a token, as do two digits, capitals or marks.

    Other scripts go by their UTF-8 length, which gives a Chinese character 1.2 tokens. A text
    that is longer than most windows is judged by evenly spread samples.
    """
    if len(text) > _SAMPLED_OVER:
        starts = range(0, len(text), len(text) // _SAMPLES)
        sample = "".join(text[start : start + _SAMPLE_LENGTH] for start in starts)
        return count_tokens(sample) * len(text) // len(sample)
    data = text.encode(errors="replace")
    dense = data.translate(None, _PROSE)
    foreign = 0 if text.isascii() else len(dense.translate(None, _ASCII))
    return int((len(data) - len(dense)) / 4 + (len(dense) - foreign) / 2 + foreign * 0.4) + 1


def first_tokens(text: str, limit: int) -> str:
    """The start of `text`, within `limit` tokens."""
    text = text[: max(limit, 0) * 4]
    while text and (count := count_tokens(text)) > limit:
        text = text[: len(text) * limit // count]
    return text


def last_tokens(text: str, limit: int) -> str:
    return first_tokens(text[: -max(limit, 0) * 4 - 1 : -1], limit)[::-1]
