"""Extracts the examples from Markdown pages."""

import re


def read_code_blocks(page_path, language):
    """Return the fenced blocks of `language`, each padded so that its line numbers match the page's."""
    text = page_path.read_text(encoding="utf-8")
    matches = re.finditer(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    return ["\n" * text.count("\n", 0, match.start(1)) + match[1] for match in matches]
