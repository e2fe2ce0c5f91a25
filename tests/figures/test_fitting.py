import pytest

from gtdsweep.figures.fitting import width, wrap


@pytest.mark.parametrize(
    ("text", "widest", "lines"),
    [
        (
            "walk, tuned at 2 noise features",
            "tuned at 2 noise features",
            ["walk,", "tuned at 2 noise features"],
        ),
        ("walk, features=dependent", "features=de", ["walk,", "features=", "dependent"]),
        ("aaaaaa\naa", "aaaa", ["aaaa", "aa", "aa"]),
    ],
)
def test_lines_end_after_phrases_or_else_after_words_or_their_parts(text, widest, lines):
    assert wrap(text, width(widest)).split("\n") == lines
