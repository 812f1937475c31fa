"""Removes the Markdown and HTML that an issue or a chat puts around a traceback."""

from __future__ import annotations

import re

_LINK = re.compile(r"<a href=[^>]*>([^<]*)</a>|\[([^\][]*)\]\((?:http|file|vscode)[^)]*\)")
# A fence may share a line with the traceback. `~~~` alone is also an underline, so it stays.
_BREAK = re.compile(
    r"`{3,}(?:[\w+-]*(?=[ \t]*\r?$))?|<br ?/?>(?:\r?\n)?"
    r"|</?(?:pre|code|details|summary|p)\b[^<>]*>",
    re.MULTILINE,
)
_ESCAPED = re.compile(r"\\([_*<>\[\]()#~^!.-])")
_BOLD_DUNDER = re.compile(r"\*\*([a-z]+)\*\*")  # what an editor makes of `__init__`
_BLOCK_MARKS = r"(?:[ \t]*+(?:[>*+-]|\#+|\d+\.)[ \t]++)*+"  # of quotes, lists and headings
_CODE_LINE = re.compile(rf"^{_BLOCK_MARKS}[ \t]*`([^`\n]*)`[ \t]*\r?$", re.MULTILINE)
_ERROR_LINE = re.compile(
    rf"""^(?:
        {_BLOCK_MARKS} (?:[ \t]*[*_`]+)?
      | [^\n"'(]*? [ \t] (?:`|\*\*)  # quoted in a sentence
      | [ \t*_\#]*+ \w[\w ]*+ \**:[*_]*[ \t]+ (?=RuntimeError|TypeError)  # after a label
    ) (?P<kind>[A-Za-z][\w.]*Error) [*_`]*:[*_`]*[ \t] (?P<message>.*)""",
    re.MULTILINE | re.VERBOSE,
)


def without_markdown(text: str) -> str:
    text = _LINK.sub(lambda link: link[1] or link[2] or "", text)
    text = _CODE_LINE.sub(r"\1", _BREAK.sub("\n", text))
    if re.search(r"\\<module\\?>|\\_\\_", text):  # otherwise a backslash is a Windows path's
        text = _ESCAPED.sub(r"\1", text)
    text = re.sub(r'(?m)^.*File ".*', lambda line: _BOLD_DUNDER.sub(r"__\1__", line[0]), text)
    text = re.sub(r"(?m)^([ \t]*)`([^`\n]*)$", r"\1\2", text)  # opens code that spans lines
    return _ERROR_LINE.sub(r"\g<kind>: \g<message>", text)
