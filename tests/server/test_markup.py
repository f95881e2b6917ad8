"""Markdown as the page gets it."""

import pytest

from luff.server.markup import render


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("**注意：**请先备份", "<strong>注意：</strong>请先备份"),  # noqa: RUF001
        ("见 https://example.com/a?b=1。", 'href="https://example.com/a?b=1">https://example.com/a?b=1</a>。'),
        ("[https://a.example](https://b.example)", 'href="https://b.example">https://a.example</a></p>'),
        ("[the parser](src/parser.py)", '<span class="place" title="src/parser.py">the parser</span>'),
        ("`https://example.com` and 2 ** 3 ** 4", "<code>https://example.com</code> and 2 ** 3 ** 4"),
        ("- [ ] one\n- [x] two", '<li class="box">☐ one</li>\n<li class="box">☑ two</li>'),
        ("| a | b |\n|-|-|\n| `x | y` | z |\n\n```\n| `p | q` |\n```", "<td><code>x | y</code></td>\n<td>z</td>"),
        ("````\n```\n| `p | q` |\n````", "| `p | q` |"),
    ],
)
async def test_it_reads_as_its_writer_meant(text, expected):
    assert expected in await render(text)
