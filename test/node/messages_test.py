"""Checks that each message which docs/troubleshooting.md quotes is still in the source."""

import re
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# Literals that follow each other, perhaps around a macro such as PRIu64, make one text.
LITERALS = re.compile(r'"(?:[^"\\\n]|\\.)*"(?:\s*(?:PRI\w+\s*)?"(?:[^"\\\n]|\\.)*")*')


def texts_of(source: Path) -> str:
    code = re.sub(r"^\s*(//|#include).*|'\\?\"'", "", source.read_text(), flags=re.MULTILINE)
    return "\n".join(re.sub(r'"\s*(PRI\w+\s*)?"', "", text) for text in LITERALS.findall(code))


class Troubleshooting(unittest.TestCase):
    def test_quoted_messages_are_in_the_source(self) -> None:
        sources = [texts_of(source) for source in (ROOT / "src").rglob("*.[ch]")]
        page = (ROOT / "docs/troubleshooting.md").read_text()
        first_cells = re.findall(r"^\| (`.*?) \|", page, flags=re.MULTILINE)
        phrases = [phrase for cell in first_cells for phrase in re.findall("`(.*?)`", cell)]
        self.assertGreater(len(phrases), 100)
        for phrase in phrases:
            parts = [part.strip() for part in phrase.split("…")]
            found = any(all(part in texts for part in parts) for texts in sources)
            with self.subTest(phrase):
                self.assertTrue(found)


if __name__ == "__main__":
    unittest.main()
